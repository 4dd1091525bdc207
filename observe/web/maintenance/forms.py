"""The form for a maintenance window. It only gathers text, which `read_window` checks."""

from typing import Any, cast

from django import forms
from django.utils import timezone

from observe.common.terms import PRODUCTION
from observe.environments.patterns import KINDS, Pattern
from observe.environments.queries import environment_names
from observe.maintenance.models import Window
from observe.maintenance.specs import WindowSpec, read_window, write_window
from observe.web.common.forms import lines_field, lines_of, products_field

TIMES = ("start", "end", "duration", "schedule", "timezone")


def _time_field(help: str) -> forms.CharField:
    return forms.CharField(required=False, help_text=help, widget=forms.TextInput({"type": "datetime-local"}))


class WindowForm(forms.Form):
    name = forms.CharField(max_length=200)
    description = forms.CharField(required=False)
    datasets = lines_field("Dataset patterns", "One a line, such as shop.raw.* or * in postgres://db")
    jobs = lines_field("Job patterns", "A job covers its tasks and the tables that they write.")
    products = products_field()
    environments = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)
    start = _time_field("Empty for now.")
    end = _time_field("Or give a duration. A schedule may have no end.")
    duration = forms.CharField(required=False, help_text="Such as 2h or 90m.")
    schedule = forms.CharField(
        label="Repeats", required=False, help_text="Empty for once. A time such as 02:00, or cron such as 0 2 * * SUN."
    )
    timezone = forms.CharField(label="Time zone", required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        names = dict.fromkeys([PRODUCTION, *environment_names(), *self.initial.get("environments", ())])
        cast(forms.MultipleChoiceField, self.fields["environments"]).choices = [(name, name) for name in names]

    @property
    def parts(self) -> list[tuple[str, list[forms.BoundField]]]:
        what = [field for field in self if field.name not in TIMES]
        return [("What the work is on", what), ("When", [self[key] for key in TIMES])]

    @staticmethod
    def initial_for(window: Window) -> dict[str, Any]:
        entry = write_window(window)
        lines = {kind: "\n".join(str(Pattern(**each)) for each in entry[kind]) for kind in KINDS}
        return entry | {key: entry[key] and f"{entry[key]:%Y-%m-%dT%H:%M}" for key in ("start", "end")} | lines

    def spec(self, window: Window | None) -> WindowSpec:
        values = self.cleaned_data | {kind: lines_of(self.cleaned_data[kind]) for kind in KINDS}
        if window and "timezone" not in self.changed_data:
            # The form shows whole minutes and no offset, so a time that was left alone is kept as it is stored.
            stored = {"start": window.starts_at, "end": window.ends_at}
            values |= {key: at.isoformat() for key, at in stored.items() if at and key not in self.changed_data}
        return read_window(values | {"products": list(map(str, values["products"]))}, (), timezone.now())
