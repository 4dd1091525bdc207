"""What the quality dashboard asks: sums of check results from the daily rollups, and the checks that do worst."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Any, Self

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Subquery, Sum, TextField
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast, Coalesce

from lineage.store.models import Dataset, Job
from lineage.store.streaming import stream
from observe.quality.models import Check, DayTotal, TableDay
from observe.quality.terms import CheckStatus

# Results can be filtered and grouped by each of these.
GROUPINGS = ("dimension", "owner", "namespace", "tool")
SUMS = {"p": Sum("passed"), "f": Sum("failed"), "e": Sum("errored")}
HEAT_ROWS = 15
FLAKY_FLIPS = 3  # one failure and its recovery make two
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
    def extent(self) -> Q:
        """Selects the days and the environment, whatever else is chosen."""
        days = Q(day__range=(self.first, self.last))
        return days & Q(environment=self.environment) if self.environment else days

    @property
    def condition(self) -> Q:
        return self.extent & Q(**self.chosen)

    def before(self) -> Self:
        """Selects as many days, ending just before these."""
        return replace(self, first=self.first - timedelta(len(self.days)), last=self.first - timedelta(1))

    def checks(self) -> QuerySet[Check]:
        rows = Check.objects.alias(namespace=F("dataset__namespace"), owner=first_owner("dataset__owners"))
        return rows.filter(**self.chosen).select_related("dataset")


def first_owner(field: str) -> Cast:
    """Gives the first of a list of owners, cast to text because SQLite would compare an owner "42" as a number."""
    return Cast(KeyTextTransform("0", field), TextField())


def _sums(rows: QuerySet[Any], *keys: str) -> Iterator[tuple[list[Any], ResultCounts]]:
    for *values, passed, failed, errored in rows.values_list(*keys).annotate(**SUMS).order_by():
        yield values, ResultCounts(passed, failed, errored)


def by_day(selection: ResultFilter) -> dict[date, ResultCounts]:
    found = {day: counts for (day,), counts in _sums(DayTotal.objects.filter(selection.condition), "day")}
    return {day: found.get(day, ResultCounts()) for day in selection.days}


def total(selection: ResultFilter) -> ResultCounts:
    return ResultCounts(
        *(count or 0 for count in DayTotal.objects.filter(selection.condition).aggregate(**SUMS).values())
    )


def by_grouping(selection: ResultFilter) -> tuple[dict[str, list[tuple[str, ResultCounts]]], dict[str, set[str]]]:
    """Sums the selected results by each value of each grouping, the worst first.

    Also gives every value that each grouping had on those days, for the filters to offer.
    """
    sums: dict[str, dict[str, ResultCounts]] = {grouping: defaultdict(ResultCounts) for grouping in GROUPINGS}
    seen = {grouping: {selection.chosen[grouping]} if grouping in selection.chosen else set() for grouping in GROUPINGS}
    for values, counts in _sums(DayTotal.objects.filter(selection.extent), *GROUPINGS):
        row = dict(zip(GROUPINGS, values, strict=True))
        inside = counts.total and selection.chosen.items() <= row.items()
        for grouping, value in row.items():
            seen[grouping].add(value)
            if inside:
                sums[grouping][value] += counts
    ranked = {
        grouping: sorted(sums[grouping].items(), key=lambda item: (item[1].share, item[0])) for grouping in GROUPINGS
    }
    return ranked, seen


def heat_map(
    selection: ResultFilter, days: list[date], tables: QuerySet[Dataset]
) -> list[tuple[Dataset, list[tuple[date, ResultCounts]]]]:
    """Gives daily counts for the tables with the most failures.

    Any spare rows are filled from `tables`, with those that the most jobs read.
    """
    rows = TableDay.objects.filter(selection.condition)
    bad = (
        rows.filter(Q(failed__gt=0) | Q(errored__gt=0))
        .values_list("subject")
        .annotate(n=Sum("failed") + Sum("errored"))
    )
    # Some subjects are jobs, whose checks name no table, so twice as many are read as are needed.
    ids = [subject for subject, _ in bad.order_by("-n", "subject")[: HEAT_ROWS * 2]]
    if len(ids) < HEAT_ROWS * 2:
        checked = tables.filter(quality__isnull=False).alias(owner=first_owner("owners")).exclude(id__in=ids)
        own = {grouping: value for grouping, value in selection.chosen.items() if grouping in ("namespace", "owner")}
        likely = checked.filter(**own).order_by("-reader_count", "id").values_list("id", flat=True)[: HEAT_ROWS * 10]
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


def day_rows(selection: ResultFilter) -> Iterator[tuple[Any, ...]]:
    """Streams the `DAY_FIELDS` of the daily totals."""
    rows = DayTotal.objects.filter(selection.condition).exclude(passed=0, failed=0, errored=0)
    # The same labels have a row for each environment.
    return stream(rows.values_list(*DAY_FIELDS[:5]).annotate(**SUMS).order_by(*DAY_FIELDS[:5]))


def table_day_rows(selection: ResultFilter) -> Iterator[tuple[Any, ...]]:
    """Streams each table's name and `DAY_FIELDS`. Checks that name no table come under their job's name."""
    names = (Subquery(model.objects.filter(id=OuterRef("subject")).values("name")) for model in (Dataset, Job))
    rows = TableDay.objects.filter(selection.condition).annotate(table=Coalesce(*names)).order_by("subject", "day")
    return stream(rows.values_list("table", *DAY_FIELDS))
