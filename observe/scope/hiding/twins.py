"""Keeps a rule that hid one table from hiding another that a person or a producer has merged with it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

from lineage.core.names import is_location
from lineage.core.pairs import grouped
from lineage.store.bulk import select_ids, select_links
from lineage.store.models import Alias, Name, Symlink
from lineage.store.models.graph import LISTED, UNSEEN
from observe.scope.hiding.models import HidingRule
from observe.scope.naming import Naming


def aliases_within(naming: Naming) -> defaultdict[int, list[Alias]]:
    """Lists the aliases that join the names of each of these datasets."""
    ids = [key for _, key in select_links(Alias, "id", "name_id", naming.owner_of)]
    aliases = Alias.objects.in_bulk(ids).values()
    return grouped((naming.owner_of[one.name_id], one) for one in aliases if one.other_id in naming.owner_of)


def with_visible_twin(
    rules: Mapping[int, list[HidingRule]], naming: Naming, matches: Callable[[HidingRule, Name], bool]
) -> set[int]:
    """Finds the merged datasets that have a name in use which none of their rules reaches.

    A rule reaches from the names that it matches across the aliases that are older than it. It also reaches across a
    producer's link, unless that leads to a table in its own right.
    """
    owned = grouped((key, name_id) for name_id, key in naming.owner_of.items() if key in rules)
    if not (name_ids := [name_id for own in owned.values() if len(own) > 1 for name_id in own]):
        return set()
    by_id, aliases, found = Name.objects.in_bulk(name_ids), aliases_within(naming), set()
    links = select_links(Symlink, "other_id", "name_id", name_ids)
    tables = {one.id for one in own_tables(by_id.values())}
    steps = grouped(step for link in links for step in (link, link[::-1]) if step[1] not in tables)
    for key, names in grouped((name.dataset_id, name) for name in by_id.values()).items():
        linked = [(name.id, other) for name in names for other in steps[name.id]]
        visible = {name.id for name in names if name.source != UNSEEN}
        for rule in rules.get(key, ()):
            older = [(one.name_id, one.other_id) for one in aliases[key] if one.created_at < rule.created_at]
            start = {name.id for name in names if matches(rule, name)}
            visible -= _reached(start, linked + older + [pair[::-1] for pair in older])
        if visible:
            found.add(key)
    return found


def own_tables(names: Collection[Name]) -> list[Name]:
    """Keeps the names under which events list a table. A path, or a name from before a rename, is only a label."""
    former = select_ids(Symlink, "other_id", "other_id", [name.id for name in names], "nickname")
    return [one for one in names if one.source == LISTED and not is_location(one.namespace) and one.id not in former]


def _reached(start: set[int], steps: list[tuple[int, int]]) -> set[int]:
    further = start.union(end for begin, end in steps if begin in start)
    return start if further == start else _reached(further, steps)
