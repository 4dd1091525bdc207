"""Reads what is particular to Trino: each query is a job of its own, and lists only the columns that it used."""

import re

from lineage.core.names import normalise
from lineage.events.attempts import Attempt
from lineage.events.event import CLOSING_TYPES, JobName, ParsedEvent
from lineage.events.facts import RunFact
from lineage.events.values import mapping, string
from lineage.sql.upkeep import COMMENT_OR_TEXT

QUERY_ID = re.compile(r"\d{8}_\d{6}_\d{5}_[a-z0-9]{5}")
OTHER_QUERIES = "other queries"  # This job has the queries that write nothing, and those that are still running.
TARGET = re.compile(
    r"\s*+(?:insert\s++into|merge\s++into|update|refresh\s++materialized\s++view|"
    r"create\s++(?:or\s++replace\s++)?(?:table|(?:materialized\s++)?view)(?:\s++if\s++not\s++exists)?)"
    r'\s++([\w."$-]++)'
)
UPKEEP = re.compile(r"\s*+(?:delete|truncate|drop|alter|analyze|comment)\b")


def prepare(event: ParsedEvent) -> None:
    """Names the job after what the query writes, so that the next such query is its next run."""
    if event.job and _is_trino(event.integration, event.producer) and QUERY_ID.search(event.job.name):
        name = _job_name(event) if event.type in CLOSING_TYPES else OTHER_QUERIES
        event.job, event.single_attempt = JobName(event.job.namespace, name), True


def _job_name(event: ParsedEvent) -> str:
    sql = COMMENT_OR_TEXT.sub(" ", string(mapping(event.job_facets, "sql").get("query"))[:20_000].lower())
    targets = sorted({normalise(*mention.name).name for mention in event.outputs}) or _stated_target(event, sql)
    # A DELETE that succeeds does not make up for the INSERT that failed.
    return f"{'maintain' if UPKEEP.match(sql) else 'write'} {', '.join(targets[:3])}" if targets else OTHER_QUERIES


def _stated_target(event: ParsedEvent, sql: str) -> list[str]:
    """Finds the table that the SQL writes, because a query that fails before it is planned lists no output."""
    if not (found := TARGET.match(sql)):
        return []
    context, parts = mapping(event.run_facets, "trino_query_context"), found[1].replace('"', "").split(".")
    defaults = [string(context.get(key)).lower() for key in ("catalog", "schema")]
    return [".".join(filter(None, [*defaults[: max(3 - len(parts), 0)], *parts]))]


def _is_trino(integration: str, producer: str) -> bool:
    return integration == "trino" or "/trino-openlineage" in producer


def adjust(attempt: Attempt, run: RunFact) -> None:
    if not _is_trino(run.integration, attempt.producer):
        return
    run.integration, run.partial_schemas, run.lists_used_columns = "trino", True, True
    run.nominal_start = run.nominal_end = None  # It gives the query's own start and end, and no period of data.
    # Somebody's mistyped SELECT breaks no data.
    run.explained |= run.job.name == OTHER_QUERIES
