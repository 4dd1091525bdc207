"""Reads what is particular to Dagster: its job, assets and checks share one run id, and only its steps show a failure.

An asset's START is sent when the run is planned. When the run ends, every asset that was not built gets the same FAIL,
whether it raised an error or was skipped.
"""

from lineage.events.attempts import Attempt
from lineage.events.event import Parent, ParsedEvent, parent_of
from lineage.events.facts import Definition, ResultFact, RunFact
from lineage.events.loose_names import named_in_lineage
from lineage.events.values import mappings, string

NOT_BUILT = "asset planned for run"
CHECKS = "__checks"


def prepare(event: ParsedEvent) -> None:
    if event.integration == "dagster" and (parent := parent_of(event.run_facets)):
        event.folded_with = parent.run_id


def recognises(attempt: Attempt, run: RunFact) -> bool:
    return run.integration == "dagster"


def adjust(attempt: Attempt, run: RunFact) -> None:
    if run.state == "failed" and run.error.startswith(NOT_BUILT):
        run.state, run.error = "aborted", ""
    if run.state != "running" and (run.outputs or run.results):
        run.started_at = run.at
    for output in run.outputs.values():
        for name in named_in_lineage(output):  # An asset lists no inputs.
            run.add_input(name)
    details = {string(one.get("assertion")): one for one in mappings(attempt.run_facet("dagster_asset_check").get("checks"))}
    for result in run.results:
        detail = details.get(result.name, {})
        result.severity = "warning" if detail.get("severity") == "WARN" else result.severity
        if type(detail.get("passed")) is bool:  # One setting sends `success: false` for a warning check that passed.
            result.outcome = "passed" if detail["passed"] else "failed"


def relate(runs: list[RunFact]) -> None:
    steps = {run.job.name.removeprefix(f"{run.parent.job.name}."): run for run in runs if run.parent}
    assets = {_step_key(run.job.name): run for run in runs if run.outputs}
    checks = [run for run in runs if run.job.name.endswith(CHECKS) and run.inputs]
    for key, step in steps.items():
        if asset := assets.get(key):
            _take_step(asset, step)
        elif step.state == "failed":
            _read_check_step(key, step, checks)
    job = next((run for run in reversed(runs) if not (run.parent or run.inputs or run.outputs)), None)
    for run in runs:
        if job and run.job != job.job:
            run.parent = run.parent or Parent(job.run_id, job.job, job.run_id)
            if run.state == "running" and job.state != "running":  # It was planned, and never ran.
                run.state, run.at = "aborted", max(job.at, run.at)


def _step_key(asset: str) -> str:
    return asset.replace("/", "__")


def _take_step(asset: RunFact, step: RunFact) -> None:
    asset.started_at = min(step.started_at, asset.at) if asset.state != "running" else asset.started_at
    if step.state == "failed" and asset.state != "completed":
        asset.state, asset.started_at, asset.at, step.explained = "failed", step.started_at, step.at, True


def _read_check_step(key: str, step: RunFact, checks: list[RunFact]) -> None:
    """A check's step is named after its asset. It fails if the check raises an error, or if a blocking check fails."""
    names = {f"{_step_key(run.job.name.removesuffix(CHECKS))}_": run.job for run in checks}
    if not (prefix := max(filter(key.startswith, names), key=len, default=None)):
        return
    own = [run for run in checks if run.job == names[prefix]]
    verdicts = {result.name: result.outcome for run in own for result in run.results}
    name = key.removeprefix(prefix)
    # A step that runs several checks has the name of its function.
    if verdicts.get(name, "failed" if name == "checks" and "failed" in verdicts.values() else "") == "failed":
        step.explained = True
    else:
        step.inputs = dict(own[0].inputs)
        step.results = [ResultFact(key, "error", tuple(step.inputs), Definition(inferred=True))]
