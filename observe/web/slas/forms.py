"""The forms only gather text: `specs` checks it, as it does for files and the API."""

from typing import Any

from django import forms

from lineage.core.names import DatasetName
from lineage.graph.lookup import find_by_name, qualified_name
from lineage.store.models import Dataset, Job
from observe.common.inputs import InputError
from observe.products.models import Product
from observe.products.specs import MOST_MEMBERS, ProductSpec, read_product
from observe.slas.models import Sla
from observe.slas.schedule import zones
from observe.slas.specs import read_sla, write_sla

OWNER_HELP = "An email address here gets the alerts. A team's name can be matched by a route."


def spell(namespace: str, name: str) -> str:
    return f"{name} in {namespace}"


def look_up(model: type[Dataset | Job], text: str, key: str) -> DatasetName:
    """Reads a name that was typed. With a namespace, it is kept as it was spelled and need not exist yet."""
    found = [DatasetName(row.namespace, row.name) for row in find_by_name(model, text)[:5]]
    if (typed := qualified_name(text)) and all(each.name.lower() != text.lower() for each in found):
        return typed
    if len(found) > 1:
        raise InputError((key,), f"Several have this name. Write {' or '.join(repr(spell(*each)) for each in found)}.")
    if not found:
        advice = f"No event has named '{text}'. For one that is still to come, write '{text} in NAMESPACE'."
        raise InputError((key,), advice if text else "This is missing.")
    return found[0]


def _text(label: str, help: str = "", **attrs: str) -> forms.CharField:
    return forms.CharField(label=label, help_text=help, required=False, widget=forms.TextInput(attrs))


def finder(label: str, kind: str) -> forms.CharField:
    search = {"hx-get": "/slas/names/", "hx-trigger": "input changed delay:150ms", "hx-target": f"#{kind}-names"}
    return _text(label, list=f"{kind}-names", autocomplete="off", placeholder="Start typing its name", **search)


class SlaForm(forms.Form):
    name = forms.CharField(max_length=200)
    on = forms.ChoiceField(label="Applies to", choices=Sla.On, initial=Sla.On.DATASET)
    dataset = finder("Dataset", "dataset")
    job = finder("Job", "job")
    product = forms.ModelChoiceField(
        Product.objects.order_by("name"), to_field_name="name", label="Data product", required=False
    )
    kind = forms.ChoiceField(choices=Sla.Kind, initial=Sla.Kind.DEADLINE)
    deadline = _text("Delivered by", "A time of day, or a cron schedule such as 30 6 * * 1-5.", placeholder="06:30")
    freshness = _text("Never older than", placeholder="6h")
    duration = _text("Each run ends within", placeholder="45m")
    quality = _text("Share of checks that pass", placeholder="99%")
    window = _text("Look back", "Optional. A deadline looks back to the one before it (18h if daily), and quality 7d.")
    timezone = forms.ChoiceField(label="Time zone", choices=lambda: [(zone, zone) for zone in zones().values()])
    require_checks = forms.BooleanField(
        label="A write counts only if its checks do not fail", required=False, initial=True
    )
    warn_early = forms.BooleanField(label="Warn when it will probably be missed", required=False, initial=True)
    owner = _text("Owner", OWNER_HELP)
    description = forms.CharField(required=False, widget=forms.Textarea({"rows": 2}))

    @staticmethod
    def initial_for(sla: Sla) -> dict[str, Any]:
        subject = sla.about if sla.product else spell(sla.subject_namespace, sla.subject_name)
        return write_sla(sla) | {"on": sla.on, "kind": sla.kind, sla.on: subject}

    def sla(self, paused: bool = False, **changes: str) -> Sla:
        values = self.cleaned_data | changes
        on, kind = values.get("on", Sla.On.DATASET), values.get("kind", Sla.Kind.DEADLINE)
        keys = ["name", kind, "timezone", "require_checks", "warn_early", "owner", "description"]
        data = {key: values.get(key) for key in keys + ["window"] * (kind in (Sla.Kind.DEADLINE, Sla.Kind.QUALITY))}
        for key in (on, kind):
            if not values.get(key):
                raise InputError((key,), "This is missing.")
        model = Job if on == Sla.On.JOB else Dataset
        data[on] = str(values[on]) if on == Sla.On.PRODUCT else look_up(model, values[on], on)._asdict()
        return read_sla(data, paused=paused)


class ProductForm(forms.Form):
    name = forms.CharField(max_length=200)
    datasets = forms.CharField(
        widget=forms.Textarea({"rows": 6, "class": "mono", "spellcheck": "false"}),
        help_text="One a line. Where a name is not enough, write: name in namespace.",
    )
    owner = _text("Owner", OWNER_HELP)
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
