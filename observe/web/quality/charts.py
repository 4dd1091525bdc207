"""The charts of check results by day."""

from collections.abc import Mapping
from datetime import date

from observe.common.wording import percent
from observe.quality.totals import ResultCounts
from observe.web.common.charts import Chart, Series
from observe.web.common.wording import outcomes


def pass_rate(days: Mapping[date, ResultCounts], height: int = 200) -> Chart | None:
    if not any(counts.total for counts in days.values()):
        return None
    shares = [None if counts.share is None else 100 * counts.share for counts in days.values()]
    hover = [f"{percent(counts.share)}: {outcomes(counts)}" for counts in days.values()]
    lowest = min(share for share in shares if share is not None)
    room = max(100 - lowest, 2)
    axis = {"range": [max(lowest - room * 0.3, 0), 100 + room * 0.04]}
    series = Series("Passed", list(days), shares, hover=hover)
    return Chart("Share of check results that passed, by day", [series], "%", height, from_zero=False, yaxis=axis)


def failures_by_day(days: Mapping[date, ResultCounts]) -> Chart:
    series = [
        Series("Failed", list(days), [counts.failed for counts in days.values()], "bar", "bad"),
        Series("Could not run", list(days), [counts.errored for counts in days.values()], "bar", "warn"),
    ]
    few = max(counts.failed + counts.errored for counts in days.values()) < 5
    return Chart("Results that did not pass, by day", series, yaxis={"dtick": 1, "range": [0, 4.2]} if few else {})
