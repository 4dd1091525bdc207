"""The list of what is hidden, the actions that hide and restore, and what other pages show of hiding."""

from typing import Any

from django.contrib import messages
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from lineage.graph.lookup import dataset_by_id
from lineage.store.models import Dataset, Job
from observe.alerts.holds import holds_on
from observe.common.inputs import InputError
from observe.scope.hiding import rules
from observe.scope.hiding.models import HidingRule
from observe.scope.hiding.queries import IS_HIDDEN
from observe.web.common.forms import EntryForm, reporting
from observe.web.common.paging import paginate
from observe.web.common.roles import action_for, require_role


class PatternForm(EntryForm):
    declared = rules.HIDING_FIELDS


def rule_list(request: HttpRequest) -> HttpResponse:
    form = PatternForm(request.POST if request.method == "POST" else None)
    if form.is_bound:
        require_role(request, "editor")
    if form.is_valid():
        with reporting(form):
            if not (wanted := rules.read_rules(form.entry(), (), str(request.user))):
                raise InputError((), "Give at least one pattern.")
            rules.add_rules(wanted)
            return redirect("hidden")
    page = paginate(request, HidingRule.objects.order_by("-created_at", "id"))
    context = {
        "form": form,
        "page": page,
        "datasets": Dataset.objects.filter(IS_HIDDEN).count(),
        "jobs": Job.objects.filter(IS_HIDDEN).count(),
    }
    return render(request, "hiding/list.html", context)


@action_for("editor")
def hide(request: HttpRequest, id: int) -> HttpResponse:
    """Hides one dataset or job, or brings it back."""
    if not (thing := dataset_by_id(id) or Job.objects.filter(id=id).first()):
        raise Http404
    if "hide" in request.POST:
        rules.add_rules(rules.own_rules(thing, str(request.user)))
        messages.success(request, f"{thing.name} is hidden from lists, search and the explorer. It still alerts.")
    else:
        rules.remove_rules([rule.id for rule in rules.rules_hiding(thing.id) if not rule.is_pattern])
    return redirect("dataset" if isinstance(thing, Dataset) else "job", thing.id)


@action_for("editor")
def delete(request: HttpRequest, id: int) -> HttpResponse:
    rules.remove_rules([id])
    return redirect("hidden")


def shown(request: HttpRequest, rows: QuerySet[Any], in_trouble: Q) -> QuerySet[Any]:
    """Leaves out what is hidden, unless it is in trouble. With `?hidden=1`, it keeps only what is hidden."""
    return rows.filter(IS_HIDDEN if request.GET.get("hidden") else ~IS_HIDDEN | in_trouble)


def standing(thing: Dataset | Job) -> dict[str, Any]:
    """Tells the page of a dataset or job which rules hide it, and which maintenance holds its alerts."""
    found = rules.rules_hiding(thing.id)
    return {
        "hidden_by": found,
        "hidden_by_pattern": any(rule.is_pattern for rule in found),
        "hold": holds_on([thing.id], timezone.now()).get(thing.id),
    }
