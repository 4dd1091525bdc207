"""The form for a data product. It only gathers text, which `read_product` checks."""

from typing import Any

from django import forms

from lineage.store.models import Dataset
from observe.products.models import Product
from observe.products.specs import MOST_MEMBERS, ProductSpec, read_product
from observe.slas.specs import OWNER_HELP
from observe.web.common.forms import look_up, spell


class ProductForm(forms.Form):
    name = forms.CharField(max_length=200)
    datasets = forms.CharField(
        widget=forms.Textarea({"rows": 6, "class": "mono", "spellcheck": "false"}),
        help_text="One a line. Where a name is not enough, write: name in namespace.",
    )
    owner = forms.CharField(required=False, help_text=OWNER_HELP)
    description = forms.CharField(required=False, widget=forms.Textarea({"rows": 2}))

    @staticmethod
    def initial_for(product: Product) -> dict[str, Any]:
        lines = [spell(member.namespace, member.name) for member in product.members.order_by("name")]
        return vars(product) | {"datasets": "\n".join(lines)}

    def lines(self) -> list[str]:
        lines = [line.strip() for line in self.cleaned_data.get("datasets", "").splitlines() if line.strip()]
        return lines[: MOST_MEMBERS + 1]

    def spec(self) -> ProductSpec:
        datasets = [look_up(Dataset, line, "datasets")._asdict() for line in self.lines()]
        return read_product(self.cleaned_data | {"datasets": datasets})
