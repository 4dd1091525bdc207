"""Finds where a build stopped, when it failed and none of the steps that it reported did.

dbt skips a model whose unit test fails, or whose seed fails to load or fails a test, and all that depends on it.
The first models that are missing show the place.
"""

from msgspec.structs import replace

from lineage.store.bulk import select
from observe.tracing.answer import Candidate, Hop
from observe.tracing.evidence import Evidence, edits, seeds
from observe.tracing.history import History
from observe.tracing.rows import RunRow
from observe.tracing.wording import listed

MOST_MODELS = 3  # More unit tests than this seldom fail together. The build has then stopped for another reason.


def skipped_models(run: RunRow, last_good: RunRow, history: History) -> list[tuple[Evidence | None, Candidate]]:
    now, before = (select(RunRow, "parent_id", [one.id]) for one in (run, last_good))
    if not (first := _first_missing(now, before)):
        return []
    # A seed that failed keeps every model that reads it from being built.
    read = {table for one in now if one.outputs for table in one.inputs}
    shared = set.intersection(*(set(one.inputs) for one in first.values())) - read
    is_seed = history.load(seeds.unlisted, shared)
    history.catalog.load_tables([*first, *shared])
    tables = {key: history.dataset(one.id) for key in (*first, *shared) if (one := history.catalog.tables.get(key))}
    names = listed([f"`{tables[key].name}`" for key in first if key in tables])
    stopped = Candidate(
        dataset=None,
        cause="bad_data",
        confidence="low",
        summary="",
        evidence=[f"The run skipped {names}, although it built the models upstream."],
        background=["dbt skips a model whose unit test fails, and any that reads a seed which fails."],
        suggestion="dbt's own log would settle it.",
        good_at=last_good.at,
        bad_at=run.at,
    )
    found: list[tuple[Evidence | None, Candidate]] = []
    for key, table in sorted(tables.items()):
        if key in first and len(first) <= MOST_MODELS:
            job, summary = history.job(first[key].job_id), f"The SQL of `{table.name}` fails a unit test."
            model = replace(stopped, dataset=table, job=job, cause="code_change", path=[Hop(table, None, job)])
            found.append((Evidence(edits.MODEL_SKIPPED, None, scale=1 / len(first)), replace(model, summary=summary)))
        elif key in shared and is_seed[key]:
            summary = f"The seed `{table.name}` did not load, or fails a test."
            seed = replace(stopped, dataset=table, summary=summary, path=[Hop(table)], whole_rows=True)
            found.append((Evidence(edits.READERS_SKIPPED, None), seed))
    return found


def _first_missing(now: list[RunRow], before: list[RunRow]) -> dict[int, RunRow]:
    """Maps the name id of each table that was skipped, while none of its inputs was, to the run that last built it."""
    built = {table for one in now for table in one.outputs}
    missing = {table: one for one in before for table in one.outputs if built and table not in built}
    # A test that is reported on a missing table shows that the table was selected, and so were the tables above it.
    selected, level = set[int](), {table for one in now for table in one.inputs} & missing.keys()
    while level:
        selected |= level
        level = {table for key in level for table in missing[key].inputs if table in missing} - selected
    return {key: missing[key] for key in sorted(selected) if selected.isdisjoint(set(missing[key].inputs) - {key})}
