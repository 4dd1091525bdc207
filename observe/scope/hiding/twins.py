"""Keeps a rule that hid one table from hiding another that a person later merged with it."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from lineage.core.pairs import grouped
from lineage.store.bulk import select_links
from lineage.store.models import Alias, Name, Symlink
from lineage.store.models.graph import UNSEEN
from observe.scope.hiding.models import HidingRule
from observe.scope.naming import Naming


def aliases_within(naming: Naming) -> defaultdict[int, list[Alias]]:
    """Lists the aliases that join the names of each of these datasets."""
    ids = [key for _, key in select_links(Alias, "id", "name_id", naming.owner_of)]
    aliases = Alias.objects.in_bulk(ids).values()
    return grouped((naming.owner_of[one.name_id], one) for one in aliases if one.other_id in naming.owner_of)


def with_visible_twin(
    merged: Mapping[int, list[Alias]],
    rules: Mapping[int, list[HidingRule]],
    matches: Callable[[HidingRule, Name], bool],
) -> set[int]:
    """Finds the merged datasets that have a name in use which none of their rules reaches.

    A rule reaches from the names that it matches across producers' links, and across aliases that are older than it.
    """
    name_ids = [key for _, key in select_links(Name, "id", "dataset_id", merged)]
    names = grouped((name.dataset_id, name) for name in Name.objects.in_bulk(name_ids).values())
    symlinks, found = grouped(select_links(Symlink, "other_id", "name_id", name_ids)), set()
    for key, aliases in merged.items():
        linked = [{name.id, other} for name in names[key] for other in symlinks[name.id]]
        visible = {name.id for name in names[key] if name.source != UNSEEN}
        for rule in rules[key]:
            older = [{one.name_id, one.other_id} for one in aliases if one.created_at < rule.created_at]
            visible -= _reached({name.id for name in names[key] if matches(rule, name)}, linked + older)
        if visible:
            found.add(key)
    return found


def _reached(start: set[int], links: list[set[int]]) -> set[int]:
    further = start.union(*(link for link in links if link & start))
    return start if further == start else _reached(further, links)
