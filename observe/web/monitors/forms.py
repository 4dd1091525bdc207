"""The forms for monitor rules. They only gather text, which `read_rule` checks."""

from typing import Any

from django import forms

from lineage.store.models import Dataset, Job
from observe.monitors.models import MonitorRule
from observe.monitors.rules import LISTS, read_rule
from observe.monitors.terms import MonitorKind, Sensitivity
from observe.web.common.forms import lines_field, look_up, spell

UNSET = ("", "As other rules say")


class SettingsForm(forms.Form):
    enabled = forms.ChoiceField(label="Monitor", choices=[UNSET, ("true", "On"), ("false", "Off")], required=False)
    sensitivity = forms.ChoiceField(
        choices=[UNSET, *Sensitivity.choices], required=False, help_text="A change applies from the next value on."
    )
    severity = forms.ChoiceField(
        choices=[UNSET, ("warning", "Warning"), ("error", "Error"), ("fatal", "Fatal")],
        required=False,
        help_text="From error up, an anomaly sets the status of its table, closes gates and holds SLAs back.",
    )

    @staticmethod
    def initial_for(rule: MonitorRule) -> dict[str, Any]:
        lines = {key: "\n".join(getattr(rule, key)) for key in LISTS}
        subject = {rule.on: spell(rule.subject_namespace, rule.subject_name)} if rule.on else {}
        return vars(rule) | lines | subject | {"enabled": "" if rule.enabled is None else str(rule.enabled).lower()}


class RuleForm(SettingsForm):
    name = forms.CharField(max_length=200)
    dataset = forms.CharField(label="One dataset", required=False, help_text="Its name, or: name in namespace.")
    job = forms.CharField(label="One job", required=False)
    datasets = lines_field("Dataset patterns", "One a line, such as shop.scratch.*")
    jobs = lines_field("Job patterns", "For duration monitors.")
    namespaces = lines_field("Namespaces", "One a line.")
    kinds = forms.MultipleChoiceField(
        choices=MonitorKind, required=False, widget=forms.CheckboxSelectMultiple, help_text="With none, it covers all."
    )
    field_order = ["name", "enabled", "sensitivity", "severity", "kinds"]

    def rule(self) -> MonitorRule:
        values = dict(self.cleaned_data)
        for key in LISTS:
            values[key] = [line for line in values[key].splitlines() if line.strip()]
        values["dataset"] = values["dataset"] and look_up(Dataset, values["dataset"], "dataset")._asdict()
        values["job"] = values["job"] and look_up(Job, values["job"], "job")._asdict()
        return read_rule(values)
