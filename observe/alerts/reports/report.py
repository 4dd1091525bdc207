"""The figures of the report. The page, its CSV files and the weekly email all take them from here."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any, NamedTuple

from django.db.models import Case, Count, Q, QuerySet, Value, When
from django.utils.functional import cached_property

from lineage.store.models import Dataset, Job, Name
from observe.alerts.reports.incidents import Durations, Group, Origin, Record, groups_of, read_records, reopenings
from observe.incidents.endings import Ending
from observe.incidents.models import Incident
from observe.monitors.models import Monitor
from observe.monitors.terms import MonitorState
from observe.quality.queries import HAS_VERDICT
from observe.scope.environments.queries import in_environment
from observe.scope.hiding.queries import visible
from observe.slas.models import Period, Sla

WATCHING = (MonitorState.WATCHING, MonitorState.UNUSUAL)


class Repeat(NamedTuple):
    origin: Origin
    cause: str
    times: int


class HitRate(NamedTuple):
    sla: Sla
    met: int
    periods: int

    @property
    def share(self) -> float:
        return self.met / self.periods


class Coverage(NamedTuple):
    """Counts tables as they are now. A monitor that is still learning does not count."""

    checked: int
    only_monitored: int
    neither: int

    @property
    def tables(self) -> int:
        return sum(self)

    @property
    def share(self) -> float | None:
        return 1 - self.neither / self.tables if self.tables else None


@dataclass(frozen=True)
class Report:
    """The figures for the incidents that opened from the first day to the last, in this time zone."""

    first: date
    last: date
    zone: tzinfo
    environment: str = ""
    owner: str = ""

    @property
    def before(self) -> "Report":
        """Gives the report on the period of the same length just before this one."""
        length = self.last - self.first + timedelta(days=1)
        return replace(self, first=self.first - length, last=self.last - length)

    @cached_property
    def records(self) -> list[Record]:
        return [one for one in self._of_any_owner if self._is_owned(one.owners) and self._is_within(one.opened_at)]

    @cached_property
    def count(self) -> int:
        rows = self._incidents(with_reopened=False)
        return sum(map(self._is_owned, rows.values_list("owners", flat=True))) if self.owner else rows.count()

    @property
    def still_open(self) -> int:
        return sum(not record.ending for record in self.records)

    @property
    def corrected(self) -> int:
        return sum(record.corrected for record in self.records)

    @cached_property
    def times(self) -> dict[str, Durations]:
        steps = ("detect", "acknowledge", "resolve")
        return {step: Durations.of(getattr(record, f"to_{step}") for record in self.records) for step in steps}

    @cached_property
    def by_cause(self) -> list[Group]:
        return groups_of(self.records, lambda record: [record.cause])

    @cached_property
    def by_owner(self) -> list[Group]:
        return groups_of(self.records, lambda record: record.owners or [None])

    @cached_property
    def by_origin(self) -> list[Group]:
        return groups_of(self.records, lambda record: [record.origin])

    @cached_property
    def repeats(self) -> list[Repeat]:
        """Lists each origin that broke more than once for one cause. Each reopening counts, of older incidents too."""
        counts = Counter(
            (one.origin, one.cause)
            for one in self._of_any_owner
            for at in (one.opened_at, *one.reopened_at)
            if one.origin and self._is_owned(one.owners) and self._is_within(at)
        )
        return [Repeat(*key, times) for key, times in counts.most_common() if times > 1]

    @cached_property
    def hit_rates(self) -> list[HitRate]:
        """Lists the SLAs that were judged on these days, each in its own zone. The worst come first."""
        periods = Period.objects.filter(day__range=(self.first, self.last)).values_list("sla")
        counts = {key: own for key, *own in periods.annotate(hit=Count("id", Q(met=True)), total=Count("id"))}
        rates = [HitRate(sla, *counts[sla.id]) for sla in self._slas if sla.id in counts and self._owns_sla(sla)]
        return sorted(rates, key=lambda rate: (rate.share, rate.sla.name))

    @property
    def hit_rate(self) -> float | None:
        periods = sum(rate.periods for rate in self.hit_rates)
        return sum(rate.met for rate in self.hit_rates) / periods if periods else None

    @cached_property
    def coverage(self) -> Coverage:
        counts = dict.fromkeys(Coverage._fields, 0)
        for owners, covered, count in self._tables:
            counts[covered] += count * self._is_owned(owners)
        return Coverage(**counts)

    @property
    def owners(self) -> list[str]:
        """Lists the owners that the report can be narrowed to."""
        lists = [*(row[0] for row in self._tables), *(record.owners for record in self._of_any_owner)]
        return sorted(
            {owner for own in [*lists, *map(_own_owners, self._slas), [self.owner]] for owner in own if owner}
        )

    @cached_property
    def _of_any_owner(self) -> list[Record]:
        return read_records(self._incidents(with_reopened=True))

    @cached_property
    def _slas(self) -> list[Sla]:
        return list(in_environment(Sla.objects.select_related("product").defer("outlook"), self.environment))

    @cached_property
    def _tables(self) -> list[tuple[list[str], str, int]]:
        tables: QuerySet[Any] = in_environment(visible(Dataset.objects.filter(dropped=False)), self.environment)
        monitored = Monitor.objects.filter(state__in=WATCHING)
        covered = Case(
            When(HAS_VERDICT, then=Value("checked")),
            When(id__in=monitored.values("subject"), then=Value("only_monitored")),
            default=Value("neither"),
        )
        return list(tables.annotate(covered=covered).values_list("owners", "covered").annotate(Count("id")))

    @cached_property
    def _owned_names(self) -> set[int]:
        """Finds the owner's tables and jobs among those that an SLA is on."""
        subjects = [sla.subject for sla in self._slas if sla.subject]
        tables = Name.objects.filter(id__in=subjects).values_list("id", "dataset__owners")
        jobs = Job.objects.filter(id__in=subjects).values_list("id", "owners")
        return {key for key, owners in [*tables, *jobs] if self._is_owned(owners or [])}

    def _owns_sla(self, sla: Sla) -> bool:
        return self._is_owned(_own_owners(sla)) or sla.subject in self._owned_names

    def _is_owned(self, owners: list[str]) -> bool:
        """Producers write an owner as "team:finance", which "finance" finds."""
        wanted = self.owner.lower()
        return not wanted or any(wanted in (owner.lower(), owner.lower().partition(":")[2]) for owner in owners)

    @cached_property
    def _bounds(self) -> tuple[datetime, datetime]:
        return datetime.combine(self.first, time.min, self.zone), datetime.combine(self.last, time.max, self.zone)

    def _is_within(self, at: datetime) -> bool:
        return self._bounds[0] <= at <= self._bounds[1]

    def _incidents(self, with_reopened: bool) -> QuerySet[Incident]:
        reopened = Q(id__in=reopenings().filter(at__range=self._bounds).values("incident")) if with_reopened else Q()
        rows = Incident.objects.filter(Q(opened_at__range=self._bounds) | reopened)
        rows = rows.exclude(state=Incident.State.MERGED).exclude(ending=Ending.WITHDRAWN)
        return in_environment(rows, self.environment)


def _own_owners(sla: Sla) -> list[str]:
    return [sla.owner, sla.product.owner if sla.product else ""]
