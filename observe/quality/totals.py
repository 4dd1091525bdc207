"""Sums of check results, from the daily rollups."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Any, Self

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Sum, TextField
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast

from lineage.store.models import Dataset
from observe.quality.models import Check, DayTotal, TableDay

FACETS = ("dimension", "owner", "namespace", "tool")
SUMS = {"p": Sum("passed"), "f": Sum("failed"), "e": Sum("errored")}
HEAT_ROWS = 15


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
        """A check that could not run did not pass."""
        return self.passed / self.total if self.total else None

    @property
    def heat(self) -> str:
        if self.failed:
            return "bad deep" if self.failed * 4 >= self.total else "bad"
        return "warn" if self.errored else "ok" if self.passed else "none"


@dataclass(frozen=True)
class ResultFilter:
    """UTC days, both ends included, and the value that each chosen facet must have."""

    first: date
    last: date
    facets: dict[str, str] = field(default_factory=dict)

    @property
    def days(self) -> list[date]:
        return [self.first + timedelta(days) for days in range((self.last - self.first).days + 1)]

    @property
    def filter(self) -> Q:
        return Q(day__range=(self.first, self.last), **self.facets)

    def before(self) -> Self:
        return replace(self, first=self.first - timedelta(len(self.days)), last=self.first - timedelta(1))

    def checks(self) -> QuerySet[Check]:
        rows = Check.objects.alias(namespace=F("dataset__namespace"), owner=first_owner("dataset__owners"))
        return rows.filter(**self.facets).select_related("dataset")


def first_owner(field: str) -> Cast:
    """As text: SQLite would compare an owner named "42" as JSON."""
    return Cast(KeyTextTransform("0", field), TextField())


def _sums(rows: QuerySet[Any], *keys: str) -> Iterator[tuple[list[Any], ResultCounts]]:
    for *values, passed, failed, errored in rows.values_list(*keys).annotate(**SUMS).order_by():
        yield values, ResultCounts(passed, failed, errored)


def by_day(scope: ResultFilter) -> dict[date, ResultCounts]:
    found = {day: tally for (day,), tally in _sums(DayTotal.objects.filter(scope.filter), "day")}
    return {day: found.get(day, ResultCounts()) for day in scope.days}


def total(scope: ResultFilter) -> ResultCounts:
    return ResultCounts(*(count or 0 for count in DayTotal.objects.filter(scope.filter).aggregate(**SUMS).values()))


def by_facet(scope: ResultFilter) -> tuple[dict[str, list[tuple[str, ResultCounts]]], dict[str, set[str]]]:
    """Each facet's values within the scope, the worst first; and all its values on those days, to choose from."""
    sums: dict[str, dict[str, ResultCounts]] = {facet: defaultdict(ResultCounts) for facet in FACETS}
    seen = {facet: {scope.facets[facet]} if facet in scope.facets else set() for facet in FACETS}
    for values, tally in _sums(DayTotal.objects.filter(day__range=(scope.first, scope.last)), *FACETS):
        row = dict(zip(FACETS, values, strict=True))
        inside = tally.total and scope.facets.items() <= row.items()
        for facet, value in row.items():
            seen[facet].add(value)
            if inside:
                sums[facet][value] += tally
    ranked = {facet: sorted(sums[facet].items(), key=lambda item: (item[1].share, item[0])) for facet in FACETS}
    return ranked, seen


def heat_map(scope: ResultFilter, days: list[date]) -> list[tuple[Dataset, list[tuple[date, ResultCounts]]]]:
    """The tables with the most failures, then those that most jobs read."""
    rows = TableDay.objects.filter(scope.filter)
    bad = (
        rows.filter(Q(failed__gt=0) | Q(errored__gt=0))
        .values_list("subject")
        .annotate(n=Sum("failed") + Sum("errored"))
    )
    ids = [subject for subject, _ in bad.order_by("-n", "subject")[: HEAT_ROWS * 2]]
    if len(ids) < HEAT_ROWS * 2:
        checked = Dataset.objects.filter(quality__isnull=False).alias(owner=first_owner("owners")).exclude(id__in=ids)
        own = {facet: value for facet, value in scope.facets.items() if facet in ("namespace", "owner")}
        likely = checked.filter(**own).order_by("-reader_count", "id").values_list("id", flat=True)[: HEAT_ROWS * 10]
        tried = Dataset.objects.filter(Exists(rows.filter(subject=OuterRef("pk"))), id__in=list(likely))
        ids += tried.order_by("-reader_count", "id").values_list("id", flat=True)[:HEAT_ROWS]
    datasets = Dataset.objects.only("namespace", "name").in_bulk(ids)
    ids = [subject for subject in ids if subject in datasets][:HEAT_ROWS]
    cells = {tuple(key): tally for key, tally in _sums(rows.filter(subject__in=ids), "subject", "day")}
    return [(datasets[subject], [(day, cells.get((subject, day), ResultCounts())) for day in days]) for subject in ids]
