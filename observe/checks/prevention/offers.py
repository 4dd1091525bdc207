"""Says which check an incident offers."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import F

from lineage.events.datasets import column_key
from lineage.graph.lookup import dataset_by_id
from lineage.store.models import Dataset
from observe.checks.models import CheckRule, Trial
from observe.checks.prevention.moving import from_failed_checks
from observe.checks.prevention.trials import ORIGIN, as_rules
from observe.checks.queries import measured_table, rule_like
from observe.checks.specs import CATEGORIES, read_rule
from observe.incidents.models import Failure, Incident
from observe.quality.models import Check


class Offer(NamedTuple):
    rule: CheckRule  # It is not saved.
    dataset: Dataset
    basis: str
    actual: str = ""  # The warehouse said this of the bad data. It is empty if the check has not been tried.
    tried_at: datetime | None = None
    added: CheckRule | None = None  # The table has this check, which asserts the same.
    caught_by: Check | None = None  # A check of the same kind failed on that very column.


def offer_of(incident: Incident, with_values: bool) -> Offer | None:
    """Gives the check that failed when it was tried. Where none could be tried, it moves a failed check upstream.

    `with_values` says whether the reader may see a column's values.
    """
    current = Incident.objects.filter(id=incident.id).annotate(text=ORIGIN).filter(trial__origin=F("text"))
    trial = Trial.objects.filter(incident__in=current.values("id")).first()
    if trial and trial.entry:
        measured = measured_table(incident.dataset_id or 0)
        if trial.has_values and not (with_values and measured and measured.connection.show_values):
            return None
        return _offer(incident, read_rule(trial.entry), trial.basis, trial.actual, trial.at)
    if trial and trial.tried:
        return None
    found = next(as_rules(incident.origin, from_failed_checks(incident)), None)
    return _offer(incident, found[0], found[1].basis) if found else None


def _offer(
    incident: Incident, rule: CheckRule, basis: str, actual: str = "", at: datetime | None = None
) -> Offer | None:
    if not (dataset := dataset_by_id(rule.name_id)):
        return None
    failed = incident.failures.filter(kind=Failure.Kind.CHECK, dataset=dataset, retracted=False).values("subject")
    alike = Check.objects.filter(id__in=failed, category=CATEGORIES[rule.kind])
    caught_by = next((check for check in alike if column_key(check.column) == column_key(rule.column)), None)
    return Offer(rule, dataset, basis, actual, at, rule_like(rule, dataset.id), caught_by)
