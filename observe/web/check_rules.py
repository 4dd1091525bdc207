"""The tab of a table's page with the checks that run through its connection, and the form for one of them."""

import json
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from lineage.core.names import DatasetName
from lineage.store.models import Dataset
from observe.checks.changes import add_offered, delete_rule, save_rule
from observe.checks.models import CheckRule
from observe.checks.queries import rules_of, with_checks
from observe.checks.schedule import ask, try_rule
from observe.checks.specs import COLUMNS, OF_TABLE, OF_VALUES, OPTIONAL_NAME, OPTIONS, TERMS, read_rule, write_rule
from observe.checks.suggestions import suggest
from observe.checks.wording import describe
from observe.common.inputs import InputError
from observe.warehouses.finder import covering
from observe.warehouses.models import Connection
from observe.web.common.forms import EntryForm, reporting
from observe.web.common.paging import paginate
from observe.web.common.roles import action_for, role_required, signed_in
from observe.web.common.shortcuts import dataset_or_404


class RuleForm(EntryForm):
    declared = [OPTIONAL_NAME, *TERMS]
    groups = {
        "Of each row": [*COLUMNS, *OF_VALUES],
        "Or of the whole table": OF_TABLE,
        "Options": [OPTIONAL_NAME, *OPTIONS],
    }

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for key in ("column", "time_column"):
            self.fields[key].widget.attrs |= {"list": "columns", "autocomplete": "off"}

    def rule(self, table: DatasetName) -> CheckRule:
        return read_rule(self.entry() | {"dataset": table._asdict()})


def connection_of(dataset_id: int) -> Connection | None:
    return next((connection for connection, _ in covering(dataset_id, list(Connection.objects.order_by("name")))), None)


def checks_tab(request: HttpRequest, dataset: Dataset) -> dict[str, Any]:
    page = paginate(request, rules_of(dataset.id), 50)
    rows = [(rule, describe(rule), check) for rule, check in with_checks(list(page))]
    found = suggest(dataset) if signed_in(request).has_role("editor") else []  # They can name a column's values.
    suggestions = [(describe(rule), as_posted(rule), days) for rule, days in found]
    return {
        "page": page,
        "rows": rows,
        "connection": connection_of(dataset.id),
        "suggestions": paginate(request, suggestions, 20, "suggested"),
    }


def as_posted(rule: CheckRule) -> str:
    """Gives the value of a button that adds this check. It holds the whole check, so what was shown gets added."""
    return json.dumps(write_rule(rule))


def _tab(dataset_id: int) -> HttpResponse:
    return redirect(reverse("dataset", args=[dataset_id], query={"tab": "checks"}))


@role_required("editor")
def edit(request: HttpRequest, dataset_id: int, id: int | None = None) -> HttpResponse:
    dataset = dataset_or_404(dataset_id)
    form, rule = RuleForm.editing(request, CheckRule, id, reverse("new-check-rule", args=[dataset.id]))
    context: dict[str, Any] = {"form": form, "rule": rule, "dataset": dataset}
    if form.is_valid():
        with reporting(form):
            wanted = form.rule(rule.dataset if rule else DatasetName(dataset.namespace, dataset.name))
            if "try" not in request.POST:
                saved, changed = save_rule(wanted, id, str(request.user))
                messages.success(request, f"{saved.name} is saved{', and runs now' * changed}.")
                return _tab(dataset.id)
            context |= {"verdict": try_rule(wanted), "tried": describe(wanted)}
    return render(request, "checks/form.html", context)


@action_for("editor")
def add(request: HttpRequest, dataset_id: int) -> HttpResponse:
    dataset = dataset_or_404(dataset_id)
    try:
        rule, is_new = add_offered(read_rule(json.loads(request.POST.get("entry", ""))), dataset.id, str(request.user))
    except (InputError, ValueError, RecursionError) as error:
        messages.error(request, f"The check could not be added. {error}")
    else:
        messages.success(
            request, f"{rule.name} is added, and runs now." if is_new else f"{rule.name} is there already."
        )
    return _tab(dataset.id)


@action_for("editor")
def run(request: HttpRequest, dataset_id: int) -> HttpResponse:
    if ask(rules_of(dataset_or_404(dataset_id).id)):
        messages.success(request, "The checks run now.")
    return _tab(dataset_id)


@action_for("editor")
def delete(request: HttpRequest, dataset_id: int, id: int) -> HttpResponse:
    delete_rule(id)
    messages.success(request, "The check is removed. Its results stay, as those of a retired check.")
    return _tab(dataset_id)
