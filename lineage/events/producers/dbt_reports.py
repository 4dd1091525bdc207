"""Reads the events that `lineage.dbt` makes of dbt's artifacts, and joins them to dbt-ol's or Cosmos's runs.

Each such run event is a *report*. Its *host* is the run in which another producer told of the same work. Both are
known by a *place*: the invocation's id, with the table that was built or the test that ran.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from hashlib import blake2b
from uuid import UUID

from msgspec.structs import replace

from lineage.core.ids import make_id, run_key
from lineage.core.names import DatasetName, normalise_namespace
from lineage.events.attempts import ASSERTIONS, Attempt
from lineage.events.event import CLOSING_TYPES, Pairing, ParsedEvent
from lineage.events.facts import Batches, Period, ResultFact, RunFact
from lineage.events.producers.cosmos import is_cosmos
from lineage.events.producers.dbt_tests import generic_identity, singular_identity
from lineage.events.results import read_results
from lineage.events.values import Json, mapping, mappings, moment, string, strings

PRODUCER = "urn:lineage-observe:dbt-artifacts"
REPORT = "dbt_artifacts"  # This run facet holds what no standard facet has room for.
STATEMENT = "dbt_manifest"  # This job facet says what has changed in the project.
INVENTORY = "dbtInventory"  # It stands beside the event's job, since no page needs it.
# A Cosmos task has no invocation id if it loaded a seed, or if no node in it succeeded. It is then known by its node,
# its command and its outcome, and by ending within this time after the invocation.
NEAR = timedelta(minutes=2)
COSMOS_TASK = re.compile(r"(\w+)[._](run|test|seed|snapshot|build)$")
LONGEST = timedelta(days=30)


def place_id(invocation: str, *parts: object) -> str:
    """Gives a place as the id of the run that a report has while it has no host."""
    return str(
        UUID(bytes=blake2b("\x00".join(map(str, (invocation, *parts))).encode(), digest_size=16).digest(), version=4)
    )


@lru_cache(maxsize=64)
def project_id(namespace: str, project: str) -> int:
    return make_id("dbt project", normalise_namespace(namespace), project)


def inventory_id(namespace: str, project: str, target: str) -> str:
    return f"dbt inventory {project_id(namespace, project)} {target}"


def identity_of(check: object, namespace: str, job_namespace: str) -> tuple[object, ...]:
    """Gives the identity that dbt-ol's result has. `check` is a name, its tables and whether the test is singular."""
    name, tables, singular = check if type(check) is list and len(check) == 3 else ("", [], False)
    names = [DatasetName(namespace, table) for table in strings(tables)]
    if singular:
        return singular_identity(string(name), job_namespace, names)
    return generic_identity(string(name), (table.id for table in names))


def prepare(event: ParsedEvent) -> None:
    invocation = string(mapping(event.run_facets, "dbt_run").get("invocation_id"))
    if event.producer == PRODUCER:
        event.partial_schemas = True
        if statement := mapping(event.job_facets, STATEMENT):
            event.folded_with = inventory_id(
                *(string(statement.get(key)) for key in ("namespace", "project", "target"))
            )
        elif event.run_id and (report := mapping(event.run_facets, REPORT)):
            event.pairing = _of_report(event, invocation, report)
    elif event.run_id and event.job and not event.task:
        event.pairing = _of_host(event, invocation) if invocation else _of_task(event)


def _of_task(event: ParsedEvent) -> Pairing | None:
    assert event.job
    has_ended = event.type in CLOSING_TYPES and is_cosmos(event.run_facets, event.integration)
    if not (found := has_ended and COSMOS_TASK.search(event.job.name[-500:])):
        return None
    task = make_id(found[1], found[2], event.type)
    seeks = tuple(_near("report", task, at) for at in (event.at, event.at - NEAR))
    return Pairing((task,), _near("host", task, event.at), seeks)


def _near(side: str, task: int, at: datetime) -> int:
    return make_id(side, task, int(at.timestamp() // NEAR.total_seconds()))


def _of_report(event: ParsedEvent, invocation: str, report: Json) -> Pairing:
    locks, hosts = (run_key(invocation),), tuple(map(run_key, strings(report.get("hosts"))))
    if not (node := string(report.get("selected"))):
        return Pairing(locks, None, hosts, is_report=True)
    task = make_id(node, string(report.get("command")), event.type)
    hosts += tuple(_near("host", task, at) for at in (event.at, event.at + NEAR))
    return Pairing((*locks, task), _near("report", task, event.at), hosts, is_report=True, ends_within=NEAR)


def _of_host(event: ParsedEvent, invocation: str) -> Pairing:
    assert event.job
    kind, name = string(mapping(event.job_facets, "jobType").get("jobType")), event.job.name
    places: list[str] = []  # The first is the run's own. Reports that it may host wait at any of them.
    if kind == "JOB" or is_cosmos(event.run_facets, event.integration):
        places = [invocation]
    elif name.startswith(("test.", "unit_test.")) and name.count(".") >= 2 and not event.outputs:
        places = [place_id(invocation, name), place_id(invocation, "test", name.split(".")[2])]
        places += [place_id(invocation, "tests", table.id) for table in event.inputs]
    elif kind == "TEST" and len(event.inputs) == 1:
        entries = mappings(event.inputs[0].facet(ASSERTIONS).get("assertions"))
        places = [place_id(invocation, "tests", event.inputs[0].id)]
        places += [place_id(invocation, "test", string(entry.get("name"))) for entry in entries]
    elif len(event.outputs) == 1:
        places = [place_id(invocation, "build", event.outputs[0].id)]
    keys = tuple(map(run_key, places))
    return Pairing((run_key(invocation),), keys[0] if keys else None, keys)


def adjust(attempt: Attempt, run: RunFact) -> None:
    if attempt.producer != PRODUCER:
        return
    if statement := attempt.job_facet(STATEMENT):
        _read_statement(statement, run)
    report = attempt.run_facet(REPORT)
    if run.outputs or "node" in report:
        run.notes[run.job.id, "stand_in"] = True
    run.exposures.clear()  # The project's statement has them all.
    if not report:
        return
    if isinstance(seconds := report.get("seconds"), int | float) and 0 < seconds < LONGEST.total_seconds():
        run.started_at = run.first_at = run.at - timedelta(seconds=seconds)
    for output in run.outputs.values():
        output.code = {part: string(checksum) for part, checksum in mapping(report, "code").items()}
    loaded, failed = (_periods(mapping(report, "batches").get(key)) for key in ("successful", "failed"))
    if run.address and (tried := loaded + failed):
        run.address = replace(run.address, batches=Batches(min(tried)[0], max(tried)[1], tuple(failed)))
    # dbt's files leave nothing to guess, so the results are read again without the corrections for dbt-ol.
    run.results = [_read_test(result, report, run) for result in read_results(attempt)]


def _periods(listed: object) -> list[Period]:
    pairs = [list(map(moment, strings(pair))) for pair in listed] if type(listed) is list else []
    return sorted((pair[0], pair[1]) for pair in pairs if len(pair) == 2 and pair[0] and pair[1])


def _read_statement(statement: Json, run: RunFact) -> None:
    namespace = string(statement.get("namespace"))
    project = project_id(namespace, string(statement.get("project")))
    run.notes[project, string(statement.get("target"))] = strings(statement.get("source_tests"))
    # `lineage.events.results.identify` ends each identity with the number of its repeats in one run.
    removed = statement.get("removed")
    for check in removed if type(removed) is list else ():
        run.removed_checks.append((*identity_of(check, namespace, run.job.namespace), 0))


def _read_test(result: ResultFact, report: Json, run: RunFact) -> ResultFact:
    marks = {DatasetName(string(report.get("namespace")), table).id for table in strings(report.get("marks"))}
    result.tool, result.tables = "dbt", tuple(key for key in run.inputs if key in marks)
    result.identity = identity_of(report.get("check"), string(report.get("namespace")), run.job.namespace)
    result.definition = replace(
        result.definition,
        name=result.name,
        arguments=mapping(result.params, "arguments"),
        where=string(result.params.get("where")),
        marks=tuple(sorted(result.tables)),
        also_reads=tuple(sorted(run.inputs.keys() - marks)),
    )
    return result


def combine(host: RunFact | None, reports: Sequence[tuple[Attempt, RunFact]]) -> RunFact:
    """Makes one run of a host and its reports. The host keeps its id, job and SQL, and dbt's files decide the rest."""
    # The same node can be reported twice, the second time with a manifest that no longer has its code.
    by_node = {attempt.run_facet(REPORT).get("node"): run for attempt, run in sorted(reports, key=_detail)}
    runs = [by_node[node] for node in sorted(by_node, key=str)]
    run = host or runs[0]
    run.first_at = min(one.first_at for one in (run, *runs))
    run.event_count += len(runs) - (host is None)
    run.error = runs[0].error or run.error
    if runs[0].results:
        _combine_tests(run, runs, host is not None)
    elif host and runs[0].outputs:
        _combine_build(host, runs[0])
    elif host:
        host.place = run_key(runs[0].run_id)  # The invocation's runs find their parent by this.
        if host.integration == "airflow":
            _hand_over(host)
    return run


def _detail(report: tuple[Attempt, RunFact]) -> tuple[int, str]:
    attempt, run = report
    return len(mapping(attempt.run_facet(REPORT), "code")) + bool(run.sql), repr(attempt.run_facets)


def _combine_build(host: RunFact, report: RunFact) -> None:
    host.state, host.at = report.state, report.at if host.state == "running" else host.at
    host.inputs = report.inputs | host.inputs
    if report.address and report.address.batches:
        host.address = report.address
    for key, reported in report.outputs.items():
        output = host.outputs.setdefault(key, reported)
        output.code = reported.code
        output.row_count = reported.row_count if output.row_count is None else output.row_count
        output.sources = None if output.sources is None else tuple(sorted(host.inputs))


def _combine_tests(run: RunFact, reports: list[RunFact], is_host: bool) -> None:
    results = [result for report in reports for result in report.results]
    hosted = {result.name: result for result in run.results} if is_host else {}
    for result in results:
        # dbt-ol's two modes put a test of two models on different tables, and each keeps the check that it had.
        own = hosted.get(result.name)
        if own and (
            result.definition.kind == "singular" or (result.definition.also_reads and own.tables == result.tables)
        ):
            result.identity = (*own.identity[:-1], result.identity[-1])
    names = {result.name for result in results}
    run.results = results + [result for result in hosted.values() if result.name not in names]
    for report in reports:
        run.inputs = report.inputs | run.inputs
    if not is_host or run.state == "running":
        # No table is built twice in one invocation, so each test saw what the last one to start saw.
        run.started_at, run.at = max(one.started_at for one in reports), max(one.at for one in reports)
    run.state, run.explained = _state_of(run.results), False


def _state_of(results: Iterable[ResultFact]) -> str:
    outcomes = {result.outcome for result in results if (result.outcome, result.severity) != ("failed", "warning")}
    return "failed" if outcomes & {"failed", "error"} else "aborted" if "skipped" in outcomes else "completed"


def _hand_over(task: RunFact) -> None:
    """Makes a Cosmos task the parent of the invocation's runs, which say all that it said of tables and tests."""
    task.inputs, task.outputs, task.results, task.exposures = {}, {}, [], {}
    task.sql, task.model, task.lost_results, task.explained = "", "", None, False
    task.notes[task.job.id, "hands_over"] = True
