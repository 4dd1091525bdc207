"""Reads what each recipient has heard of incidents, including what they heard before two incidents were merged."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from observe.alerts.audience import Audience, Recipients
from observe.alerts.models import Destination, RecipientState
from observe.incidents.models import Incident


@dataclass
class Heard:
    """What is known of one incident's recipients."""

    states: dict[Destination, RecipientState] = field(default_factory=dict)
    # These are the open states of the incidents that were merged into this one. They keep their own rows, since a merge
    # can be undone, and they are closed when this incident ends.
    merged: list[RecipientState] = field(default_factory=list)

    def continue_thread(self, earlier: RecipientState, incident_id: int, to: Destination, keys: Iterable[str]) -> None:
        """Carries a thread, with these subscriptions, to another incident or address that has no open thread."""
        if (own := self.states.get(to)) and own.open:
            own.subscriptions = sorted({*own.subscriptions, *keys})
        else:
            values = {name: getattr(earlier, name) for name in RecipientState.VALUES} | {"subscriptions": sorted(keys)}
            self.states[to] = RecipientState(incident_id=incident_id, destination=to, **values)

    def follow(self, incident_id: int, holders: Callable[[list[str]], Recipients]) -> None:
        """Carries each open thread to the addresses that hold its subscriptions now."""
        for state in [state for state in self.states.values() if state.open]:
            for destination, keys in holders(state.subscriptions).items():
                if destination != state.destination:
                    self.continue_thread(state, incident_id, destination, keys)


def heard_of(incident_ids: Collection[int], audience: Audience) -> dict[int, Heard]:
    absorbed_by, found = _absorbed_by(incident_ids), defaultdict[int, Heard](Heard)
    rows = RecipientState.objects.select_related("destination").order_by("id")
    for state in rows.filter(incident_id__in=incident_ids):
        found[state.incident_id].states[state.destination] = state
    for state in rows.filter(incident_id__in=absorbed_by, open=True):
        id = absorbed_by[state.incident_id]
        found[id].merged.append(state)
        found[id].continue_thread(state, id, state.destination, state.subscriptions)
    # A watcher who has changed their address hears the rest at the new one.
    for id, heard in found.items():
        heard.follow(id, audience.watchers)
    return found


def announced(incident_ids: Collection[int], audience: Audience) -> set[int]:
    """Keeps the incidents that go on and that somebody has been told of. Only those can be taken to further people.

    An ending has a notice of its own, which waits for the alert delay, and an imported incident alerts nobody.
    """
    if not incident_ids:
        return set()
    going_on = Incident.objects.filter(id__in=incident_ids).exclude(state=Incident.State.RESOLVED)
    heard = heard_of(list(going_on.values_list("id", flat=True)), audience)
    return {id for id, own in heard.items() if any(state.open for state in own.states.values())}


def _absorbed_by(incident_ids: Collection[int]) -> dict[int, int]:
    """Maps each incident that was merged, directly or not, to the one among these ids that absorbed it."""
    found: dict[int, int] = {}
    level = {id: id for id in incident_ids}
    while level:
        merged = Incident.objects.filter(state=Incident.State.MERGED, merged_into__in=level)
        level = {id: level[into] for id, into in merged.values_list("id", "merged_into") if into and id not in found}
        found |= level
    return found
