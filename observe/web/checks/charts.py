"""The chart of a check's results, which are given oldest first."""

from collections.abc import Sequence

from observe.common.urls import page_path
from observe.quality.models import Result
from observe.quality.values import bounds, number
from observe.web.common.charts import Chart, Series
from observe.web.common.statuses import look


def actual_against_expected(results: Sequence[Result]) -> Chart | None:
    """Where no value is a number, the chart shows only the verdicts."""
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
            hover, links = [_describe(r) for r, _ in points], [page_path("run", r.run_id) for r, _ in points]
            series.append(Series(label, [r.at for r, _ in points], heights, "dots", tone, hover, links))
    return Chart("Actual against expected, over time", series, height=240 if numeric else 150, from_zero=False)


def _limit_lines(result: Result) -> list[float]:
    limits = sorted({bound.limit for bound in bounds(result.expected, result.actual)})
    return limits if len(limits) <= 2 else []


def _describe(result: Result) -> str:
    parts = {"Actual": result.actual, "expected": result.expected, "partition": result.partition}
    return ", ".join(f"{label} {text[:80]}" for label, text in parts.items() if text) or result.get_outcome_display()
