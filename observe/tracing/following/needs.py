"""Works out what the failing rows depend on in each table: some of its columns, and perhaps how many rows it has."""

from collections import defaultdict
from collections.abc import Mapping
from enum import IntEnum

from lineage.graph.write_lineage import WriteLineage

# These stand beside the names of columns, and say that lost rows or extra rows would matter.
LOST, EXTRA = "(lost rows)", "(extra rows)"


class Part(IntEnum):
    VALUE = 0  # The column feeds a value that the check looks at.
    KEY = 1  # The column only decides which rows are joined, kept or grouped.


Needs = dict[str, Part]


def columns_of(needs: Needs) -> list[str]:
    """Lists the columns, with those that feed a value first."""
    return sorted(needs.keys() - {LOST, EXTRA}, key=lambda column: (needs[column], column))


def merged(one: Needs, other: Mapping[str, Part]) -> Needs:
    return one | {key: min(part, one.get(key, part)) for key, part in other.items()}


def of_inputs(lineage: WriteLineage, needs: Needs) -> dict[int, Needs]:
    """Maps what is needed of a table to what is then needed of each of its inputs."""
    found: dict[int, Needs] = defaultdict(dict)

    def need(dataset_id: int, key: str, part: Part) -> None:
        found[dataset_id] = merged(found[dataset_id], {key: part})

    rows = needs.keys() & {LOST, EXTRA}
    for column in columns_of(needs):
        feeds, value = lineage.feeds(column), lineage.value(column)
        rows |= {LOST, EXTRA} if feeds is None or (value and value.over_rows) else set()
        for key, table in lineage.inputs.items() if feeds is None else ():
            for name in [column] if column in table.columns else table.columns:
                need(key, name, needs[column] if name == column else Part.KEY)
        for feed in feeds or ():
            need(feed.dataset_id, feed.column, needs[column])
            if lineage.roles[feed.dataset_id] in ("outer", "consulted"):
                need(feed.dataset_id, LOST, Part.KEY)
    for key, role in lineage.roles.items():
        for change in rows - ({LOST} if role == "outer" else set()):
            need(key, change, Part.KEY)
    for feed in lineage.keys if rows else ():
        need(feed.dataset_id, feed.column, Part.KEY)
    return found
