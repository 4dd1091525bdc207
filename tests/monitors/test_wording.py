"""What a monitor says of itself agrees with its chart and with the incident."""

from datetime import timedelta

import pytest

from observe.monitors.models import Anomaly, Monitor
from observe.monitors.queries import reason
from observe.tracing.evidence.usual import Comparison, better_of
from observe.web.monitors.charts import against_band
from tests.monitors.support import RAW, day_of, learn
from tests.support.derived import open_incidents
from tests.support.events import at


def test_the_sentence_the_chart_and_the_incident_give_one_usual_range(world):
    learn(world)
    world.send(*day_of(14, rows=60))
    anomaly = Anomaly.objects.get(dataset__name=RAW)
    usual, *_, values, _ = against_band(anomaly.monitor).series
    high, low = usual.y[len(usual.y) // 2 - 1 :][:2]
    quoted = f"{round(low)} to {round(high)}"
    assert (usual.name, values.hover[-1]) == ("Usual", f"60; usually {quoted}")
    assert anomaly.sentence.endswith(f"it usually writes {quoted}.")
    assert [line for line in open_incidents()[0].origin.evidence if f"to `{RAW}`" in line] == [anomaly.sentence]


def test_a_trace_quotes_the_monitor_also_for_a_value_that_is_no_anomaly():
    compared = better_of(Comparison(160, [180, 205, 230], "rows"), Comparison(160, [201, 207, 204]))
    assert (compared.side, compared.as_count("t")) == ("low", "`t` had 160 rows; it usually has 180 to 230.")


def test_a_busy_sunday_is_not_called_low_beside_the_weekdays_before_it():
    assert better_of(Comparison(95, [70, 80, 90], "rows"), Comparison(95, [201, 207, 204])).side is None


@pytest.mark.parametrize("days", [[0, 2, 4, 6, 8, 10, 12], [0, 1, 2, 3, 4, 7, 8], [0, 1, 2, 3, 4, 5, 7]])
def test_a_monitor_that_has_its_seven_days_and_seven_values_is_watching(world, days):
    world.jump(at(30, days[-1]) + timedelta(hours=1))
    world.load(*(event for day in days for event in day_of(day, tables=[RAW])))
    states = {(one.kind, one.state, reason(one, None)) for one in Monitor.objects.filter(dataset__name=RAW)}
    assert states == {(kind, "watching", "") for kind in ("freshness", "volume", "schema")}
