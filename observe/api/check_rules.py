"""Routes for the checks that run through a connection."""

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Router, Schema
from ninja.pagination import paginate

from lineage.core.names import name_id
from lineage.graph.lookup import find_dataset
from observe.api import shapes
from observe.api.auth import actor, admin
from observe.api.bodies import Reply, body_schema, entry_of
from observe.api.incidents import incident_or_404
from observe.api.paging import KeyPagination
from observe.api.params import Id, Text
from observe.checks.changes import delete_rule, save_rule
from observe.checks.models import CheckRule
from observe.checks.prevention.exports import exports_of
from observe.checks.prevention.offers import offer_of
from observe.checks.queries import check_id_of, rules_of
from observe.checks.schedule import ask, try_rule
from observe.checks.specs import RULE_FIELDS, read_rule, write_rule
from observe.common.inputs import InputError

router = Router(tags=["Checks"])


class CheckRuleIn(body_schema(RULE_FIELDS)):  # type: ignore[misc]
    """Give one of: not_null, unique, one_of, min and max, references, min_rows and max_rows, max_age."""


class CheckRuleOut(CheckRuleIn):
    id: shapes.IdText
    sql: str | None = Field(None, description="Only `observe apply` can give or change it.")
    check_id: shapes.IdText = Field(description="The check that holds its results, once it has run.")
    waiting: bool = Field(description="A write or a person has asked for a run that has not ended.")


class TrialOut(Schema):
    status: shapes.CheckStatus
    actual: str
    message: str = Field(description="Why it could not run.")
    sql: str = Field(description="It selects the failing rows, or is the measure of a check of the whole table.")


class PreventionOut(Schema):
    check: CheckRuleIn | None = Field(None, description="`POST check-rules` takes it. Null where none is known.")
    basis: str = Field("", description="Why it should pass on good data.")
    actual: shapes.TextOrNull = Field(None, description="What it found in the bad data. Null if it was not tried.")
    added: bool = False
    exports: dict[str, str] = Field({}, description="Its forms for dbt, airflow, great_expectations and soda.")


def _rule(rule: CheckRule) -> Reply:
    return write_rule(rule) | {"id": rule.id, "check_id": check_id_of(rule), "waiting": rule.is_waiting}


@router.get("check-rules", response=list[CheckRuleOut])
@paginate(KeyPagination, convert=_rule)
def check_rules(request: HttpRequest, namespace: Text | None = None, name: Text | None = None) -> QuerySet[CheckRule]:
    """Lists the checks that run through a connection: all, or those of the table with this namespace and name."""
    if namespace is None and name is None:
        return CheckRule.objects.all()
    if namespace is None or name is None:
        raise InputError((), "Give both the namespace and the name of a table, or neither.")
    dataset = find_dataset(namespace, name)
    return rules_of(dataset.id) if dataset else CheckRule.objects.filter(name_id=name_id(namespace, name))


@router.post("check-rules", response={201: CheckRuleOut}, auth=admin)
def create_check_rule(request: HttpRequest, body: CheckRuleIn) -> Reply:
    """Adds a check, which runs at once and after each write of its table."""
    return _rule(save_rule(read_rule(entry_of(body)), None, actor(request))[0])


@router.post("check-rules/try", response=TrialOut, auth=admin)
def try_check_rule(request: HttpRequest, body: CheckRuleIn) -> Reply:
    """Runs a check once, and stores neither the check nor its result."""
    found = try_rule(read_rule(entry_of(body)))
    return {"status": found.outcome, "actual": found.actual, "message": str(found.problem or ""), "sql": found.sql}


@router.put("check-rules/{id}", response=CheckRuleOut, auth=admin)
def update_check_rule(request: HttpRequest, id: Id, body: CheckRuleIn) -> Reply:
    old = get_object_or_404(CheckRule, id=id)
    return _rule(save_rule(read_rule(entry_of(body) | {"name": body.name or old.name}), id, actor(request))[0])


@router.post("check-rules/{id}/run", response={202: CheckRuleOut}, auth=admin)
def run_check_rule(request: HttpRequest, id: Id) -> Reply:
    """Asks for a run of all the checks of this check's table. `GET quality` waits for their results."""
    ask(CheckRule.objects.filter(id=id))
    return _rule(get_object_or_404(CheckRule, id=id))


@router.delete("check-rules/{id}", response={204: None}, auth=admin)
def delete_check_rule(request: HttpRequest, id: Id) -> None:
    """Removes a check. Its results stay, as those of a retired check."""
    delete_rule(get_object_or_404(CheckRule, id=id).id)


@router.get("incidents/{id}/prevention", response=PreventionOut)
def prevention(request: HttpRequest, id: Id) -> Reply:
    """Gives the check at the incident's origin that would have caught it. Only an admin token gets a table's values."""
    if not (offer := offer_of(incident_or_404(id), request.auth.allows("admin"))):  # type: ignore[attr-defined]
        return {}
    found = {"check": write_rule(offer.rule), "basis": offer.basis, "actual": offer.actual, "added": bool(offer.added)}
    return found | {"exports": dict(exports_of(offer.rule, offer.dataset))}
