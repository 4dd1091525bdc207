"""Reads dbt's test results: which of them are one check, which tables that check marks, and which really failed."""

import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from lineage.core.names import DatasetName, normalise_namespace, schema_of
from lineage.events.attempts import Attempt
from lineage.events.event import EventDataset
from lineage.events.facts import UNIT_TEST, Definition, ResultFact, RunFact
from lineage.events.producers.dbt_names import second_model, type_and_column
from lineage.events.producers.dbt_nodes import Node, materialisation, table_of
from lineage.events.values import mappings, string

AUDIT_SCHEMA = re.compile(r"_?dbt_test__audit$")
VERSION = re.compile(r"(\d{1,4})\.(\d{1,4})")
SINGULAR_RUNS_SINCE = (1, 46)  # From this version of openlineage-dbt on, a singular test has a run of its own.


def adjust_results(attempt: Attempt, run: RunFact, node: Node) -> None:
    if node.kind == UNIT_TEST and not run.results:
        run.results = [_unit_test_result(run, node)] if run.state != "running" else []
        return
    if run.state == "running":
        run.results = []  # START repeats the results, and cannot yet say what `success: false` means.
    singular: dict[str, list[ResultFact]] = defaultdict(list)
    generic: list[ResultFact] = []
    for result in run.results:
        if result.name.startswith("test.") and result.name.count(".") >= 2:
            result.name = result.name.split(".")[2]
            result.definition = replace(result.definition, kind=result.definition.kind or "singular")
        (singular[result.name] if _is_singular(attempt, result) else generic).append(result)
    if singular and _only_repeats_singular_tests(attempt, run, node):
        run.explained |= any(result.outcome == "failed" for copies in singular.values() for result in copies)
        singular.clear()

    run.results = (
        _on_models(generic, run) if node.kind == "test" and len({one.name for one in generic}) == 1 else generic
    )
    for result in run.results:
        _read_generic(result, run, node)
    run.results += [_read_singular(copies, attempt, run, node) for copies in singular.values()]
    for result in run.results:
        result.tool = "dbt"
        if len(run.results) == 1 and run.sql:
            result.definition = replace(result.definition, content=run.sql)
        if result.outcome == "failed":
            _reread_failure(attempt, run, node, result)


def _unit_test_result(run: RunFact, node: Node) -> ResultFact:
    """Structured logs send a unit test as a run that reads its model, with no result."""
    name, tables = node.name.rpartition(".")[2], tuple(run.inputs)
    failed = "failed" if "differs from expected" in run.error else "error"
    outcome = {"completed": "passed", "aborted": "skipped"}.get(run.state, failed)
    identity = generic_identity(name, tables)
    return ResultFact(name, outcome, tables, Definition(UNIT_TEST), identity, message=run.error.strip(), tool="dbt")


def generic_identity(name: str, tables: Iterable[int]) -> tuple[object, ...]:
    return ("dbt", sorted(tables), name)


def singular_identity(name: str, job_namespace: str, tables: Iterable[DatasetName]) -> tuple[object, ...]:
    """Identifies a singular test by its tables' schemas, which differ between targets and survive most edits."""
    schemas = sorted({(normalise_namespace(table.namespace), schema_of(table)) for table in tables})
    return ("dbt", job_namespace, schemas or None, name)


def _is_singular(attempt: Attempt, result: ResultFact) -> bool:
    # Version 1.33 sends only a name, under `assertion`: there a singular test looks like any other.
    has_no_type = result.definition.kind == result.name and (result.expected != "" or "dbt_node" in attempt.job_facets)
    return (result.definition.kind == "singular" or has_no_type) and not result.column


def _only_repeats_singular_tests(attempt: Attempt, run: RunFact, node: Node) -> bool:
    """Tells whether the run's singular tests are only copies of results that have runs of their own.

    Default mode also lists a singular test among the tests of its last table, as if it read no other table.
    """
    version = VERSION.match(string(attempt.run_facet("processing_engine").get("openlineageAdapterVersion")))
    is_recent = version is not None and (int(version[1]), int(version[2])) >= SINGULAR_RUNS_SINCE
    is_from_wrapper = attempt.job_facet("jobType").get("jobType") == "TEST"
    return is_recent and is_from_wrapper and node.kind in ("model", "source") and len(run.inputs) == 1


def _on_models(results: list[ResultFact], run: RunFact) -> list[ResultFact]:
    """Keeps a test's results on models, and drops its copies on sources. Structured logs send one for each table."""
    sources = {key for key, mention in run.inputs.items() if not materialisation(mention)}
    kept = [result for result in results if sources.isdisjoint(result.tables)]
    others = run.inputs.keys() - {table for result in kept for table in result.tables}
    for result in kept:
        result.definition = replace(result.definition, also_reads=tuple(sorted(others)))
    return kept or results


def _read_generic(result: ResultFact, run: RunFact, node: Node) -> None:
    result.identity = generic_identity(result.name, result.tables)
    table = run.inputs.get(result.tables[0]) if result.tables else None
    has_only_name = result.definition.kind == result.name and not result.column
    if table and has_only_name and (found := type_and_column(result.name, table_of(table.name))):
        result.definition, result.column = replace(result.definition, kind=found[0]), found[1]
    if node.kind not in ("model", "source") or len(run.inputs) != 1:
        return
    # Default mode reports a test over two tables on one of them only, and prefers a source to a model.
    on_source = node.kind == "source"
    names = second_model(result.name, result.definition.kind, None if on_source else node.name.split(".")[1])
    if names is not None:
        result.misplaced = on_source and bool(names)
        result.definition = replace(
            result.definition,
            other_model=tuple(f"{node.project}.{name}" for name in names),
            also_reads=result.tables if result.misplaced else (),
        )


def _read_singular(copies: list[ResultFact], attempt: Attempt, run: RunFact, node: Node) -> ResultFact:
    """Merges the copies of a singular test's result, which the run reports once for each table."""
    result, mentions = copies[0], {key: output.mention for key, output in run.outputs.items()} | run.inputs
    tables = [mentions[key] for key in dict.fromkeys(key for copy in copies for key in copy.tables) if key in mentions]
    result.identity = singular_identity(result.name, run.job.namespace, (table.name for table in tables))
    result.tables = tuple(table.id for table in _models_among(tables, attempt, node) or tables)
    sources = tuple(sorted({table.id for table in tables} - set(result.tables)))
    result.definition = replace(
        result.definition, kind="singular", marks=tuple(sorted(result.tables)), also_reads=sources
    )
    result.shared = True
    return result


def _models_among(tables: list[EventDataset], attempt: Attempt, node: Node) -> list[EventDataset]:
    """Every target reads the same sources, so a test that also reads a model marks only its models."""
    if models := [table for table in tables if materialisation(table)]:
        return models
    facet = attempt.job_facet("dbt_node")
    if node.kind != "test" or not (schema := string(facet.get("schema")).lower()):
        return []
    # Default mode does not say which tables are sources, but it lists sources last. The schemas of the models, and of
    # the test itself, begin with the name of the target's schema.
    target = ".".join(filter(None, [string(facet.get("database")).lower(), AUDIT_SCHEMA.sub("", schema)]))
    within = [
        index
        for index, table in enumerate(tables)
        if re.match(rf"{re.escape(target)}($|[._])", schema_of(table.name).lower())
    ]
    return tables[: within[-1] + 1] if within else []


def _reread_failure(attempt: Attempt, run: RunFact, node: Node, result: ResultFact) -> None:
    """Corrects a failed result, since dbt also sends `success: false` for a skipped test or a broken one."""
    # A test that reads only a source is never skipped, because no model is built before it.
    is_of_source = node.kind == "source" or ".source." in run.job.name
    reads_model = not is_of_source or result.definition.other_model is not None
    if run.state == "aborted":
        result.outcome, result.actual = "skipped", ""
    elif run.error and result.actual == "0":
        result.outcome, result.actual, result.message = "error", "", run.error
    elif not result.actual and _sends_actual(attempt, run):
        result.outcome, result.message = "error", run.error
        result.ambiguous = run.parent is not None and reads_model
    elif not result.actual and run.job.name.endswith(".build.test"):
        result.ambiguous = run.parent is not None and reads_model


def _sends_actual(attempt: Attempt, run: RunFact) -> bool:
    # Versions that never send `actual` also close a failed test with COMPLETE, and give it no name of its own.
    assertions = [
        entry
        for mention in attempt.inputs.values()
        for entry in mappings(mention.facet("dataQualityAssertions").get("assertions"))
    ]
    return run.state == "failed" and (not assertions or any("name" in entry for entry in assertions))
