"""What the manual says is wrong with a small pipeline, and who should hear of it. It imports nothing of the product.

Each table has a job of its own, so every fault on one table has nothing to do with those on another. `users_copy` is
a twin of `users`, `mart` is made from `orders`, and only `clicks` has a monitor.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

TWINS = ("users", "users_copy")
CHECKED = ("orders", *TWINS)
MONITORED = "clicks"
COLUMNS = {"id": "error", "note": "warning"}  # Each column has a check, which its tool gives this severity.
DOWNSTREAM = {"orders": {"mart"}}
PRODUCTS = {"sales": "mart", "people": "users"}
QUALITY_WINDOW = timedelta(hours=2)
NEVER = datetime.max.replace(tzinfo=UTC)
RANK = {"info": 0, "warning": 1, "error": 2, "fatal": 3}
DEFAULT = "on-call@example.org"
WATCHER = "ann@example.org"


@dataclass
class Check:
    table: str
    severity: str
    retired: bool = False
    results: list = field(default_factory=list)  # Each is a time, and whether the check passed then.

    def passed(self, before=NEVER):
        return next((passed for at, passed in reversed(self.results) if at < before), True)


@dataclass
class Run:
    table: str
    start: datetime
    end: datetime | None = None
    failed: bool = False
    narrow: bool = False  # It wrote the table without one of its columns.


@dataclass
class Promise:
    """An SLA. Its `term` is in minutes, in hours between deadlines, or in percent."""

    id: int
    name: str
    kind: str
    on: str
    table: str
    term: int
    owner: str
    require_checks: bool
    counts_from: datetime
    owes: bool = False  # It was missed when it was last paused or edited.
    pauses: list = field(default_factory=list)  # Each is a start and an end, which is None during the pause.

    @property
    def paused(self):
        return bool(self.pauses) and self.pauses[-1][1] is None

    def was_paused(self, at):
        return any(start <= at and (end is None or at < end) for start, end in self.pauses)


@dataclass
class Window:
    id: int
    covers: str  # This is "datasets", "jobs" or "environments".
    table: str
    start: datetime
    length: timedelta
    hourly: bool
    ended_at: datetime | None = None  # Somebody last chose "End now" at this time.

    def is_open(self, now):
        start = now.replace(minute=0, second=0) if self.hourly else self.start
        return self.start <= now < start + self.length and not (self.ended_at and self.ended_at >= start)


@dataclass
class Route:
    to: str
    table: str | None
    kind: str | None
    severity: str
    environments: tuple
    escalate_after: int | None


@dataclass
class Model:
    checks: dict = field(default_factory=dict)
    runs: list = field(default_factory=list)
    slas: dict = field(default_factory=dict)
    windows: dict = field(default_factory=dict)
    routes: dict = field(default_factory=dict)
    product_owners: dict = field(default_factory=lambda: dict.fromkeys(PRODUCTS, ""))
    former_owners: dict = field(default_factory=dict)  # The owner of a deleted SLA has not left.
    watched: set = field(default_factory=set)
    dev: set = field(default_factory=set)  # The patterns of the environment `dev` match these tables.
    merged: bool = False

    def names(self, *tables):
        return {name for table in tables for name in (TWINS if self.merged and table in TWINS else [table])}

    def reach(self, tables):
        return self.names(*tables).union(*(DOWNSTREAM.get(table, ()) for table in tables))

    def environment(self, tables):
        return "dev" if all(self.names(table) & self.dev for table in tables) else "production"

    def last_run(self, table):
        return next(run for run in reversed(self.runs) if run.table == table)

    def faults(self, now):
        """Maps a key for each thing that is failing now to its table and its severity."""
        found = {}
        for key, check in self.checks.items():
            if not (check.passed() or check.retired or check.severity == "info"):
                found["check", key] = check.table, check.severity
        ended = [run for run in self.runs if run.end]
        for table, run in {run.table: run for run in ended}.items():
            found |= {("job", table): (table, "error")} if run.failed else {}
        if [run.narrow for run in ended if run.table == MONITORED][-1]:
            found["anomaly", MONITORED] = MONITORED, "warning"
        return found | {("sla", one.id): (one.table, "error") for one in self.slas.values() if self.missed(one, now)}

    def missed(self, sla, now):
        return not sla.paused and getattr(self, f"_misses_{sla.kind}")(sla, now)

    def _runs(self, sla):
        return [run for run in self.runs if run.table in ({sla.table} if sla.on == "job" else self.names(sla.table))]

    def _checks(self, sla):
        return [one for one in self.checks.values() if one.table in self.names(sla.table) and not one.retired]

    def _deliveries(self, sla, at):
        """Lists the writes that count as delivered at this time."""
        writes = sorted({run.end for run in self._runs(sla) if run.end and not run.failed})
        checks = [one for one in self._checks(sla) if sla.require_checks and RANK[one.severity] >= RANK["error"]]

        def accepts(check, write, following):
            own = [(when, passed) for when, passed in check.results if write <= when < following]
            if not own:
                return check.passed(write)
            return next((passed for when, passed in reversed(own) if when <= at), own[0][1])

        pairs = zip(writes, [*writes[1:], NEVER], strict=True)
        return [write for write, after in pairs if write <= at and all(accepts(one, write, after) for one in checks)]

    def _misses_freshness(self, sla, now):
        return not any(now < write + timedelta(minutes=sla.term) for write in self._deliveries(sla, now))

    def _misses_deadline(self, sla, now):
        gap = timedelta(hours=sla.term)
        deadline = now.replace(hour=now.hour - now.hour % sla.term, minute=0, second=0)
        while sla.was_paused(deadline):
            deadline -= gap
        if deadline < sla.counts_from:
            return False
        changes = [run.end for run in self.runs if run.end] + [at for one in self._checks(sla) for at, _ in one.results]
        moments = {deadline, *(at for at in changes if at > deadline)}
        return not any(write > deadline - gap for at in moments for write in self._deliveries(sla, at))

    def _misses_duration(self, sla, now):
        runs, limit = self._runs(sla), timedelta(minutes=sla.term)
        for run in runs:
            due = run.start + limit
            if due <= now and (not run.end or run.end > max(due, sla.counts_from)) and not sla.was_paused(due):
                later = (one for one in runs if one.table == run.table and one.end and one.end > due)
                if not any(not one.failed and one.end <= one.start + limit for one in later):
                    return True
        return False

    def _misses_quality(self, sla, now):
        counted = []
        for check in self._checks(sla):
            failing = False
            for at, passed in check.results:
                if not sla.was_paused(at):
                    failing = not passed
                elif not (failing and passed):
                    continue
                counted += [passed] if now < at + QUALITY_WINDOW else []
        return 100 * sum(counted) < sla.term * len(counted)

    def in_maintenance(self, table, now):
        return any(
            self.environment([table]) == "dev" if one.covers == "environments" else one.table in self.names(table)
            for one in self.windows.values()
            if one.is_open(now)
        )

    def subscribers(self):
        """Maps each reason to hear of incidents to the address that has it now."""
        found = {("default",): DEFAULT} | {("watch", table): WATCHER for table in self.watched}
        for name, route in self.routes.items():
            found["route", name] = route.to
            found |= {("escalation", name): f"lead-{name}@example.org"} if route.escalate_after else {}
        found |= {("product", name): owner for name, owner in self.product_owners.items()}
        return found | self.former_owners | {("sla", one.id): one.owner for one in self.slas.values()}

    def reasons_to_hear(self, faults):
        """Gives the reasons by which people should hear of an incident with these faults.

        Among them is "summary" if the default recipients hear of it only in the daily summary.
        """
        tables, kinds = {one.table for one in faults}, {one.key[0] for one in faults}
        severity, reach = max(RANK[one.severity] for one in faults), self.reach(tables)
        environment, failing_in = self.environment(reach), {self.environment([table]) for table in tables}
        found, is_claimed = {("watch", table) for table in self.watched & reach}, False
        for name, route in self.routes.items():
            wanted = route.environments or ["production"]
            if (
                (not route.table or route.table in self.names(*tables))
                and (not route.kind or route.kind in kinds)
                and (severity >= RANK[route.severity] or (route.kind, route.severity) == ("anomaly", "error"))
                and not {environment, *failing_in}.isdisjoint(wanted)
            ):
                found.add(("route", name))
                is_claimed |= environment in wanted
        if severity >= RANK["error"]:
            found |= {("product", name) for name, table in PRODUCTS.items() if table in reach}
            found |= {one.key for one in faults if one.key[0] == "sla"}
        if environment == "production" and not is_claimed:
            found |= {("default",)} if severity >= RANK["error"] else {("summary",)} if "anomaly" in kinds else set()
        return found
