"""The chart of a job's runs, which are given oldest first."""

from collections.abc import Sequence

from lineage.graph.queries import run_seconds
from lineage.store.models import Run
from observe.common.durations import span
from observe.common.urls import page_path
from observe.web.common.charts import Chart, Series, time_unit
from observe.web.common.statuses import LOOKS


def durations(runs: Sequence[Run]) -> Chart | None:
    if not runs:
        return None
    size, unit = time_unit([run_seconds(run) for run in runs])
    times = [run.started_at for run in runs]
    series = [Series("", times, [run_seconds(run) / size for run in runs], tone="line-strong", legend=False)]
    for state, (tone, label) in LOOKS["run"].items():
        if group := [run for run in runs if run.state == state]:
            lengths = [run_seconds(run) for run in group]
            hover, links = [f"{label}, {span(n)}" for n in lengths], [page_path("run", run.id) for run in group]
            starts = [run.started_at for run in group]
            series.append(Series(label, starts, [n / size for n in lengths], "dots", tone, hover, links))
    return Chart("Duration of each run", series, unit)
