"""Walks from the failing rows to every table that they depend on, and selects the rows of it that feed them."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from lineage.graph.write_lineage import WriteLineage
from lineage.sql.rebuilt.ties import Ties, ties_of
from observe.tracing.following.inquiry import Inquiry, Path
from observe.tracing.following.needs import LOST, Needs, Part, columns_of, merged, of_inputs
from observe.tracing.following.selections import Selection, carried, gap_of, is_carried_whole, looked_up, spread
from observe.tracing.hypotheses import ReadWindow, TableRead
from observe.tracing.rows import Write
from observe.tracing.state import TableState
from observe.warehouses.errors import NoAnswerError

MOST_SELECTIONS = 8  # A table that is reached in more ways than this counts as feeding the failing rows whole.
MOST_ROUTES = 600


class Route(NamedTuple):
    dataset_id: int
    window: ReadWindow
    needs: Needs
    selection: Selection | None  # This is None where any row may feed any failing row.
    below: Path = ()
    sought: tuple[tuple[int, Selection], ...] = ()  # These tables further down were asked for keys, and may lack some.

    @property
    def path(self) -> Path:
        return (*self.below, (self.dataset_id, next(iter(columns_of(self.needs)), None)))


@dataclass
class Stop:
    """A table that the failing rows depend on."""

    state: TableState
    path: Path
    routes: dict[Selection | None, Route] = field(default_factory=dict)

    @property
    def lineage(self) -> WriteLineage | None:
        return self.state.branches[-1].lineage if self.state.branches else None

    @property
    def is_source(self) -> bool:
        """Its rows come from outside. A model that reads no table, such as a calendar, has only its SQL."""
        return not any(
            one.lineage.inputs or (one.lineage.flow and one.lineage.flow.items) for one in self.state.branches
        )

    @property
    def good_write(self) -> Write | None:
        """The last write while the data was good, of the same job and mode as the write that was read."""
        log, write = self.state.log, self.state.write
        earlier = [one for one in self.state.baseline(write) if one in log.recent[one.job_id]] if write else []
        alike = [one for one in earlier if write and log.lineage(one).recipe.mode == log.lineage(write).recipe.mode]
        return next(reversed(alike or earlier or self.state.good_writes), None)


def follow(starts: list[Route], inquiry: Inquiry) -> dict[int, Stop]:
    history, stops, waiting = inquiry.history, dict[int, Stop](), deque(starts)
    for _ in range(MOST_ROUTES):
        if not waiting:
            break
        if (route := waiting.popleft()).dataset_id not in stops:
            history.load_states(TableRead(one.dataset_id, one.window) for one in (route, *waiting))
            stops[route.dataset_id] = Stop(history.states[TableRead(route.dataset_id, route.window)], route.path)
        stop = stops[route.dataset_id]
        if route.selection not in stop.routes and len(stop.routes) >= MOST_SELECTIONS:
            route = route._replace(selection=None)
        if known := stop.routes.get(route.selection):
            if (needs := merged(known.needs, route.needs)) == known.needs:
                continue
            route = known._replace(needs=needs)
        stop.routes[route.selection] = route
        if not stop.state.unchanged:
            passed = {key for key, _ in route.path}
            waiting += (one for one in _upstream(route, stop, inquiry) if one.dataset_id not in passed)
    return stops


def _upstream(route: Route, stop: Stop, inquiry: Inquiry) -> Iterator[Route]:
    catalog, table = inquiry.history.catalog, route.dataset_id
    for lineage, window in stop.state.branches[-1:]:
        needs = of_inputs(lineage, route.needs)
        # SQL that is compiled from an input's columns may have stopped naming a column that has gone.
        for key, own in (
            of_inputs(stop.state.log.lineage(good), route.needs).items() if (good := stop.good_write) else ()
        ):
            needs[key] = merged(needs.get(key, {}), own)
        setting, ids = inquiry.setting(lineage.inputs, table)
        sql = catalog.sql.get(lineage.recipe.sql_id or 0, "")
        ties = ties_of(sql, setting) if route.selection and sql and needs and table in inquiry.tables else Ties()
        below = Route(table, window, {}, None, route.path, route.sought)
        for selection in _selections(route, ties, inquiry):
            yield from into_inputs(selection, route.needs, needs, ties, ids, below, inquiry)


def _selections(route: Route, ties: Ties, inquiry: Inquiry) -> list[Selection | None]:
    """Keys lead to the rows that a table should have had, too. Its own rows give more exact keys, where it has them."""
    selection, table = route.selection, route.dataset_id
    if not (selection and ties.reads):
        return [None]
    if is_carried_whole(selection, ties):
        return [selection]
    with suppress(NoAnswerError):
        lacks = selection.referrer and LOST in route.needs and gap_of(selection, table, inquiry).stands_out
        return [looked_up(selection, table, ties, inquiry), *([selection] if lacks else [])]
    return [None]


def into_inputs(
    selection: Selection | None,
    own_needs: Needs,
    needs: dict[int, Needs],
    ties: Ties,
    ids: list[int],
    below: Route,
    inquiry: Inquiry,
) -> Iterator[Route]:
    """Carries a selection of a query's rows to each input that is needed. `below` has the window and the path."""
    windows = [ties.partitions[one] for one, part in own_needs.items() if one in ties.partitions and part is Part.VALUE]
    selected = {}
    with suppress(NoAnswerError):
        own = carried(selection, ties, frozenset.intersection(*windows) if windows else None) if selection else {}
        selected = spread(own, ties, ids, inquiry)
    tables = [ids[read.table] for read in ties.reads]
    by_read = {read: needs[table] for read, table in enumerate(tables) if table in needs}
    for read in by_read.keys() & selected.keys():
        for other, columns in selected[read].joined_by:  # A wrong key picks the wrong row to join.
            by_read[other] = merged(by_read.get(other, {}), dict.fromkeys(columns, Part.KEY))
    for read, own_need in sorted(by_read.items()):
        found = selected[read].selection if read in selected else None
        sought = () if ties.reads[read].optional else below.sought  # An optional read takes no row away.
        if found and found.referrer and not (selection and selection.referrer and found.keys == selection.keys):
            sought = (*sought, (tables[read], found))
        yield below._replace(dataset_id=tables[read], needs=own_need, selection=found, sought=sought[-3:])
    for table in sorted(needs.keys() - set(tables)):
        yield below._replace(dataset_id=table, needs=needs[table])
