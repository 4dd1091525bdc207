"""The settings pages that list and edit environments."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from lineage.store.models import Dataset, Job
from observe.accounts.models import Role
from observe.common.terms import PRODUCTION
from observe.environments.models import Environment
from observe.environments.patterns import KINDS, patterns_of
from observe.environments.queries import contents, in_environment
from observe.pipeline import environment_changes
from observe.web.common.forms import offer_as_new, reporting, was_deleted
from observe.web.common.roles import role_required
from observe.web.environments.forms import EnvironmentForm

EXAMPLES = 3  # the number of datasets, and of jobs, that are named for each environment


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
        "patterns": [(kind, patterns_of(environment, kind)) for kind in KINDS],
        "holds": contents(name),
        "datasets": in_environment(Dataset.objects.only("namespace", "name"), name).order_by("sort_name")[:EXAMPLES],
        "jobs": in_environment(Job.objects.only("namespace", "name"), name).order_by("sort_name")[:EXAMPLES],
        "routes": environment_changes.routes_naming(name),
    }


@role_required(Role.ADMIN)
def edit(request: HttpRequest, id: int | None = None) -> HttpResponse:
    if was_deleted(request, Environment, id):
        return offer_as_new(request, EnvironmentForm(request.POST), "environments/form.html", "new-environment")
    environment = get_object_or_404(Environment, id=id) if id is not None else None
    initial = EnvironmentForm.initial_for(environment) if environment else {"name": request.GET.get("name")}
    form = EnvironmentForm(request.POST if request.method == "POST" else None, initial=initial)
    if form.is_valid():
        with reporting(form):
            saved, _ = environment_changes.save_environment(form.environment(), id)
            messages.success(request, f"The environment {saved.name} is saved.")
            return redirect("environments")
    return render(request, "environments/form.html", {"form": form, "environment": environment})


@require_POST
@role_required(Role.ADMIN)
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
