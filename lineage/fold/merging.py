"""Keeps one dataset for each set of names that symlinks and aliases connect."""

from collections import defaultdict
from collections.abc import Collection

from django.db import transaction

from lineage.core.ids import make_id
from lineage.store.bulk import lock, select_links
from lineage.store.models import Alias, Edge, Name, Observation, Output, Symlink
from lineage.store.refresh_queue import request_whole_refresh
from lineage.store.rows import datasets_of

LOCK = make_id("lock", "merging")


def misplaced(name_ids: Collection[int]) -> bool:
    return bool(_moves(name_ids))


@transaction.atomic
def regroup(name_ids: Collection[int]) -> None:
    """Moves each of these names, and those connected to them, to its right dataset.

    The caller must hold no refresh request. Rows keep the name that they were sent under, so a merge is undone by
    moving them back.
    """
    lock([LOCK])
    moves = _moves(name_ids)
    changed = {key for _, old, new in moves for key in (old, new)}
    request_whole_refresh(changed)
    for name, old, new in moves:
        Name.objects.filter(id=name).update(dataset=new)
        move_rows(name, old, new)


def move_rows(name: int, old: int, new: int) -> None:
    # Observations have two partial indexes, and each of these filters matches one.
    observations = (Observation.objects.filter(schema_id__isnull=False), Observation.objects.filter(measured=True))
    for rows in (Edge.objects.all(), Output.objects.all(), *observations):
        rows.filter(dataset=old, name_id=name).update(dataset=new)


def _moves(name_ids: Collection[int]) -> list[tuple[int, int, int]]:
    neighbours: dict[int, set[int]] = defaultdict(set)
    seen: set[int] = set()
    frontier = set(name_ids)
    while frontier:
        seen |= frontier
        for model in (Symlink, Alias):
            for column, wanted in (("name_id", "other_id"), ("other_id", "name_id")):
                for one, other in select_links(model, wanted, column, frontier):
                    neighbours[one].add(other)
                    neighbours[other].add(one)
        frontier = neighbours.keys() - seen

    names = datasets_of(seen)
    leader: dict[int, int] = {}
    for key in sorted(names):
        group = [] if key in leader else [key]
        while group:
            leader[member := group.pop()] = key
            group += neighbours[member] - leader.keys()
    return [(key, dataset, leader[key]) for key, dataset in sorted(names.items()) if dataset != leader[key]]
