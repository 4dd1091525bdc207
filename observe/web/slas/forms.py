"""The form for an SLA. It only gathers text, which `read_sla` checks as it does for files and the API."""

from typing import Any

from django import forms
from django.urls import reverse_lazy

from lineage.store.models import Dataset, Job
from observe.common.inputs import InputError, parse_flag
from observe.products.models import Product
from observe.slas.models import Sla
from observe.slas.schedule import parse_zone, zones
from observe.slas.specs import KINDS, KINDS_WITH_WINDOW, OPTIONS, SlaField, read_sla, write_sla
from observe.web.common.forms import look_up, spell


def _name_field(key: str) -> forms.CharField:
    """Makes a field that offers the names of datasets or jobs as one types."""
    attrs = {
        "list": f"{key}-names",
        "autocomplete": "off",
        "placeholder": "Start typing its name",
        "hx-get": reverse_lazy("sla-names"),
        "hx-trigger": "input changed delay:150ms",
        "hx-target": f"#{key}-names",
    }
    return forms.CharField(required=False, widget=forms.TextInput(attrs))


def _form_field(field: SlaField) -> forms.Field:
    words: dict[str, Any] = {"label": field.label, "help_text": field.help}
    if field.parse is parse_zone:
        return forms.ChoiceField(choices=[(zone, zone) for zone in zones().values()], **words)
    if field.parse is parse_flag:
        return forms.BooleanField(required=False, initial=field.default, **words)
    attrs = {"placeholder": field.examples[0]} if field.examples else {}
    widget = forms.Textarea({"rows": 2}) if field.parse is str else forms.TextInput(attrs)
    return forms.CharField(required=False, widget=widget, **words)


class SlaForm(forms.Form):
    name = forms.CharField(max_length=200)
    on = forms.ChoiceField(label="Applies to", choices=Sla.On, initial=Sla.On.DATASET)
    dataset = _name_field("dataset")
    job = _name_field("job")
    product = forms.ModelChoiceField(
        Product.objects.order_by("name"), to_field_name="name", label="Data product", required=False
    )
    kind = forms.ChoiceField(choices=Sla.Kind, initial=Sla.Kind.DEADLINE)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields |= {field.key: _form_field(field) for field in KINDS + OPTIONS if field.label}
        self.order_fields([*self.declared_fields, *Sla.Kind.values, "window"])

    @staticmethod
    def initial_for(sla: Sla) -> dict[str, Any]:
        subject = sla.about if sla.product else spell(sla.subject_namespace, sla.subject_name)
        return write_sla(sla) | {"on": sla.on, "kind": sla.kind, sla.on: subject}

    def sla(self, paused: bool = False, **changes: str) -> Sla:
        values = self.cleaned_data | changes
        on, kind = values.get("on", Sla.On.DATASET), values.get("kind", Sla.Kind.DEADLINE)
        # The form also sends the hidden fields of the other kinds, which are left out.
        data = {key: values.get(key) for key in ["name", kind, *(field.key for field in OPTIONS)]}
        if kind not in KINDS_WITH_WINDOW:
            del data["window"]
        for key in (on, kind):
            if not values.get(key):
                raise InputError((key,), "This is missing.")
        model = Job if on == Sla.On.JOB else Dataset
        data[on] = str(values[on]) if on == Sla.On.PRODUCT else look_up(model, values[on], on)._asdict()
        return read_sla(data, paused=paused)
