"""The charts of the dataset, check, job and quality pages, from rows that are oldest first."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta

from lineage.store.models import Run
from observe.common.durations import span
from observe.quality.models import Result
from observe.quality.totals import ResultCounts
from observe.quality.values import bounds, number
from observe.web.common.charts import Chart, Series
from observe.web.common.statuses import LOOKS, look
from observe.web.common.wording import percent


def actual_against_expected(results: Sequence[Result]) -> Chart | None:
    """Where no value is a number, the verdicts alone."""
    judged = [result for result in results if result.outcome in ("passed", "failed", "error")]
    if not judged:
        return None
    values = [number(result.actual) for result in judged]
    numeric = any(value is not None for value in values)
    times = [result.at for result in judged]
    series = []
    if numeric:
        limits = [_limit_lines(result) for result in judged]
        widest = max(map(len, limits))
        for index, name in enumerate([[], ["Expected"], ["Lowest expected", "Highest expected"]][widest]):
            line = [limit[index] if len(limit) == widest else None for limit in limits]
            series.append(Series(name, times, line, "limit", "muted", [f"Expected {r.expected[:80]}" for r in judged]))
        series.append(Series("Actual", times, values, tone="idle", hover=[_describe(result) for result in judged]))
    # A result with no number, such as NULL, still shows: on the lowest line of the chart.
    floor = min((value for line in series for value in line.y if isinstance(value, float)), default=0.0)
    for outcome in ("failed", "error", "passed"):
        tone, label = look("check", outcome)
        points = [(result, value) for result, value in zip(judged, values, strict=True) if result.outcome == outcome]
        if points:
            heights = [(floor if value is None else value) if numeric else label for _, value in points]
            hover, links = [_describe(r) for r, _ in points], [f"/runs/{r.run_id}/" for r, _ in points]
            series.append(Series(label, [r.at for r, _ in points], heights, "dots", tone, hover, links))
    return Chart("Actual against expected, over time", series, height=240 if numeric else 150, from_zero=False)


def _limit_lines(result: Result) -> list[float]:
    limits = sorted({bound.limit for bound in bounds(result.expected, result.actual)})
    return limits if len(limits) <= 2 else []


def _describe(result: Result) -> str:
    parts = {"Actual": result.actual, "expected": result.expected, "partition": result.partition}
    return ", ".join(f"{label} {text[:80]}" for label, text in parts.items() if text) or result.get_outcome_display()


def row_counts(written: Sequence[tuple[datetime, int]], measured: Sequence[tuple[datetime, int]]) -> Chart | None:
    series = [
        Series(name, [at for at, _ in rows], [n for _, n in rows], "line", tone, [f"{n:,} rows" for _, n in rows])
        for name, tone, rows in (
            ("Measured", "idle" if written else "accent", measured),
            ("Written", "accent", written),
        )
        if rows
    ]
    return Chart("Row count over time", series) if series else None


def _unit(seconds: Sequence[float]) -> tuple[int, str]:
    longest = max(seconds, default=0)
    return next(
        ((size, unit) for size, unit in ((86400, " d"), (3600, " h"), (60, " min")) if longest > 3 * size), (1, " s")
    )


def freshness(writes: Sequence[datetime], now: datetime, limit: timedelta | None) -> Chart | None:
    """How old the table had become when each write came, and how old it is now."""
    if not writes:
        return None
    times = [*writes[1:], max(now, writes[-1])]
    ages = [(later - earlier).total_seconds() for earlier, later in zip(writes, times, strict=True)]
    size, unit = _unit(ages)
    heights, hover = [age / size for age in ages], [f"{span(age)} old" for age in ages]
    series = [
        Series("At each write", times[:-1], heights[:-1], hover=hover[:-1]),
        Series("Now", times[-1:], heights[-1:], "dots", "text", hover[-1:]),
    ]
    if limit:
        seconds = limit.total_seconds()
        series.append(
            Series("SLA", [writes[0], times[-1]], [seconds / size] * 2, "limit", "muted", [span(seconds)] * 2)
        )
    return Chart("Age of the data over time", series, unit)


def durations(runs: Sequence[Run]) -> Chart | None:
    if not runs:
        return None
    size, unit = _unit([seconds_of(run) for run in runs])
    times = [run.started_at for run in runs]
    series = [Series("", times, [seconds_of(run) / size for run in runs], tone="line-strong", legend=False)]
    for state, (tone, label) in LOOKS["run"].items():
        if group := [run for run in runs if run.state == state]:
            lengths = [seconds_of(run) for run in group]
            hover, links = [f"{label}, {span(n)}" for n in lengths], [f"/runs/{run.id}/" for run in group]
            starts = [run.started_at for run in group]
            series.append(Series(label, starts, [n / size for n in lengths], "dots", tone, hover, links))
    return Chart("Duration of each run", series, unit)


def seconds_of(run: Run) -> float:
    return max((run.at - run.started_at).total_seconds(), 0)


def pass_rate(days: Mapping[date, ResultCounts], height: int = 200) -> Chart | None:
    if not any(tally.total for tally in days.values()):
        return None
    shares = [None if tally.share is None else 100 * tally.share for tally in days.values()]
    hover = [f"{percent(tally.share)}: {tally.passed:,} of {tally.total:,} passed" for tally in days.values()]
    lowest = min(share for share in shares if share is not None)
    room = max(100 - lowest, 2)
    axis = {"range": [max(lowest - room * 0.3, 0), 100 + room * 0.04]}
    series = Series("Passed", list(days), shares, hover=hover)
    return Chart("Share of check results that passed, by day", [series], "%", height, from_zero=False, yaxis=axis)


def failures_by_day(days: Mapping[date, ResultCounts]) -> Chart:
    series = [
        Series("Failed", list(days), [tally.failed for tally in days.values()], "bar", "bad"),
        Series("Could not run", list(days), [tally.errored for tally in days.values()], "bar", "warn"),
    ]
    few = max(tally.failed + tally.errored for tally in days.values()) < 5
    return Chart("Results that did not pass, by day", series, yaxis={"dtick": 1, "range": [0, 4.2]} if few else {})
