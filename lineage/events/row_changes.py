"""How the rows of a small table changed between two measurements. It holds counts and names, and no value."""

from datetime import datetime

from msgspec import Struct


class RowChanges(Struct, frozen=True, omit_defaults=True):
    """Rows are matched by their key. A row whose key changed counts as one removed and one added."""

    since: datetime  # The table was last seen unchanged at this time.
    key: tuple[str, ...] = ()  # These columns tell the rows apart. With none, only a whole row does.
    added: int = 0
    repeated: int = 0  # This many of the added rows have the key of another row.
    removed: int = 0
    changed: int = 0
    columns: dict[str, int] = {}  # Each of these columns changed in this many rows.
    replaced: tuple[str, ...] = ()  # As many rows were added as removed, and they differ in these columns of the key.
    # These are checksums of the keys of the first rows that were touched, by "added", "removed" or "changed".
    # `observe.warehouses.lookups.key_checksum` finds the rows again.
    rows: dict[str, list[int]] = {}
    cells: dict[str, list[int]] = {}  # These are the rows of each column that changed in only some of the changed rows.

    def changed_in(self, column: str) -> list[int]:
        return self.cells.get(column, self.rows.get("changed", [])) if column in self.columns else []
