"""Field options that the derived tables share."""

from typing import TypedDict


class Loose(TypedDict):
    db_constraint: bool
    db_index: bool


# Events arrive in any order, so a row may name another that is not there yet. Indexes are declared by hand.
LOOSE: Loose = {"db_constraint": False, "db_index": False}
