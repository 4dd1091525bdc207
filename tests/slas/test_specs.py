import pytest

from observe.common.inputs import InputError
from observe.slas.changes import save_sla
from observe.slas.specs import OPTIONS, read_sla, write_sla
from tests.support.events import START
from tests.support.world import hour, table

BASE = {"name": "orders-sla", "dataset": table("orders")}
# Each option has a value other than its default, and whether changing to it gives the SLA new terms.
CHANGES = {
    "timezone": ("Asia/Tokyo", True),
    "window": ("2h", True),
    "require_checks": (False, True),
    "warn_early": (False, False),
    "paused": (True, True),
    "owner": ("sales", False),
    "description": ("The books", False),
}


@pytest.mark.parametrize("key", [option.key for option in OPTIONS])
def test_each_option_is_saved_and_only_new_terms_restart_the_sla(world, key):
    (value, restarts), terms = CHANGES[key], BASE | {"deadline": "06:00"}
    sla, _ = save_sla(read_sla(terms))
    world.jump(hour("01:00"))
    assert save_sla(read_sla(terms | {key: value}), sla.id)[1]
    sla.refresh_from_db()
    assert (write_sla(sla)[key], sla.since) == (value, hour("01:00") if restarts else START)


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ({"freshness": "1h", "window": "2h"}, "Only deadline and quality SLAs have a window."),
        ({"quality": "99%", "window": "32d"}, "A quality SLA looks back at most 31 days."),
    ],
)
def test_a_window_must_suit_the_kind(terms, said):
    with pytest.raises(InputError) as refusal:
        read_sla(BASE | terms)
    assert (refusal.value.where, str(refusal.value)) == ("window", said)
