"""Applies the tables' schemas to a flow.

SQL is analysed once, from its text alone. What the text leaves open, such as which table has an unqualified column, or
which columns meet in a UNION of stars, is kept as steps. This module takes those steps for the schemas of the moment.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from lineage.sql.flow import MANY, UNKNOWN, Flow, Input, Item, Items, Step, Value
from lineage.sql.values import either, guessed, shape_of, used_as, with_inputs, without

MOST_WORK = 1_000_000  # Schemas multiply the size of an analysis. Past this many columns and inputs, nothing is known.
NOTHING_KNOWN = (Item(MANY, UNKNOWN),)


class Columns(NamedTuple):
    names: Collection[str] = ()  # These are in order, and without the fields of structs.
    whole: bool = False  # Otherwise the table may have other columns too.


class TooWideError(ValueError):
    pass


class Binder:
    def __init__(self, columns_of: Callable[[str], Columns] = lambda table: Columns()) -> None:
        self._columns_of = columns_of
        self._results: dict[str, Flow] = {}
        self._work = 0

    def bind(self, flow: Flow) -> Flow:
        if not (template := flow.template):
            return flow
        try:
            for key, step in template.steps:
                self.take(key, step)
            return replace(flow, items=self.items(template.items), keys=self.inputs(template.keys), template=None)
        except TooWideError:
            return replace(flow, items=NOTHING_KNOWN, keys=UNKNOWN.inputs, template=None)

    def take(self, key: str, step: Step) -> Flow:
        result = self._results[key] = Flow(self.result(step, [self.items(part) for part in step.parts]))
        return result

    def result(self, step: Step, parts: Sequence[Items]) -> Items:
        match step.kind:
            case "lookup":
                return (Item(step.names[0], self._lookup(step.names[0], parts, step.if_known)),)
            case "row":
                return (Item("row", self._row(parts[0])),)
            case "by_position":
                return self._by_position(parts)
            case "by_name":
                return self._by_name(parts)
            case "shared":
                return self._shared(*parts)
            case "rename":
                return self._rename(parts[0], step.names)
            case "fill":
                return self._fill(parts[0], *step.names)
            case "replace":
                return self._replace(parts[0], dict(zip(step.names, parts[1], strict=True)))
            case "choose":
                return self._choose(parts[0], _as_value(parts[1][0]).inputs)

    def items(self, items: Items) -> Items:
        """Puts the result of each step in the place of the step."""
        if not self._results:
            return items
        found: list[Item] = []
        for item in items:
            if item.star in self._results:
                columns = self._results[item.star].items
                found += without(columns, item.without) if item.without else columns
            elif item.value and any(one.table in self._results for one in item.value.inputs):
                found.append(replace(item, value=replace(item.value, inputs=self.inputs(item.value.inputs))))
            else:
                found.append(item)
        self._spend(len(found) + sum(len(item.value.inputs) if item.value else len(item.without) for item in found))
        return tuple(found)

    def inputs(self, inputs: Iterable[Input]) -> tuple[Input, ...]:
        found: dict[Input, None] = {}
        for one in inputs:
            if one.table in self._results:
                sources = (self.find(self._results[one.table], one.column) or UNKNOWN).inputs
                self._spend(len(sources))
                found.update(dict.fromkeys(used_as(sources, one.use)))
            else:
                found[one] = None
        return tuple(found)

    def find(self, flow: Flow, name: str) -> Value | None:
        """Finds a column's value. A name that no schema lists is sought in every star, as a lost column."""
        gaps = [gap for gap in flow.gaps if name not in gap.without]
        return flow.named.get(name) or self._in_gaps(gaps, name, False) or _one_of(gaps, name)

    def expanded(self, items: Items) -> Items:
        """Lists the columns of each star whose table has a whole schema. The other gaps stay."""
        found: list[Item] = []
        for item in items:
            if item.star and self._is_listed(item):
                left_out = set(item.without)
                names = self._columns_of(item.star).names
                self._spend(len(names))
                found += [Item(name, item.column(name)) for name in names if name not in left_out]
            else:
                found.append(item)
        return tuple(found)

    def _is_listed(self, item: Item) -> bool:
        return bool(item.star) and self._columns_of(item.star).whole

    def _spent_stars(self, parts: Sequence[Items]) -> Items:
        """Gives the stars that were expanded, with no columns left, so that `find` still leads to a lost column."""
        tables = dict.fromkeys(item.star for part in parts for item in part if self._is_listed(item))
        return tuple(Item(MANY, star=table, without=tuple(self._columns_of(table).names)) for table in tables)

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > MOST_WORK:
            raise TooWideError

    def _in_gaps(self, gaps: Sequence[Item], name: str, if_known: bool) -> Value | None:
        for gap in gaps:
            if gap.star and name in self._columns_of(gap.star).names:
                return gap.column(name)
        return None if if_known else _one_of([gap for gap in gaps if not self._is_listed(gap)], name)

    def _lookup(self, name: str, parts: Sequence[Items], if_known: Sequence[bool]) -> Value:
        """Takes a name from the first part that has it."""
        for part, is_strict in zip(parts, if_known, strict=True):
            named = next((item.value for item in part if item.name == name), None)
            gaps = [item for item in part if item.name == MANY and name not in item.without]
            if value := named or self._in_gaps(gaps, name, is_strict):
                return value
        return self.find(Flow(parts[0]), name) or replace(UNKNOWN, shape=name)

    def _row(self, items: Items) -> Value:
        """Gives one value that every column feeds."""
        values = (item.column("") if item.name == MANY else item.value for item in self.expanded(items))
        return either([Value("row"), *values])

    def _by_position(self, parts: Sequence[Items]) -> Items:
        """Stacks select lists, as UNION does. The first list names the columns."""
        lists = [self.expanded(part) for part in parts]
        if any(map(_has_gap, lists)) and len({tuple(item.name == MANY for item in part) for part in parts}) == 1:
            # Without the schemas, stars in the same places are taken to have the same columns.
            return tuple(item for slot in zip(*parts, strict=True) for item in self._alike(slot))
        placed = [tuple(takewhile(lambda item: item.name != MANY, one)) for one in lists]
        found = []
        for place, item in enumerate(lists[0]):
            values = [_as_value(item)]
            for items, known, part in zip(lists[1:], placed[1:], parts[1:], strict=True):
                if place < min(len(known), len(placed[0])):
                    values.append(_as_value(known[place]))
                elif len(known) < len(items) or place >= len(placed[0]):
                    values.append(self._unplaced(part, item.name))
            found.append(Item(item.name, either(values), without=item.without))
        return (*found, *self._spent_stars(parts))

    def _alike(self, slot: Items) -> Items:
        if slot[0].name != MANY:
            return (Item(slot[0].name, either(item.value for item in slot)),)
        gap = Item(MANY, either(map(_as_value, slot)), without=slot[0].without)
        return tuple(
            gap if one.name == MANY else Item(one.name, gap.column(one.name)) for one in self.expanded(slot[:1])
        )

    def _unplaced(self, items: Items, name: str) -> Value:
        """A column whose position cannot be told is unknown. A column of the same name is the best guess."""
        self._spend(len(items))
        guess = self.find(Flow(items), name) if name != MANY else None
        shapes = sorted(item.value.shape for item in items if item.value)
        return Value(shape_of(name, shapes), (guessed(guess).inputs if guess else ()) + UNKNOWN.inputs)

    def _by_name(self, parts: Sequence[Items]) -> Items:
        """Stacks select lists by their columns' names. A list may lack any of the columns."""
        flows = [Flow(self.expanded(part)) for part in parts]
        values: dict[str, list[Value | None]] = {}
        for item in (item for flow in flows for item in flow.items if item.name != MANY):
            values.setdefault(item.name, []).append(item.value)
        for flow in (flow for flow in flows if flow.gaps):
            self._spend(len(values) * len(flow.gaps))
            for name in values.keys() - flow.named.keys():
                gaps = [gap for gap in flow.gaps if name not in gap.without]
                maybe = _one_of(gaps, name)
                values[name].append(self._in_gaps(gaps, name, True) or (maybe and guessed(maybe)))
        gaps = list(dict.fromkeys(gap for flow in flows for gap in flow.gaps))
        return (*(Item(name, either(own)) for name, own in values.items()), *gaps, *self._spent_stars(parts))

    def _shared(self, left: Items, right: Items) -> Items:
        """Lists the columns on which a NATURAL JOIN matches."""
        first, second = Flow(self.expanded(left)), Flow(self.expanded(right))
        names = [item.name for item in first.items if item.name in second.named]
        found = tuple(Item(name, either([first.named[name], second.named[name]])) for name in names)
        return found + (NOTHING_KNOWN if first.gaps or second.gaps else ())

    def _rename(self, items: Items, names: Sequence[str]) -> Items:
        """Gives these names to the first columns."""
        columns = self.expanded(items)
        known = list(takewhile(lambda item: item.name != MANY, columns[: len(names)]))
        rest = columns[len(known) :]
        unplaced = [Item(name, self._unplaced(rest, name)) for name in names[len(known) :]] if rest else []
        return (*map(Item, names, (item.value for item in known)), *unplaced, *(() if unplaced else rest))

    def _fill(self, items: Items, table: str, *skipped: str) -> Items:
        """Names the columns of an INSERT that has no column list, in the order of the table that it fills."""
        target, columns = self._columns_of(table), self.expanded(items)
        names = [name for name in target.names if name not in skipped]
        if not target.whole or len(columns) > len(names) or [item.name for item in items] == names:
            return items
        if len(columns) < len(names) and {item.name for item in columns} <= {*names, MANY}:
            return items  # The schema is older or newer than the SQL, so names are a better guide than positions.
        head = list(takewhile(lambda item: item.name != MANY, columns))
        tail = list(takewhile(lambda item: item.name != MANY, reversed(columns[len(head) :])))
        return (
            *map(Item, names, (item.value for item in head)),
            *columns[len(head) : len(columns) - len(tail)],
            *reversed(list(map(Item, reversed(names), (item.value for item in tail)))),
        )

    def _replace(self, items: Items, replacements: dict[str, Item]) -> Items:
        """Puts other items in the places of the named columns, as the REPLACE and RENAME of a star do."""
        columns = self.expanded(items)
        present = {item.name for item in columns}
        kept = (
            without([one], [*replacements])[0] if one.name == MANY else replacements.get(one.name, one)
            for one in columns
        )
        return (
            *kept,
            *(item for name, item in replacements.items() if name not in present),
            *self._spent_stars([items]),
        )

    def _choose(self, items: Items, conditions: tuple[Input, ...]) -> Items:
        """Adds the same inputs to every column."""
        columns = self.expanded(items)
        self._spend(len(columns) * len(conditions))
        return tuple(Item(one.name, with_inputs(_as_value(one), conditions), without=one.without) for one in columns)


def _has_gap(items: Items) -> bool:
    return any(item.name == MANY for item in items)


def _as_value(item: Item) -> Value:
    return item.value or Value("", (Input(item.star, MANY),))


def _one_of(gaps: Sequence[Item], name: str) -> Value | None:
    values = list(dict.fromkeys(gap.column(name) for gap in gaps))
    return guessed(either(values)) if len(values) > 1 else next(iter(values), None)
