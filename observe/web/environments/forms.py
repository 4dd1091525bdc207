"""The form for an environment. It only gathers text, which `read_environment` checks."""

from typing import Any

from django import forms

from observe.environments.models import Environment
from observe.environments.patterns import KINDS, patterns_of
from observe.environments.specs import read_environment
from observe.web.common.forms import lines_field, lines_of


class EnvironmentForm(forms.Form):
    name = forms.CharField(
        max_length=40, help_text="Such as dev or staging. Name it production to make exceptions to the others."
    )
    datasets = lines_field("Dataset patterns", "One a line, such as shop.dbt_* or * in postgres://dev-db")
    jobs = lines_field(
        "Job patterns", "Such as * in airflow-dev. A job that matches none follows the tables that it writes or checks."
    )

    @staticmethod
    def initial_for(environment: Environment) -> dict[str, Any]:
        lines: dict[str, str] = {kind: "\n".join(map(str, patterns_of(environment, kind))) for kind in KINDS}
        return {"name": environment.name, **lines}

    def environment(self) -> Environment:
        lists = {kind: lines_of(self.cleaned_data[kind]) for kind in KINDS}
        return read_environment(self.cleaned_data | lists)
