"""Reads what is particular to dbt: what a model really reads, how it is written, and its tags."""

import re

from msgspec.structs import replace

from lineage.core.names import DatasetName, schema_of
from lineage.events.attempts import Attempt
from lineage.events.datasets import read_tags
from lineage.events.event import EventDataset, ParsedEvent
from lineage.events.exposures import read_exposures
from lineage.events.facts import UNIT_TEST, Address, RunFact, Synonym
from lineage.events.producers.dbt_batches import is_microbatch, read_batches
from lineage.events.producers.dbt_ephemeral import inlined_id, inlined_models
from lineage.events.producers.dbt_nodes import Node, materialisation, node_of, selector_of, table_of
from lineage.events.producers.dbt_tests import adjust_results
from lineage.events.values import mapping, mappings, string
from lineage.sql.analysis import analyse
from lineage.sql.flow import WriteMode

QUERY_COMMENT = re.compile(r'/\* \{"app": "dbt"[^\n]{0,2000}?\} \*/\s*')
TEMPORARY = re.compile(r"__dbt_(tmp|backup)")
NO_ROWS = " where false limit 0)"  # `--empty` wraps each table that a model reads in a query that ends so.
OTHER_TAG_SOURCES = ("DBT_META", "OPENLINEAGE_CLIENT", "USER")
CLIENT_TAG = "openlineage_client_version"
MATERIALISATIONS: dict[str, WriteMode] = {
    "view": "view",
    "table": "replace",
    "seed": "replace",
    "materialized_view": "replace",
    "snapshot": "merge",
}
BLANK_LINES = re.compile(r"\n(?:[ \t]*\n)+")


def prepare(event: ParsedEvent) -> None:
    job_type = mapping(event.job_facets, "jobType")
    if not event.job or not (job_type.get("integration") == "DBT" or "dbt_version" in event.run_facets):
        return
    event.single_attempt |= event.integration == "dbt" and is_microbatch(event.outputs)
    if event.type == "OTHER" and event.integration == "dbt" and "dbt_node" in event.job_facets:
        # Structured logs end a node so if it only partly succeeded, or was skipped below an ephemeral model.
        event.type = "ABORT"
    _drop_phantoms(event)


def _drop_phantoms(event: ParsedEvent) -> None:
    """Removes the datasets that dbt lists but are not real tables: ephemeral models, temporary and audit tables."""
    inlined = inlined_models(string(mapping(event.job_facets, "sql").get("query")))
    is_unit_test = event.job is not None and event.job.name.startswith(f"{UNIT_TEST}.")

    def is_real(mention: EventDataset) -> bool:
        ephemeral = materialisation(mention) == "ephemeral" or table_of(mention.name) in inlined
        return not (ephemeral or TEMPORARY.search(mention.name.name)) or bool(mention.facet("dataQualityAssertions"))

    event.inputs = event.inputs if is_unit_test else list(filter(is_real, event.inputs))
    # Structured logs list an audit table for every test, whether or not it stores its failures.
    event.outputs = [
        mention
        for mention in event.outputs
        if is_real(mention) and (mention.facet("dataQualityAssertions") or not _is_test(event, mention))
    ]


def _is_test(event: ParsedEvent, output: EventDataset) -> bool:
    return (
        mapping(event.job_facets, "jobType").get("jobType") == "TEST"
        or materialisation(output) == "test"
        or "dbt_test__audit." in output.name.name
    )


def adjust(attempt: Attempt, run: RunFact) -> None:
    if run.integration != "dbt" and "dbt_version" not in attempt.run_facets:
        return
    run.integration, run.partial_schemas, run.lists_ctes = "dbt", True, True
    run.sql = BLANK_LINES.sub("\n", QUERY_COMMENT.sub("", run.sql))
    for output in run.outputs.values():
        output.mode = _write_mode(output.mention, attempt) or output.mode
    if run.outputs:
        _correct_inputs(run)
        namespace = next(iter(run.outputs.values())).mention.name.namespace
        run.inlines = tuple(inlined_id(namespace, model) for model in sorted(inlined_models(run.sql)))
    for output in run.outputs.values() if 0 < len(run.inputs) <= run.sql.count(NO_ROWS) else ():
        output.delivers = bool(output.row_count)
    # A run that built several models has the facets of only one of them.
    node = node_of(attempt, run) if len(run.outputs) <= 1 else Node()
    if len(run.outputs) <= 1:
        run.tags = _read_tags(attempt)
    run.model = node.name if node.is_built else ""
    run.address = replace(run.address or Address(), selector=selector_of(attempt, node))
    if is_microbatch(attempt.outputs.values()) and (batches := read_batches(attempt, run)):
        run.address = replace(run.address, batches=batches)
    if run.job.name == f"{node.kind}.{node.name}":
        _keep_targets_apart(attempt, run)
    if run.outputs and run.state == "completed":
        _read_exposures(run, node)
    adjust_results(attempt, run, node)


def _read_exposures(run: RunFact, node: Node) -> None:
    """Reads the exposures of a successful build, in which a missing facet means that a table has none.

    Several projects can read one source, and each knows only its own exposures.
    """
    sources = [mention for mention in run.inputs.values() if not mention.implied and not materialisation(mention)]
    for speaker, mentions in (
        ("", [output.mention for output in run.outputs.values()]),
        (node.project or "?", sources),
    ):
        for mention in mentions:
            run.exposures[mention.id, speaker] = read_exposures(mention.facet("dbt_exposures"))


def _write_mode(output: EventDataset, attempt: Attempt) -> WriteMode:
    """dbt sends a model's SELECT whatever its materialisation, so only its configuration says how it is written."""
    materialised = materialisation(output)
    if materialised != "incremental":
        return MATERIALISATIONS.get(materialised, "")
    config = mapping(output.facet("dbt_model"), "config", "incremental")
    if attempt.run_facet("dbt_run").get("full_refresh") is True and config.get("full_refresh") is not False:
        return "replace"
    if config.get("strategy") in ("insert_overwrite", "microbatch", "replace_where"):
        return "replace_part"
    # Without a unique key, every other strategy only adds rows.
    return "merge" if config.get("unique_key") and config.get("strategy") != "append" else "append"


def _read_tags(attempt: Attempt) -> list[str]:
    """Reads a node's own tags. The facet also holds the node's `meta`, and tags that a client adds to every run."""
    tags = mappings(attempt.run_facet("tags").get("tags"))
    own = [tag for tag in tags if tag.get("source") not in OTHER_TAG_SOURCES and tag.get("key") != CLIENT_TAG]
    return read_tags({"tags": own})


def _keep_targets_apart(attempt: Attempt, run: RunFact) -> None:
    """Keeps each target's inputs and schemas apart, for a job that has the same name in every target."""
    facet = attempt.job_facet("dbt_node")
    run.catalogue = " ".join([str(run.job.id), string(facet.get("database")), string(facet.get("schema"))])
    for output in run.outputs.values() if run.model else ():
        run.target = schema_of(output.mention.name)
        output.sources = tuple(sorted(run.inputs)) if output.sources is None else output.sources


def _correct_inputs(run: RunFact) -> None:
    """Adds the tables that a model really reads.

    dbt lists only parent nodes, which omits the parents of an ephemeral model and the real name of a source.
    """
    read = _tables_read(run)
    unlisted = [name for name in read if name.id not in run.inputs]
    # The SQL of a run that built several models covers only some of them, so it cannot show that a table went unread.
    if len(run.outputs) == 1:
        deferred_to = _drop_deferred(run, read, unlisted)
        _find_nicknames(run, [name for name in unlisted if name not in deferred_to])
    for name in unlisted:
        run.add_input(name)


def _drop_deferred(run: RunFact, read: list[DatasetName], unlisted: list[DatasetName]) -> list[DatasetName]:
    """Removes the parents that `--defer` replaced with another target's tables, and returns those tables."""
    own_schema, read_ids = schema_of(next(iter(run.outputs.values())).mention.name), {name.id for name in read}
    by_table, found = {table_of(name): name for name in unlisted}, []
    for key, mention in list(run.inputs.items()):
        is_model = materialisation(mention) or schema_of(mention.name) == own_schema
        if is_model and key not in read_ids and (other := by_table.get(table_of(mention.name))):
            del run.inputs[key]
            found.append(other)
    run.deferred = bool(found)
    return found


def _find_nicknames(run: RunFact, unlisted: list[DatasetName]) -> None:
    """Pairs a source's name in dbt with its real name, if one schema has one unread source and one unlisted table."""
    words = set(re.findall(r"[\w$-]+", run.sql.lower()))
    unread = [one.name for one in run.inputs.values() if table_of(one.name) not in words and not materialisation(one)]
    for name in unlisted:
        schema = schema_of(name).lower()
        nicknames = [other for other in unread if schema_of(other).lower() == schema]
        if len(nicknames) == 1 == sum(schema_of(other).lower() == schema for other in unlisted):
            run.synonyms.append(Synonym(name, nicknames[0], nickname=True))


def _tables_read(run: RunFact) -> list[DatasetName]:
    """Finds the tables that a run read, in its SQL or else its column lineage. Only real tables have full names."""
    outputs = [output.mention for output in run.outputs.values()]
    names = [DatasetName(outputs[0].name.namespace, table) for table in analyse(run.sql, run.dialect).reads]
    if not names or len(outputs) > 1:
        names += [
            DatasetName(string(source.get("namespace")), string(source.get("name")))
            for output in outputs
            for field in mapping(output.facet("columnLineage"), "fields").values()
            for source in mappings(mapping(field).get("inputFields"))
        ]
    depth = max(outputs[0].name.name.count("."), 1)
    real = {name.id: name for name in names if name.name.count(".") == depth and not TEMPORARY.search(name.name)}
    return [name for key, name in real.items() if key not in run.outputs]
