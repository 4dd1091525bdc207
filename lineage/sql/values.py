"""Combines values and select lists in the ways that need no schema."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

from msgspec.structs import replace

from lineage.sql.flow import MANY, Input, Item, Items, Use, Value

# When one use is nested in another, the use of the higher rank wins.
RANKS: dict[Use, int] = {
    "copied": 0, "computed": 1, "guarded": 2, "summed": 3, "condition": 4, "group": 5, "filter": 6, "join": 7,
}  # fmt: skip


def shape_of(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def used_as(inputs: Iterable[Input], use: Use) -> list[Input]:
    rank = RANKS[use]
    return [found if RANKS[found.use] >= rank else replace(found, use=use) for found in inputs]


def with_inputs(value: Value, inputs: Iterable[Input]) -> Value:
    return replace(value, inputs=tuple(dict.fromkeys([*value.inputs, *inputs])))


def computed(value: Value) -> Value:
    return replace(value, inputs=tuple(used_as(value.inputs, "computed")))


def guessed(value: Value) -> Value:
    return replace(value, inputs=tuple(replace(one, certain=False) for one in value.inputs))


def either(candidates: Iterable[Value | None]) -> Value:
    """Gives the value that is any one of these, as in a column of a UNION."""
    values = [value for value in candidates if value]
    inputs = tuple(dict.fromkeys([one for value in values for one in value.inputs]))
    if len(shapes := {value.shape for value in values}) == 1:
        return values[0] if len(values) == 1 else replace(values[0], inputs=inputs, fields=())
    return Value(
        shape_of(*sorted(shapes)),
        inputs,
        any(value.over_rows for value in values),
        tuple(sorted({source for value in values for source in value.nulls})),
        shape_of(*sorted({value.rough_shape for value in values})),
    )


def without(items: Iterable[Item], names: Sequence[str]) -> Items:
    """Leaves out the columns that have these names."""
    left_out = set(names)
    return tuple(
        replace(item, without=(*item.without, *names)) if item.name == MANY else item
        for item in items
        if item.name not in left_out
    )
