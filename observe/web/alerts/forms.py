"""The form for an alert route. It only gathers text, which `read_route` checks."""

from itertools import product
from typing import Any, cast

from django import forms

from observe.alerts.channels import ROUTE_FIELDS
from observe.alerts.models import Route
from observe.alerts.specs import CONDITIONS, TEXT_CONDITIONS, RouteSpec, destination_values, read_route
from observe.common.durations import format_duration
from observe.common.terms import PRODUCTION
from observe.environments.queries import environment_names
from observe.incidents.models import Failure
from observe.quality.terms import Severity
from observe.web.common.forms import lines_field, lines_of, products_field

KINDS = dict(Failure.Kind.choices) | {Failure.Kind.SLA.value: "SLA missed or at risk"}
TYPED_FIELDS = [field for field in ROUTE_FIELDS if not field.generate]
SECOND = "escalate_"  # The names of the fields of the escalation start with this.


class RouteForm(forms.Form):
    name = forms.CharField(max_length=200)
    severity = forms.ChoiceField(label="From severity", choices=Severity, initial=Severity.ERROR)
    environments = forms.MultipleChoiceField(
        required=False, widget=forms.CheckboxSelectMultiple, help_text="With none, it takes production only."
    )
    kinds = forms.MultipleChoiceField(choices=KINDS, required=False, widget=forms.CheckboxSelectMultiple)
    owners = lines_field("Owners", "One a line, or with commas. finance also matches team:finance.")
    tags = lines_field("Tags", "A key, or key:value.")
    namespaces = lines_field("Namespaces", "Of a dataset or a job.")
    datasets = lines_field("Dataset patterns", "Such as shop.marts.*")
    exposures = lines_field("Exposures", "The names of dashboards and the like that are affected, such as cfo_*")
    products = products_field()
    escalate_after = forms.CharField(label="After", required=False, help_text="Such as 15m, from the first alert.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for each, prefix in product(TYPED_FIELDS, ("", SECOND)):
            one_line = forms.CharField(label=each.label, help_text=each.help, required=False)
            self.fields[prefix + each.key] = lines_field(each.label, each.help) if each.many else one_line
        # The name of a deleted environment stays ticked, so that saving cannot turn the route to production unnoticed.
        if names := [*environment_names(), *self.initial.get("environments", ())]:
            field = cast(forms.MultipleChoiceField, self.fields["environments"])
            field.choices = [(name, name) for name in dict.fromkeys([PRODUCTION, *names])]
        else:
            del self.fields["environments"]

    @property
    def recipient_fields(self) -> list[forms.BoundField]:
        return [self["name"], *(self[field.key] for field in TYPED_FIELDS)]

    @property
    def escalation_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name.startswith(SECOND)]

    @property
    def escalates(self) -> bool:
        return any(field.value() for field in self.escalation_fields)

    @property
    def condition_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name in CONDITIONS]

    @staticmethod
    def initial_for(route: Route) -> dict[str, Any]:
        lines = {key: "\n".join(getattr(route, key)) for key in TEXT_CONDITIONS}
        products = [each.name for each in route.products.all()]
        second = destination_values(route.escalations.all()) | {"after": format_duration(route.escalate_after)}
        lines |= {SECOND + key: value for key, value in second.items()}
        return vars(route) | destination_values(route.destinations.all()) | lines | {"products": products}

    def spec(self) -> RouteSpec:
        listed = [*TEXT_CONDITIONS, *(field.key for field in TYPED_FIELDS if field.many)]
        typed = self.cleaned_data.items()
        values = {key: lines_of(value) if key.removeprefix(SECOND) in listed else value for key, value in typed}
        second = {
            key.removeprefix(SECOND): value
            for key in list(values)
            if key.startswith(SECOND) and (value := values.pop(key))
        }
        return read_route(values | {"products": list(map(str, values["products"])), "escalate": second or None})
