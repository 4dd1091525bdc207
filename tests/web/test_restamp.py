import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from observe.common.wording import restamp, stamp


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Asia/Kathmandu", "America/St_Johns"])
def test_a_stored_time_reads_as_if_it_had_been_written_in_the_readers_zone(zone):
    rng, zone = random.Random(0), ZoneInfo(zone)
    for _ in range(100):
        moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=rng.randrange(10**6))
        assert restamp(f"`a` ran on {stamp(moment)}.", zone) == f"`a` ran on {stamp(moment, zone)}."


@pytest.mark.parametrize(
    "text",
    ["`1 Mar 2026, 10:00 UTC` failed", "31 Feb 2026, 10:00 UTC", "31 Dec 9999, 23:59 UTC", "1 Abc 2026, 10:00 UTC"],
)
def test_names_and_impossible_times_stay_as_they_are(text):
    assert restamp(text, ZoneInfo("Asia/Tokyo")) == text
