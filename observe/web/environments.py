"""The settings pages that list and edit environments."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from lineage.store.models import Dataset, Job
from observe.pipeline.changes import environments as environment_changes
from observe.scope.environments.models import PRODUCTION, Environment
from observe.scope.environments.queries import contents, in_environment
from observe.scope.environments.specs import ENVIRONMENT_FIELDS, read_environment
from observe.scope.selector import KINDS, Pattern
from observe.web.common.forms import EntryForm, reporting
from observe.web.common.roles import action_for, role_required

EXAMPLES = 3  # The list names this many datasets, and this many jobs, of each environment.


class EnvironmentForm(EntryForm):
    declared = ENVIRONMENT_FIELDS


def environment_list(request: HttpRequest) -> HttpResponse:
    defined = {each.name: each for each in Environment.objects.order_by("name")}
    production = defined.pop(PRODUCTION, Environment(name=PRODUCTION))
    rows = [_describe(each) for each in (production, *defined.values())]
    all_silent = not rows[0]["holds"].datasets and any(row["holds"].datasets for row in rows)
    return render(request, "environments/list.html", {"rows": rows, "all_silent": all_silent})


def _describe(environment: Environment) -> dict[str, Any]:
    name = environment.name
    return {
        "environment": environment,
        "patterns": [(kind, [Pattern(**each) for each in getattr(environment, kind)]) for kind in KINDS],
        "holds": contents(name),
        "datasets": in_environment(Dataset.objects.only("namespace", "name"), name).order_by("sort_name")[:EXAMPLES],
        "jobs": in_environment(Job.objects.only("namespace", "name", "label"), name).order_by("sort_name")[:EXAMPLES],
        "routes": environment_changes.routes_naming(name),
    }


@role_required("admin")
def edit(request: HttpRequest, id: int | None = None) -> HttpResponse:
    initial = {"name": request.GET.get("name")}
    form, environment = EnvironmentForm.editing(request, Environment, id, "new-environment", initial)
    if form.is_valid():
        with reporting(form):
            saved, _ = environment_changes.save_environment(read_environment(form.entry()), id)
            messages.success(request, f"The environment {saved.name} is saved.")
            return redirect("environments")
    return render(request, "environments/form.html", {"form": form, "environment": environment})


@action_for("admin")
def delete(request: HttpRequest, id: int) -> HttpResponse:
    if not (environment := Environment.objects.filter(id=id).first()):
        messages.info(request, "That environment is already deleted.")
        return redirect("environments")
    environment_changes.delete_environment(environment)
    if environment.name == PRODUCTION:
        messages.success(request, "The exceptions for production are deleted.")
        return redirect("environments")
    messages.success(request, f"The environment {environment.name} is deleted.")
    for route in environment_changes.routes_naming(environment.name):
        messages.warning(request, f"The route {route.name} still names {environment.name}, and gets nothing for it.")
    return redirect("environments")
