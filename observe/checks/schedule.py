"""Decides when checks run, runs them, and stores their results as events."""

from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone
from django.utils.text import capfirst

from lineage.core.names import DatasetName, namespace_id
from lineage.core.pairs import grouped
from lineage.events.labels.marks import plain
from lineage.events.producers.connection import results_event
from lineage.events.values import EARLIEST, Json
from lineage.ingest import log
from lineage.ingest.acceptance import accept
from lineage.store.bulk import exists, latest, row_of, select_ids, select_links, update
from lineage.store.models import Dataset, Name, Output
from lineage.store.rows import datasets_of
from lineage.store.work import Lease, Queue
from observe.checks.models import CheckRule, Kind
from observe.checks.scanning import Verdict, run_checks
from observe.checks.wording import describe, expected
from observe.common.tasks import Lanes, stopping
from observe.warehouses.errors import NoAnswerError, UnavailableError
from observe.warehouses.finder import Finder
from observe.warehouses.models import Purpose
from observe.warehouses.schedule import ABANDONED_AFTER, RETRY_AFTER, is_being_written

BATCH = 100  # The catalogue is asked about this many tables at once.
LEASE = timedelta(minutes=3)
INSTANT = timedelta(microseconds=1)
CHECKING = Queue("check", CheckRule, "Running the checks of", (Name,), subject="name_id")


@row_of(Output)
class WriteRow(NamedTuple):
    at: datetime
    streaming: bool


def ask(rules: QuerySet[CheckRule], **values: object) -> int:
    """Asks for a run of these checks, for which a gate waits. Returns how many there are."""
    return rules.update(asked=F("asked") + 1, due_at=timezone.now(), **values)


def note_writes(dataset_ids: Collection[int]) -> None:
    """Asks for a run of the checks that read one of these tables, if it has a write that they have not seen."""
    if not exists(CheckRule):
        return
    dataset_of = {name: dataset for dataset, name in select_links(Name, "id", "dataset_id", dataset_ids)}
    names = {key for column in ("name_id", "parent_id") for key in select_ids(CheckRule, column, column, dataset_of)}
    written = _last_writes({dataset_of[name] for name in names})
    rules = CheckRule.objects.filter(Q(name_id__in=names) | Q(parent_id__in=names))
    changes = []
    for rule in rules.select_for_update().order_by("id"):
        at = max(written.get(dataset_of.get(key or 0, 0), EARLIEST) for key in (rule.name_id, rule.parent_id))
        if at > (rule.written_at or EARLIEST):
            changes.append({"id": rule.id, "asked": rule.asked + 1, "due_at": timezone.now(), "written_at": at})
    update(CheckRule, changes)


def last_write_of(rule: CheckRule) -> datetime | None:
    """Tells when a table that this check reads was last written."""
    return max(_last_writes(set(datasets_of([rule.name_id, rule.parent_id or 0]).values())).values(), default=None)


def _last_writes(dataset_ids: Collection[int]) -> dict[int, datetime]:
    """Leaves out the tables that a stream writes, since it never stops. Their checks run on the schedule."""
    found = latest(WriteRow, "dataset_id", dataset_ids, 1, "written")
    return {key: rows[0].at for key, rows in found.items() if rows and not rows[0].streaming}


def checking_lanes() -> Lanes:
    """The checks of each namespace run in a lane of their own."""
    namespaces = due_checks().order_by().values_list("namespace", flat=True).distinct()
    spellings = grouped((namespace_id(one), one) for one in namespaces)
    return {("check", key): partial(_check_batch, own) for key, own in spellings.items()}


def due_checks() -> QuerySet[CheckRule]:
    return CHECKING.due("due_at").exclude(leased_until__gt=timezone.now())


def _check_batch(namespaces: list[str]) -> bool:
    """Runs every check of some tables on which one is due. Those that a gate may wait for come first."""
    due = due_checks().filter(namespace__in=namespaces).order_by("due_at", "id").values_list("name_id", flat=True)
    if not (due := due.filter(asked__gt=F("answered")) or due):
        return False
    rules = CheckRule.objects.filter(name_id__in=list(dict.fromkeys(due))[:BATCH])
    lease = Lease(rules, "leased_until", LEASE)
    if not lease.take():
        return False
    try:
        tables = grouped((rule.name_id, rule) for rule in rules.filter(leased_until=lease.until).order_by("id"))
        with closing(Tables([rule for own in tables.values() for rule in own])) as found:
            for key, own in tables.items():
                if not stopping.is_set():
                    lease.renew()
                    CHECKING.run_one(key, partial(_check_table, own, found))
    finally:
        lease.release()
    return True


class Tables:
    """Finds the tables that some checks read, whether or not an event has named them. Close it after use."""

    def __init__(self, rules: Sequence[CheckRule]) -> None:
        names = {name.id: name for rule in rules for name in (rule.dataset, rule.parent) if name}
        self.dataset_of = {key: key for key in names} | datasets_of(names)
        self._finder = Finder(Purpose.CHECK, {self.dataset_of[key]: name for key, name in names.items()})
        self._is_loaded = False

    def run(self, rules: Sequence[CheckRule]) -> list[Verdict]:
        if not self._is_loaded:
            self._is_loaded = True
            with suppress(NoAnswerError):  # Each table then gives its own reason.
                self._finder.load(set(self.dataset_of.values()))
        return run_checks(rules, lambda name: self._finder.table(self.dataset_of[name.id]))

    def interval(self, name: DatasetName) -> timedelta:
        covering = self._finder.covering(self.dataset_of[name.id])
        return covering[0][0].measure_every if covering else RETRY_AFTER

    def is_view(self, name: DatasetName) -> bool:
        return self._finder.table(self.dataset_of[name.id]).entry.is_view

    def close(self) -> None:
        self._finder.close()


def try_rule(rule: CheckRule) -> Verdict:
    """Runs a check now, and stores no result."""
    with closing(Tables([rule])) as tables:
        return tables.run([rule])[0]


def _check_table(rules: list[CheckRule], tables: Tables) -> None:
    name, now = rules[0].dataset, timezone.now()
    key, is_asked = tables.dataset_of[name.id], any(rule.is_waiting for rule in rules)
    # A table that is half loaded or dropped would fail for nothing. Its next write asks for a run.
    if not is_asked and (is_being_written(key, now) or Dataset.objects.filter(id=key, dropped=True).exists()):
        CheckRule.objects.filter(name_id=name.id, asked=F("answered")).update(due_at=now + RETRY_AFTER)
        return
    written_at, verdicts = _last_writes([key]).get(key, EARLIEST), tables.run(rules)
    problems = [verdict.problem for verdict in verdicts if verdict.problem]
    if any(isinstance(problem, UnavailableError) for problem in problems):
        due_at = now + RETRY_AFTER
    elif problems or any(rule.kind == Kind.AGE for rule in rules) or tables.is_view(name):
        due_at = now + tables.interval(name)
    else:
        due_at = max(now + tables.interval(name), written_at + ABANDONED_AFTER)
    # The clocks of two servers may differ, and a result must still come after the write that it saw.
    at = max(now, written_at, *(rule.result_at + INSTANT for rule in rules if rule.result_at))
    _store(rules, verdicts, at, due_at)


@transaction.atomic
def _store(rules: list[CheckRule], verdicts: list[Verdict], at: datetime, due_at: datetime) -> None:
    """Leaves out a check that was removed or renamed while it ran, since a result would bring it back."""
    stored = CheckRule.objects.filter(name_id=rules[0].name_id).select_for_update().order_by("id")
    asked = {(rule.id, rule.name): rule.asked for rule in stored}
    kept = [(rule, verdict) for rule, verdict in zip(rules, verdicts, strict=True) if (rule.id, rule.name) in asked]
    if kept:
        log.append([accept(results_event(rules[0].dataset, at, [_assertion(*pair) for pair in kept]))])
    now = timezone.now()
    changes = [
        {"id": rule.id, "answered": rule.asked, "result_at": at, "stored_at": now}
        | {"due_at": now if asked[rule.id, rule.name] > rule.asked else due_at}
        for rule, _ in kept
    ]
    update(CheckRule, changes)


def _assertion(rule: CheckRule, verdict: Verdict) -> Json:
    params: Json = {"columns": rule.columns} if rule.columns else {}
    return {
        "assertion": rule.kind,
        "name": rule.name,
        "column": rule.column or None,
        "success": verdict.outcome == "passed",
        "status": verdict.outcome,
        "severity": rule.severity,
        "description": plain(describe(rule)),
        "expected": expected(rule),
        "actual": verdict.actual,
        "content": verdict.sql,
        "params": params | ({"error": f"{capfirst(str(verdict.problem))}."} if verdict.problem else {}),
    }
