"""Works on select lists while a script is analysed. What depends on a schema is recorded as a step, for `binding`."""

from collections.abc import Sequence

from msgspec.structs import replace

from lineage.sql.binding import Binder
from lineage.sql.flow import MANY, UNKNOWN, UNNAMED, Flow, Input, Item, Items, Step, StepKind, Template, Value

Place = tuple[Items, bool]  # These are columns to look in, and whether they count only if known to have the name.


class Steps:
    def __init__(self) -> None:
        self._keys: dict[Step, str] = {}
        self._guesses: dict[str, Flow] = {}
        self.guess = Binder()  # It takes each step with no schemas, which is enough for the shapes of values.

    def items(self, kind: StepKind, parts: Sequence[Items], names: Sequence[str] = ()) -> Items:
        step = Step(kind, tuple(parts), tuple(names))
        if kind == "fill" or any(item.name == MANY for part in parts for item in part):
            return (Item(MANY, star=self._record(step)),)
        return self.guess.result(step, parts)

    def stacked(self, parts: Sequence[Items], by_name: bool = False) -> Items:
        parts = list(dict.fromkeys(filter(None, parts)))
        return self.items("by_name" if by_name else "by_position", parts) if len(parts) > 1 else (*parts, ())[0]

    def renamed(self, items: Items, names: Sequence[str]) -> Items:
        return self.items("rename", [items], [name.lower() for name in names]) if names else items

    def row(self, items: Items) -> Value:
        """Gives the struct that has these columns as its fields."""
        whole = self.column(Flow(self.items("row", [items])), "row") or UNKNOWN
        return replace(whole, fields=items)

    def at(self, items: Items, position: int) -> Value:
        """Finds a column by its position, counted from one."""
        if not any(item.name == MANY for item in items[:position]):
            return (items[position - 1].value if 0 < position <= len(items) else None) or UNKNOWN
        names = [f"{UNNAMED}{place}" for place in range(position)]
        return self.column(Flow(self.renamed(items, names)), names[-1]) or UNKNOWN

    def column(self, flow: Flow, name: str) -> Value | None:
        return flow.named.get(name) or (self.lookup(name, [(flow.gaps, False)]) if flow.gaps else None)

    def lookup(self, name: str, places: Sequence[Place]) -> Value:
        """Finds a name in the first of these places that has it."""
        places = [place for place in places if place[0]]
        items = {item for items, _ in places for item in items} if len(places) > 1 else places[0][0] if places else ()
        if len(items) == 1 and (only := next(iter(items))).star not in self._guesses and name not in only.without:
            return only.column(name) if only.name == MANY else only.value or UNKNOWN
        if not items:
            return replace(UNKNOWN, shape=name)
        parts, if_known = zip(*places, strict=True)
        key = self._record(Step("lookup", parts, (name,), if_known))
        return replace(self._guesses[key].named[name], inputs=(Input(key, name),))

    def finished(self, flow: Flow) -> Flow:
        """Gives the flow as it is stored, with the steps that it needs."""
        items, wanted, steps = _plain(flow.items), _tables(flow.items) | {key.table for key in flow.keys}, []
        for step, key in reversed(self._keys.items()):
            if key in wanted:
                steps.append((key, replace(step, parts=tuple(map(_plain, step.parts)))))
                wanted.update(*map(_tables, step.parts))
        if steps:
            template = Template(items, flow.keys, tuple(reversed(steps)))
            items = _plain(self.guess.items(items))
            flow = replace(flow, keys=self.guess.inputs(flow.keys), template=template)
        inputs = [*flow.keys, *(one for item in items if item.value for one in item.value.inputs)]
        has_names = not any(item.name.startswith((MANY, UNNAMED)) for item in items)
        is_settled = has_names and all(one.column for one in inputs) and all(step.kind == "fill" for _, step in steps)
        return replace(flow, items=items, is_settled=is_settled)

    def _record(self, step: Step) -> str:
        key = self._keys.setdefault(step, f"{UNNAMED}{len(self._keys)}")
        if key not in self._guesses:
            self._guesses[key] = self.guess.take(key, step)
        return key


def _plain(items: Items) -> Items:
    return tuple(
        replace(one, value=replace(one.value, fields=())) if one.value and one.value.fields else one for one in items
    )


def _tables(items: Items) -> set[str]:
    return {item.star for item in items} | {one.table for item in items if item.value for one in item.value.inputs}
