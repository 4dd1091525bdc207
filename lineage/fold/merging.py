"""Keeps one dataset for each set of names that symlinks, renames and aliases connect."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.db.models import F

from lineage.core.ids import make_id
from lineage.core.pairs import grouped
from lineage.store.bulk import advisory_lock, row_of, select, select_ids, select_links
from lineage.store.models import Alias, Edge, Name, Observation, Output, Separation, Symlink
from lineage.store.models.graph import edge_stamp
from lineage.store.models.history import OBSERVED
from lineage.store.refresh_queue import request_whole_refresh
from lineage.store.rows import datasets_of

LOCK = make_id("lock", "merging")


@row_of(Symlink)
class LinkRow(NamedTuple):
    name_id: int
    other_id: int
    last_seen: datetime
    renamed_at: datetime | None


@row_of(Name)
class FirstSeenRow(NamedTuple):
    id: int
    first_seen: datetime


@row_of(Edge)
class WriteStampRow(NamedTuple):
    name_id: int
    stamp: int


def pair_id(one: int, other: int) -> int:
    return make_id("alias", *sorted((one, other)))


def hold_merges() -> None:
    """Blocks merges until the transaction ends, so that no row is stored under a dataset that its name has left."""
    advisory_lock(LOCK, shared=True)


def hold_folds() -> None:
    """Waits for the folds in flight, and keeps new ones out. Call it before taking any lock that a fold could want."""
    advisory_lock(LOCK, shared=False)


def misplaced(name_ids: Collection[int]) -> bool:
    return bool(_moves(name_ids))


@transaction.atomic
def regroup(name_ids: Collection[int], live_at: datetime | None = None) -> bool:
    """Moves each of these names, and those connected to them, to its right dataset. Returns whether any moved.

    The caller must hold no refresh request. Rows keep the name that they were sent under, so a merge is undone by
    moving them back. With `live_at`, whatever the move opens or ends is news, and may be alerted on.
    """
    hold_folds()
    moves = _moves(name_ids)
    changed = {key for _, old, new in moves for key in (old, new)}
    request_whole_refresh(changed, live_at)
    for name, old, new in moves:
        Name.objects.filter(id=name).update(dataset=new)
        _move_rows(name, old, new)
    # Each rename counts as a delivery again, until the refresh finds that its two names are still one dataset.
    Output.objects.filter(dataset__in=changed, renamed=True).update(delivered=F("written"))
    return bool(moves)


def _move_rows(name: int, old: int, new: int) -> None:
    for rows in (Edge.objects.all(), Output.objects.all(), *map(Observation.objects.filter, OBSERVED)):
        rows.filter(dataset=old, name_id=name).update(dataset=new)


def _holding(links: set[LinkRow]) -> list[tuple[int, int]]:
    """Keeps the links that still join two names: those that no person has undone, and that are not swaps."""
    separated = select_ids(Separation, "id", "id", {pair_id(link.name_id, link.other_id) for link in links})
    renames = [link for link in links if link.renamed_at]
    first_seen = dict(select(FirstSeenRow, "id", [link.name_id for link in renames]))
    old_datasets = set(datasets_of([link.other_id for link in renames]).values())
    stamps = grouped(select(WriteStampRow, "dataset_id", old_datasets, "writes"))

    def is_swap(link: LinkRow) -> bool:
        """Tells whether a rename involves two tables: its new name was in use before, or its old name is again."""
        is_reused = any(stamp >= edge_stamp(True, link.last_seen) for stamp in stamps[link.other_id])
        return link.renamed_at is not None and (first_seen[link.name_id] < link.renamed_at or is_reused)

    return [link[:2] for link in links if pair_id(*link[:2]) not in separated and not is_swap(link)]


def _moves(name_ids: Collection[int]) -> list[tuple[int, int, int]]:
    neighbours: dict[int, set[int]] = defaultdict(set)
    seen: set[int] = set()
    twins: set[int] = set()
    frontier = set(name_ids)
    while frontier:
        seen |= frontier
        links = {link for column in ("name_id", "other_id") for link in select(LinkRow, column, frontier)}
        aliases = select_links(Alias, "other_id", "name_id", frontier)
        twins |= {twin for _, twin in aliases}
        aliases += select_links(Alias, "name_id", "other_id", frontier)
        for one, other in [*aliases, *_holding(links)]:
            neighbours[one].add(other)
            neighbours[other].add(one)
        # Links that no longer hold are followed too, because their names may need to be separated.
        frontier = {*neighbours, *(key for link in links for key in (link.name_id, link.other_id))} - seen

    names = datasets_of(seen)
    leader: dict[int, int] = {}
    # A dataset keeps its id when it gains an alias, so that its URLs still work if the alias is undone.
    for key in sorted(names, key=lambda key: (key in twins, key)):
        group = [] if key in leader else [key]
        while group:
            leader[member := group.pop()] = key
            group += neighbours[member] - leader.keys()
    return [(key, dataset, leader[key]) for key, dataset in sorted(names.items()) if dataset != leader[key]]
