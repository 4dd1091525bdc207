"""Random stories of ordinary use, in which no alert may be false and none that is owed may be lost.

STORY_SEEDS=100-400 tells those stories in place of the usual ones. A failure prints its actions and every message.
"""

import os

import pytest

from observe.slas.judging import judge
from tests.support.ordinary.model import WATCHER
from tests.support.ordinary.stories import Story
from tests.support.ordinary.team import Team
from tests.support.world import REJUDGE_EVERY

FAST, SLOW = 4, 12
ONCE_FAILED = [1104, 2023, 3079, 3131, 4037, 4098, 4252, 4318, 5053, 7139]


def seeds():
    if chosen := os.environ.get("STORY_SEEDS"):
        bounds = [part.split("-") for part in chosen.split(",")]
        return [seed for own in bounds for seed in range(int(own[0]), int(own[-1]) + 1)]
    slow = [*range(FAST, FAST + SLOW), *ONCE_FAILED]
    return [*range(FAST), *(pytest.param(seed, marks=pytest.mark.slow) for seed in slow)]


@pytest.mark.parametrize("seed", seeds())
def test_no_alert_is_false_and_none_is_lost(world, api, sign_in, receiver, monkeypatch, seed):
    monkeypatch.setattr(judge, "REJUDGE_EVERY", REJUDGE_EVERY)
    team = Team(world, api("admin"), sign_in("admin", email=WATCHER), receiver.url)
    try:
        Story(seed).tell(team)
    except AssertionError as error:
        raise AssertionError("\n".join([f"Seed {seed}: {error}", *team.oracle.log])) from None
