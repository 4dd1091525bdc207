"""Reads what is particular to dbt: which tests really failed, what a model really reads, and how it is written."""

import re

from msgspec.structs import replace

from lineage.core.names import DatasetName, normalise
from lineage.events.attempts import Attempt
from lineage.events.event import EventDataset, ParsedEvent
from lineage.events.facts import ResultFact, RunFact, Synonym
from lineage.events.producers.reruns import Rerun, shell_command
from lineage.events.values import mapping, mappings, string
from lineage.sql.analysis import analyse
from lineage.sql.flow import WriteMode

QUERY_COMMENT = re.compile(r'/\* \{"app": "dbt"[^\n]{0,2000}?\} \*/\s*')
TEMPORARY = re.compile(r"__dbt_(tmp|backup)")
EPHEMERAL = re.compile(r"__dbt__cte__(\w+)")
GENERIC_TESTS = "not_null|unique|accepted_values|relationships"
MATERIALISATIONS: dict[str, WriteMode] = {
    "view": "view",
    "table": "replace",
    "seed": "replace",
    "materialized_view": "replace",
    "snapshot": "merge",
}
COMMAND_SUFFIX = re.compile(r"(\.build)?\.(run|snapshot|seed)$")
NODE_NAME = re.compile(r"\.(\w+(?:\.v\d+)?)$")
BLANK_LINES = re.compile(r"\n(?:[ \t]*\n)+")


def drop_phantoms(event: ParsedEvent) -> None:
    """Takes out what dbt lists as a dataset and is no table: ephemeral models, temporary names and audit tables."""
    job_type = mapping(event.job_facets, "jobType")
    if not event.job or not (job_type.get("integration") == "DBT" or "dbt_version" in event.run_facets):
        return
    inlined = set(EPHEMERAL.findall(string(mapping(event.job_facets, "sql").get("query")).lower()))

    def is_real(mention: EventDataset) -> bool:
        ephemeral = _materialised(mention) == "ephemeral" or _parts(mention.name)[-1] in inlined
        return not (ephemeral or TEMPORARY.search(mention.name.name)) or bool(mention.facet("dataQualityAssertions"))

    event.inputs = list(filter(is_real, event.inputs))
    # Structured logs list an audit table for every test, whether or not it stores its failures.
    event.outputs = [
        mention
        for mention in event.outputs
        if is_real(mention) and (mention.facet("dataQualityAssertions") or not _is_test(event, mention))
    ]


def _is_test(event: ParsedEvent, output: EventDataset) -> bool:
    return (
        mapping(event.job_facets, "jobType").get("jobType") == "TEST"
        or _materialised(output) == "test"
        or "dbt_test__audit." in output.name.name
    )


def recognises(attempt: Attempt, run: RunFact) -> bool:
    return run.integration == "dbt" or "dbt_version" in attempt.run_facets


def adjust(attempt: Attempt, run: RunFact) -> None:
    run.integration, run.partial_schemas = "dbt", True
    run.sql = BLANK_LINES.sub("\n", QUERY_COMMENT.sub("", run.sql))
    for output in run.outputs.values():
        output.mode = _write_mode(output.mention, attempt) or output.mode
    if run.outputs:
        _correct_inputs(run)
    _adjust_results(attempt, run)


def _materialised(mention: EventDataset) -> str:
    return string(mapping(mention.facet("dbt_model"), "config").get("materialized"))


def _write_mode(output: EventDataset, attempt: Attempt) -> WriteMode:
    """dbt sends a model's SELECT whatever its materialisation, so only its configuration says how it is written."""
    materialised = _materialised(output)
    if materialised != "incremental":
        return MATERIALISATIONS.get(materialised, "")
    config = mapping(output.facet("dbt_model"), "config", "incremental")
    if attempt.run_facet("dbt_run").get("full_refresh") is True and config.get("full_refresh") is not False:
        return "replace"
    if config.get("strategy") in ("insert_overwrite", "microbatch", "replace_where"):
        return "replace_part"
    # Without a unique key, every other strategy only adds rows.
    return "merge" if config.get("unique_key") and config.get("strategy") != "append" else "append"


def _correct_inputs(run: RunFact) -> None:
    """dbt lists a model's parent nodes, which leaves out what lies behind an ephemeral one, or a source's real name."""
    words = set(re.findall(r"[\w$-]+", run.sql.lower()))
    read = _tables_read(run)
    unlisted = [name for name in read if name.id not in run.inputs]
    unread = [mention.name for mention in run.inputs.values() if read and _parts(mention.name)[-1] not in words]
    for name in unlisted:
        # If the SQL names one unlisted table in a schema, and never names one listed source there, they are the same.
        schema = _parts(name)[:-1]
        nicknames = [
            other for other in unread if _parts(other)[:-1] == schema and not _materialised(run.inputs[other.id])
        ]
        if len(nicknames) == 1 == sum(_parts(other)[:-1] == schema for other in unlisted):
            run.synonyms.append(Synonym(name, nicknames[0], nickname=True))
        run.add_input(name)


def _tables_read(run: RunFact) -> list[DatasetName]:
    """Finds them in the SQL, or else in column lineage. dbt gives every real table its full name, and a CTE none."""
    target = next(iter(run.outputs.values())).mention
    tables = analyse(run.sql, run.dialect).reads
    names = [DatasetName(target.name.namespace, table) for table in tables] or [
        DatasetName(string(source.get("namespace")), string(source.get("name")))
        for field in mapping(target.facet("columnLineage"), "fields").values()
        for source in mappings(mapping(field).get("inputFields"))
    ]
    depth = max(target.name.name.count("."), 1)
    real = {name.id: name for name in names if name.name.count(".") == depth and not TEMPORARY.search(name.name)}
    return [name for key, name in real.items() if key != target.id]


def _parts(name: DatasetName) -> list[str]:
    return name.name.lower().split(".")


def _adjust_results(attempt: Attempt, run: RunFact) -> None:
    if run.state == "running":
        run.results = []  # START repeats the results, and cannot yet say what `success: false` means.
    singular: dict[str, ResultFact] = {}
    results = []
    for result in run.results:
        if result.name.startswith("test.") and result.name.count(".") >= 2:
            result.name = result.name.split(".")[2]
            result.definition = replace(result.definition, kind=result.definition.kind or "singular")
        # Version 1.33 sends only a name, under `assertion`: there a singular test looks like any other.
        is_singular = result.definition.kind == "singular" or (
            result.definition.kind == result.name and result.expected != ""
        )
        is_singular |= result.definition.kind == result.name and "dbt_node" in attempt.job_facets
        if not is_singular or result.column:
            result.identity = ("dbt", sorted(result.tables), result.name)
            _read_generated_name(run, result)
            results.append(result)
        elif first := singular.get(result.name):
            first.tables = tuple(dict.fromkeys(first.tables + result.tables))
        else:
            singular[result.name] = result
            results.append(result)
            _identify_singular(run, result)
    run.results = results
    for result in results:
        result.tool = "dbt"
        if len(results) == 1 and run.sql:
            result.definition = replace(result.definition, content=run.sql)
        if result.outcome == "failed":
            _reread_failure(attempt, run, result)


def _read_generated_name(run: RunFact, result: ResultFact) -> None:
    """Finds the type and column where only a name was sent. dbt makes it from the type, table and column."""
    if result.definition.kind == result.name and not result.column and result.tables and result.tables[0] in run.inputs:
        table = re.escape(_parts(run.inputs[result.tables[0]].name)[-1])
        if found := re.fullmatch(
            rf"(?:source_)?({GENERIC_TESTS})_(?:\w+?_)??{table}_(\w+?)(?:__.*)?", result.name[:500]
        ):
            result.definition, result.column = replace(result.definition, kind=found[1]), found[2]


def _identify_singular(run: RunFact, result: ResultFact) -> None:
    """A singular test arrives once for each of its tables and once alone, so no table is part of its identity."""
    table = normalise(*run.inputs[result.tables[0]].name) if result.tables and result.tables[0] in run.inputs else None
    store = (table.namespace, table.name.partition(".")[0]) if table else None
    result.identity = ("dbt", run.job.namespace, store, result.name)
    result.definition = replace(result.definition, kind="singular")
    result.shared = True


def _reread_failure(attempt: Attempt, run: RunFact, result: ResultFact) -> None:
    """dbt sends `success: false` also for a test that it skipped and for one that could not run."""
    if run.state == "aborted":
        result.outcome, result.actual = "skipped", ""
    elif run.error and result.actual == "0":
        result.outcome, result.actual, result.message = "error", "", run.error
    elif not result.actual and _sends_actual(attempt, run):
        result.outcome, result.message = "error", run.error
        # A source is never skipped: nothing comes before it.
        result.ambiguous = run.parent is not None and ".source." not in run.job.name


def _sends_actual(attempt: Attempt, run: RunFact) -> bool:
    # Versions that never send `actual` also close a failed test with COMPLETE, and give it no name of its own.
    assertions = [
        entry
        for mention in attempt.inputs.values()
        for entry in mappings(mention.facet("dataQualityAssertions").get("assertions"))
    ]
    return run.state == "failed" and (not assertions or any("name" in entry for entry in assertions))


def rerun_command(rerun: Rerun) -> str | None:
    # A selector gives "+", "*", ":" and spaces a meaning, so a name that has any of them gets no command.
    if not (node := NODE_NAME.search(COMMAND_SUFFIX.sub("", rerun.job[-300:]))) or rerun.kind == "test":
        return None
    # A snapshot holds history that cannot be built again.
    refresh = ("--full-refresh",) if rerun.from_scratch and rerun.kind != "snapshot" else ()
    return shell_command("dbt", "build", "-s", node[1], *refresh, names=(node[1],))
