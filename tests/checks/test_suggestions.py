import html
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from lineage.store.models import Dataset, Event
from observe.checks.models import CheckRule
from observe.checks.suggestions import suggest
from observe.checks.wording import describe
from observe.quality.models import Check
from observe.warehouses.days import profiling
from tests.checks.support import load, statuses
from tests.support.events import START, at
from tests.support.world import check

pytestmark = pytest.mark.slow
COLUMNS = "id INT, state VARCHAR(9), channel VARCHAR(9), note VARCHAR(9), amount INT, total INT, at TIMESTAMP"


def rows_of(day, count=30):
    """`channel` gains a value late, `note` is null on one day, and `total` keeps rising."""
    when = f"{START + timedelta(days=day - 1, hours=12):%Y-%m-%d %H:%M:%S}"
    return [
        (
            *(day * count + n, ("open", "paid")[n % 2], "app" if day > 6 and n < 5 else "web"),
            *(None if (day, n) == (3, 0) else f"n{day}-{n}", 1 + n % 30, -day * count - n, when),
        )
        for n in range(count)
    ]


def play(shop, days, **terms):
    shop.fill("orders", COLUMNS, rows_of(0))
    shop.connect(**{"measure": True, "tables": ["orders"], "show_values": True} | terms)
    for day in range(1, days + 1):
        shop.world.jump(at(0, day))
        shop.fill("orders", None, rows_of(day))
        load(shop)


def suggested():
    return {describe(rule): days for rule, days in suggest(Dataset.objects.get(name="orders"))}


def test_only_what_held_on_every_day_is_suggested_and_it_passes_once_added(any_shop, sign_in):
    play(any_shop, 9)
    filled = [f"`{column}` not null" for column in ("id", "state", "channel", "amount", "total", "at")]
    expected = ["`id` unique", "`state` one of `open`, `paid`", *filled, "`amount` between 0 and 60"]
    assert suggested() == dict.fromkeys(expected, 9)

    editor, page = sign_in("editor"), f"/datasets/{Dataset.objects.get(name='orders').id}/"
    entries = re.findall(r'name="entry" value="([^"]*)"', editor.get(f"{page}?tab=checks").text)
    for entry in [*entries, entries[0], "{", '{"sql": "SELECT 1"}']:
        editor.post(f"{page}checks/add/", {"entry": html.unescape(entry)})
    any_shop.later(minutes=1)

    assert (list(statuses().values()), CheckRule.objects.count(), suggested()) == (["passed"] * 9, 9, {})


def test_a_week_is_needed_and_another_tools_check_is_not_repeated(shop):
    play(shop, 6)
    assert suggested() == {}

    shop.world.jump(at(0, 8))
    load(shop)
    shop.world.send(check("orders", timezone.now(), True, "amount"))

    assert ("`id` not null" in suggested(), "`amount` not null" in suggested()) == (True, False)


def test_values_are_for_editors_and_only_while_the_connection_shows_them(shop, sign_in):
    play(shop, 7)
    viewer, page = sign_in(), f"/datasets/{Dataset.objects.get(name='orders').id}/?tab=checks"
    with_values = next(event for event in Event.objects.all() if b"paid" in event.text)
    assert ("paid" in viewer.get(page).text, viewer.get(f"/events/{with_values.id}/").status_code) == (False, 403)
    assert not any(b"n1-1" in event.text for event in Event.objects.all())

    shop.connect(measure=True, tables=["orders"])

    assert [words for words in suggested() if "one of" in words] == []


@pytest.mark.parametrize(("cells", "tolerance"), [(10**6, ""), (7 * 6000, r", but for [12]% of the rows")])
def test_a_table_with_a_history_has_suggestions_on_its_first_day(typed_shop, monkeypatch, cells, tolerance):
    monkeypatch.setattr(profiling, "SUMMED_CELLS", cells)
    typed_shop.run(
        "CREATE TABLE orders AS SELECT n AS id, CASE WHEN n % 2 = 0 THEN 'open' ELSE 'paid' END AS state,"
        " NULLIF(n % 9, 0) AS amount, n - 9000 AS a, n - 9000 AS b, n - 9000 AS c,"
        " CAST('2026-09-01' AS TIMESTAMP) + n * INTERVAL '1 minute' AS at FROM generate_series(0, 12959) t(n)"
    )
    typed_shop.world.jump(at(120, 9))
    typed_shop.connect(
        measure=True, show_values=True, tables=[{"name": "orders", "time_column": "at", "history": "20d"}]
    )

    found, recent = suggested(), ", in the newest 24h by `at`"

    assert found[f"`id` unique{recent}"] == 8
    for words in ("`state` one of `open`, `paid`", "`state` not null", "`amount` at least 0"):
        assert any(re.fullmatch(words + recent + tolerance, one) for one in found)
    assert not [one for one in found if one.startswith(("`amount` not null", "`a` at least"))]
    assert not Check.objects.exists()
