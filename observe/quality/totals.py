"""What the quality dashboard asks: sums of check results from the daily rollups, and the checks that do worst."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import groupby
from operator import itemgetter
from typing import Any, Self

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce
from django.utils.functional import cached_property

from lineage.core.names import namespace_id
from lineage.store.models import Dataset, Job
from lineage.store.streaming import stream
from observe.quality.labels import OwnedBy, owners_in, shown_spellings
from observe.quality.models import Check, CheckTable, DayTotal, TableDay
from observe.quality.queries import HAS_VERDICT
from observe.quality.terms import CheckStatus

# Results can be filtered and grouped by each of these.
GROUPINGS = ("dimension", "owner", "namespace", "tool")
SUMS = {"p": Sum("passed"), "f": Sum("failed"), "e": Sum("errored")}
HEAT_ROWS = 15
FLAKY_FLIPS = 3  # One failure and its recovery make two flips.
DAY_FIELDS = ("day", "namespace", "owner", "dimension", "tool", "passed", "failed", "errored")


@dataclass(frozen=True)
class ResultCounts:
    passed: int = 0
    failed: int = 0
    errored: int = 0

    def __add__(self, other: "ResultCounts") -> "ResultCounts":
        return ResultCounts(self.passed + other.passed, self.failed + other.failed, self.errored + other.errored)

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.errored

    @property
    def share(self) -> float | None:
        """Gives the share that passed. A check that could not run counts as not passing."""
        return self.passed / self.total if self.total else None


@dataclass(frozen=True)
class ResultFilter:
    """Selects results by UTC day, both ends included, and by the value that is chosen for any of `GROUPINGS`."""

    first: date
    last: date
    chosen: dict[str, str] = field(default_factory=dict)
    environment: str = ""  # With none, it selects every environment.

    @property
    def days(self) -> list[date]:
        return [self.first + timedelta(days) for days in range((self.last - self.first).days + 1)]

    @property
    def is_narrowed(self) -> bool:
        return bool(self.chosen or self.environment)

    @property
    def extent(self) -> Q:
        """Selects the days and the environment, whatever else is chosen."""
        days = Q(day__range=(self.first, self.last))
        return days & Q(environment=self.environment) if self.environment else days

    @cached_property
    def labels(self) -> list[tuple[str, str]]:
        """Lists the pairs of a namespace and an owner label that have results on these days."""
        return list(DayTotal.objects.filter(self.extent).values_list("namespace", "owner").distinct())

    @cached_property
    def spellings(self) -> dict[str, str]:
        """Maps the chosen namespace, and each that has results on these days, to the spelling that is shown."""
        return shown_spellings([self.chosen.get("namespace", ""), *(namespace for namespace, _ in self.labels)])

    @property
    def kinds(self) -> Q:
        """Selects the chosen dimension and tool, of checks or of their counts."""
        return Q(**{key: value for key, value in self.chosen.items() if key in ("dimension", "tool")})

    @property
    def condition(self) -> Q:
        condition = self.extent & self.kinds
        if namespace := self.chosen.get("namespace"):
            shown = self.spellings[namespace]
            condition &= Q(namespace__in=[one for one in self.spellings if self.spellings[one] == shown])
        if owner := self.chosen.get("owner"):
            condition &= Q(owner__in={label for _, label in self.labels if owner in owners_in(label)})
        return condition

    def before(self) -> Self:
        """Selects the period of the same length that ends just before this period."""
        return replace(self, first=self.first - timedelta(len(self.days)), last=self.first - timedelta(1))

    def tables(self) -> QuerySet[Dataset]:
        """Lists the tables of the chosen namespace and owner."""
        rows = Dataset.objects.all()
        if namespace := self.chosen.get("namespace"):
            rows = rows.filter(namespace_id=namespace_id(namespace))
        return rows.filter(OwnedBy(self.chosen["owner"])) if "owner" in self.chosen else rows

    def jobs(self) -> QuerySet[Job]:
        """Lists the jobs of the chosen namespace and owner."""
        rows = Job.objects.all()
        if namespace := self.chosen.get("namespace"):
            known = rows.values_list("namespace", flat=True).distinct()
            rows = rows.filter(namespace__in=[one for one in known if namespace_id(one) == namespace_id(namespace)])
        return rows.filter(OwnedBy(self.chosen["owner"])) if "owner" in self.chosen else rows

    def checks(self) -> QuerySet[Check]:
        """Lists the checks on any selected table. A check with no table is selected by its job, as its results are."""
        rows = Check.objects.filter(self.kinds).select_related("dataset")
        if self.chosen.keys().isdisjoint(("namespace", "owner")):
            return rows
        on_tables = CheckTable.objects.filter(dataset__in=self.tables()).values("quality_check")
        return rows.filter(Q(id__in=on_tables) | Q(dataset=None, job__in=self.jobs()))


def _sums(rows: QuerySet[Any], *keys: str) -> Iterator[tuple[list[Any], ResultCounts]]:
    for *values, passed, failed, errored in rows.values_list(*keys).annotate(**SUMS).order_by():
        yield values, ResultCounts(passed, failed, errored)


def by_day(selection: ResultFilter) -> dict[date, ResultCounts]:
    found = {day: counts for (day,), counts in _sums(DayTotal.objects.filter(selection.condition), "day")}
    return {day: found.get(day, ResultCounts()) for day in selection.days}


def total(selection: ResultFilter) -> ResultCounts:
    return sum(by_day(selection).values(), ResultCounts())


def by_grouping(selection: ResultFilter) -> tuple[dict[str, list[tuple[str, ResultCounts]]], dict[str, set[str]]]:
    """Sums the selected results by each value of each grouping, the worst first.

    A result counts for each owner of its table. This also gives every value that each grouping had on those days,
    for the filters to offer.
    """
    sums: dict[str, dict[str, ResultCounts]] = {grouping: defaultdict(ResultCounts) for grouping in GROUPINGS}
    chosen = dict(selection.chosen)
    if "namespace" in chosen:
        chosen["namespace"] = selection.spellings[chosen["namespace"]]
    seen = {grouping: {chosen[grouping]} if grouping in chosen else set() for grouping in GROUPINGS}
    rows = DayTotal.objects.filter(selection.extent)
    for (dimension, owners, namespace, tool), counts in _sums(rows, *GROUPINGS):
        shown = selection.spellings.get(namespace, namespace)
        row = dict(zip(GROUPINGS, ([dimension], owners_in(owners), [shown], [tool]), strict=True))
        inside = counts.total and all(value in row[grouping] for grouping, value in chosen.items())
        for grouping, values in row.items():
            seen[grouping].update(values)
            for value in values:
                if inside and chosen.get(grouping, value) == value:
                    sums[grouping][value] += counts
    ranked = {
        grouping: sorted(sums[grouping].items(), key=lambda item: (item[1].share, item[0])) for grouping in GROUPINGS
    }
    return ranked, seen


def heat_map(
    selection: ResultFilter, days: list[date], tables: QuerySet[Dataset]
) -> list[tuple[Dataset, list[tuple[date, ResultCounts]]]]:
    """Gives daily counts for those of `tables` that have the most failures on these days.

    Any spare rows are filled with the tables that the most jobs read.
    """
    rows = TableDay.objects.filter(selection.condition, day__gte=days[0])
    bad = (
        rows.filter(Q(failed__gt=0) | Q(errored__gt=0), Exists(tables.filter(id=OuterRef("subject"))))
        .values_list("subject")
        .annotate(n=Sum("failed") + Sum("errored"))
    )
    ids = [subject for subject, _ in bad.order_by("-n", "subject")[:HEAT_ROWS]]
    if len(ids) < HEAT_ROWS:
        checked = tables.filter(quality__isnull=False).exclude(id__in=ids)
        likely = checked.order_by("-reader_count", "id").values_list("id", flat=True)[: HEAT_ROWS * 10]
        tried = Dataset.objects.filter(Exists(rows.filter(subject=OuterRef("pk"))), id__in=list(likely))
        ids += tried.order_by("-reader_count", "id").values_list("id", flat=True)[:HEAT_ROWS]
    datasets = tables.only("namespace", "name").in_bulk(ids)
    ids = [subject for subject in ids if subject in datasets][:HEAT_ROWS]
    cells = {tuple(key): counts for key, counts in _sums(rows.filter(subject__in=ids), "subject", "day")}
    return [(datasets[subject], [(day, cells.get((subject, day), ResultCounts())) for day in days]) for subject in ids]


def flaky_checks(selection: ResultFilter) -> QuerySet[Check]:
    # The condition `flips > 0` lets the database use the partial index on flips.
    flaky = selection.checks().filter(flips__gt=0, flips__gte=FLAKY_FLIPS)
    return flaky.exclude(status=CheckStatus.RETIRED).order_by("-flips", "id")


def longest_failing(selection: ResultFilter) -> QuerySet[Check]:
    return selection.checks().filter(status__in=(CheckStatus.FAILED, CheckStatus.ERROR)).order_by("failing_since", "id")


def checked_tables(selection: ResultFilter) -> Q:
    """Selects the tables that have a verdict from a check of the chosen dimension and tool."""
    if not selection.kinds:
        return HAS_VERDICT
    judged = Check.objects.filter(selection.kinds).exclude(status__in=(CheckStatus.RETIRED, CheckStatus.UNKNOWN))
    return Q(id__in=CheckTable.objects.filter(quality_check__in=judged).values("dataset"))


def day_rows(selection: ResultFilter) -> Iterator[tuple[Any, ...]]:
    """Streams the `DAY_FIELDS` of the daily totals, summed over environments and spellings of a namespace."""
    rows = DayTotal.objects.filter(selection.condition).exclude(passed=0, failed=0, errored=0)
    spellings = selection.spellings
    for _, of_day in groupby(stream(rows.values_list(*DAY_FIELDS).order_by("day")), itemgetter(0)):
        sums: dict[tuple[Any, ...], ResultCounts] = defaultdict(ResultCounts)
        for row in of_day:
            shown = _shown(row, spellings)
            sums[shown[:5]] += ResultCounts(*shown[5:])
        for labels, counts in sorted(sums.items()):
            yield *labels, counts.passed, counts.failed, counts.errored


def table_day_rows(selection: ResultFilter) -> Iterator[tuple[Any, ...]]:
    """Streams each table's name and `DAY_FIELDS`. Checks that name no table come under their job's name."""
    names = (Subquery(model.objects.filter(id=OuterRef("subject")).values("name")) for model in (Dataset, Job))
    rows = TableDay.objects.filter(selection.condition).annotate(table=Coalesce(*names)).order_by("subject", "day")
    spellings = selection.spellings
    return ((row[0], *_shown(row[1:], spellings)) for row in stream(rows.values_list("table", *DAY_FIELDS)))


def _shown(row: tuple[Any, ...], spellings: dict[str, str]) -> tuple[Any, ...]:
    day, namespace, owners, *rest = row
    return day, spellings.get(namespace, namespace), ", ".join(owners_in(owners)), *rest
