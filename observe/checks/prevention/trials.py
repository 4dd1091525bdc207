"""Tries which of the fitting checks fails at an open incident's origin, while the bad rows are in the warehouse."""

from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Concat
from django.utils import timezone

from lineage.core.names import DatasetName
from lineage.core.pairs import grouped
from lineage.store.work import Lease, Queue
from observe.checks.models import CheckRule, Trial
from observe.checks.past import TablePast, past_of
from observe.checks.prevention.fitting import Fit, from_good_days, from_profiles
from observe.checks.prevention.moving import from_failed_checks, from_matched_keys
from observe.checks.queries import measured_table
from observe.checks.scanning import Verdict
from observe.checks.schedule import Tables
from observe.checks.specs import read_rule, write_rule
from observe.common.inputs import InputError
from observe.common.tasks import Lanes, stopping
from observe.incidents.models import Incident, Verification
from observe.monitors.columns.readings import unusual_days
from observe.monitors.models import Anomaly
from observe.tracing.answer import Candidate
from observe.warehouses.errors import NoAnswerError, UnavailableError
from observe.warehouses.finder import Finder
from observe.warehouses.models import MeasuredTable, Purpose
from observe.warehouses.session import LONGEST_RETRY

BATCH, MOST_TRIED = 20, 200
LEASE = timedelta(minutes=10)  # A trial that finds the warehouse away is repeated after this long too.
CAUSES = ("bad_data", "code_change")
TRYING = Queue("try", Incident, "Finding a check that would have caught", longest_wait=LONGEST_RETRY)
# This text changes whenever an incident's origin does.
ORIGIN = Concat(
    Cast("dataset", TextField()),
    *(part for key in ("column", "cause") for part in (Value(" "), KT(f"answer__{key}"), KT(f"stated_origin__{key}"))),
    output_field=TextField(),
)


def trial_lanes() -> Lanes:
    """Each connection has a lane of its own."""
    tables = _measured().filter(dataset__in=_due().values("dataset"))
    return {("try", id): partial(_try_batch, id) for id in tables.values_list("connection", flat=True).distinct()}


def due_trials() -> QuerySet[Incident]:
    return _due().filter(Exists(_measured().filter(dataset=OuterRef("dataset")))).order_by("-opened_at")


def _measured() -> QuerySet[MeasuredTable]:
    return MeasuredTable.objects.filter(included=True, seen__isnull=False, connection__thorough=True)


def _due() -> QuerySet[Incident]:
    """An incident waits until its failures are verified, since that may move its origin."""
    tried = Trial.objects.filter(incident=OuterRef("id"))
    verifying = Verification.objects.filter(failure__incident=OuterRef("id"), due_at__isnull=False)
    return (
        TRYING.rows()
        .filter(state=Incident.State.OPEN)
        .annotate(origin_text=ORIGIN)
        .exclude(Exists(tried.filter(Q(origin=OuterRef("origin_text")) | Q(leased_until__gt=timezone.now()))))
        .exclude(Exists(verifying))
    )


def _try_batch(connection_id: int) -> bool:
    own = _measured().filter(connection=connection_id).values("dataset")
    incidents = list(_due().filter(dataset__in=own).order_by("-opened_at")[:BATCH])
    for incident in incidents:
        if not stopping.is_set():
            TRYING.run_one(incident.id, partial(_try_leased, incident))
    return bool(incidents)


def _try_leased(incident: Incident) -> None:
    Trial.objects.get_or_create(incident=incident)
    lease = Lease(Trial.objects.filter(incident=incident), "leased_until", LEASE)
    if lease.take():
        with suppress(UnavailableError):
            lease.release(origin=vars(incident)["origin_text"], at=timezone.now(), **_try(incident))


def _try(incident: Incident) -> dict[str, Any]:
    """Gives the fields of the trial. All the checks of one table share a scan."""
    fits = list(as_rules(incident.origin, _fits(incident)))[:MOST_TRIED]
    verdicts: dict[int, Verdict] = {}
    with closing(Tables([rule for rule, _ in fits])) as tables:
        for places in grouped((rule.name_id, place) for place, (rule, _) in enumerate(fits)).values():
            verdicts |= dict(zip(places, tables.run([fits[place][0] for place in places]), strict=True))
    for place, (rule, fit) in enumerate(fits):
        if isinstance(problem := verdicts[place].problem, UnavailableError):
            raise problem
        if verdicts[place].outcome == "failed" and verdicts[place].failing <= fit.most_failing * verdicts[place].rows:
            found = {"actual": verdicts[place].actual, "basis": fit.basis, "has_values": fit.has_values}
            return found | {"entry": write_rule(rule), "tried": len(fits)}
    return {"entry": None, "tried": sum(verdict.outcome == "passed" for verdict in verdicts.values())}


def _fits(incident: Incident) -> Iterator[Fit]:
    """The profiles from between the last good time and the first bad one may or may not have the fault.

    If they do not, they give the better checks. If they do, those checks pass, and the earlier profiles decide.
    """
    origin, measured = incident.origin, measured_table(incident.dataset_id or 0)
    bad_at = origin.maybe_bad_at or origin.bad_at or incident.opened_at
    skipped = unusual_days(Anomaly.objects.filter(subject=incident.dataset_id or 0).exclude(figure=""))
    times = dict.fromkeys(filter(None, [bad_at, origin.good_at]))
    pasts = [past for until in times if measured and (past := past_of(measured, until, skipped))]
    profiled = [fit for past in pasts for fit in from_profiles(origin, past)]
    yield from (fit for fit in profiled if not fit.is_last_resort)
    yield from _of_good_days(origin, pasts[-1]) if pasts else ()
    is_profiled = bool(pasts) and origin.column in pasts[-1].columns
    # A moved check would repeat or contradict what the profiles say of a column, unless it lists values.
    yield from (fit for fit in from_failed_checks(incident, is_tried=True) if "one_of" in fit.terms or not is_profiled)
    yield from from_matched_keys(incident, pasts[-1]) if pasts else ()
    yield from profiled


def _of_good_days(origin: Candidate, past: TablePast) -> list[Fit]:
    assert origin.dataset
    key = int(origin.dataset.id)
    with closing(Finder(Purpose.CHECK, {key: DatasetName(origin.dataset.namespace, origin.dataset.name)})) as finder:
        try:
            return list(from_good_days(origin, past, finder.table(key))) if past.days else []
        except UnavailableError:
            raise
        except NoAnswerError:  # The other checks can still be tried.
            return []


def as_rules(origin: Candidate, fits: Iterator[Fit]) -> Iterator[tuple[CheckRule, Fit]]:
    """Leaves out repeats, and what no check can state. Only a fault in a table's rows has any."""
    if not (origin.dataset and origin.has_table and origin.cause in CAUSES):
        return
    table, seen = {"namespace": origin.dataset.namespace, "name": origin.dataset.name}, set()
    for fit in fits:
        if (text := repr(fit.terms)) not in seen:
            seen.add(text)
            with suppress(InputError):
                yield read_rule({"dataset": table} | fit.terms), fit
