"""Turns `run_results.json` into an event for each node that ran, and one for the invocation."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from msgspec import Raw

from lineage.core.names import name_id
from lineage.core.pairs import grouped
from lineage.dbt import envelope, tests
from lineage.dbt.code import Code, checksum
from lineage.dbt.files import ArtifactError, Results, read_object
from lineage.dbt.project import BUILT, TESTS, Node, Project
from lineage.events.producers.dbt_reports import REPORT, place_id
from lineage.events.values import Json, count, mapping, mappings, moment, string, strings

# `dbt compile`, `dbt docs generate` and others also write this file, and call each node that they compiled a success.
RUNNING_COMMANDS = ("", "build", "run", "test", "seed", "snapshot", "retry")
FAILED = ("error", "fail", "partial success", "runtime error")
SUCCEEDED = ("success", "pass", "warn")
LEFT_ALONE = ("no-op", "reused")  # dbt found nothing to do for the node.


class Outcome(NamedTuple):
    status: str
    text: Raw


class Invocation:
    def __init__(self, project: Project, file: Results, parent: Json) -> None:
        self.project, self.file, self.parent = project, file, parent
        self.id = file.about.invocation_id or checksum([project.name, project.target, file.about.generated_at])
        self.arguments = read_object(file.args, "run_results")
        self.command = string(self.arguments.get("which") or self.arguments.get("command"))
        self.outcomes: dict[str, Outcome] = {}
        self.hook_errors: list[str] = []
        for text in file.results or () if self.command in RUNNING_COMMANDS else ():
            self._add(text)
        # A later command may have written the manifest again, and its code need not be the code that ran.
        has_own_manifest = file.about.invocation_id == project.manifest.about.invocation_id
        self.code = Code(project, mapping(self.arguments, "vars")) if has_own_manifest else None

    def _add(self, text: Raw) -> None:
        result = read_object(text, "run_results")
        key, status = string(result.get("unique_id")), string(result.get("status")).lower()
        if not key or not status:
            raise ArtifactError("run_results.json has a result with no `unique_id` or no `status`")
        if key.partition(".")[0] not in (*BUILT, *TESTS):
            if status in FAILED:
                self.hook_errors.append(envelope.plain(result.get("message")) or f"{key} failed")
        elif key not in self.project.nodes:
            raise ArtifactError(
                f"run_results.json does not belong to manifest.json, which has no {key[:200]}. "
                "Send the two files that one dbt command wrote"
            )
        elif status not in LEFT_ALONE and (self.project.nodes[key].is_table or key.startswith(TESTS)):
            self.outcomes[key] = Outcome(status, text)

    def events(self, known: Mapping[str, tests.Known]) -> Iterator[Json]:
        if not self.outcomes and not self.hook_errors:
            return
        reasons = self._skip_reasons()
        for key, (status, text) in self.outcomes.items():
            node, result = self.project.nodes[key], read_object(text, "run_results") | {"status": status}
            if key in reasons:
                result["message"] = reasons[key]
            yield self._test(node, result, known[key]) if node.kind in TESTS else self._build(node, result)
        yield self._whole()

    def _build(self, node: Node, result: Json) -> Json:
        body, status = node.read(), result["status"]
        parts = envelope.build(self.project, node, body, self._sql(body, result))
        if status in SUCCEEDED and (rows := self._rows(node, result)) is not None:
            parts["outputs"][0]["outputFacets"] = {"outputStatistics": {"rowCount": rows}}
        error = "" if status in SUCCEEDED else envelope.plain(result.get("message"))
        place = place_id(self.id, "build", name_id(self.project.namespace, node.table))
        report = {"hosts": [place], "code": self.code.of(node) if self.code else {}}
        report |= {"batches": batches} if (batches := mapping(result, "batch_results")) else {}
        return self._event(node, place, result, report, error, parts, tags=envelope.tags(body))

    def _test(self, test: Node, result: Json, known: tests.Known) -> Json:
        project, body = self.project, test.read()
        entry, marked = tests.assertion(test, body, result), tests.marked(project, test)
        # A unit test runs its model on made-up rows, so its SQL says nothing about any table.
        entry["content"] = self._sql(body, result) if test.kind == "test" else ""
        has_reason = result["status"] not in (*SUCCEEDED, "fail") or test.kind == "unit_test"
        entry["params"]["error"] = envelope.plain(result.get("message")) if has_reason else ""
        others = [node for node in project.tables_read(test) if node not in marked and test.kind == "test"]
        inputs = list(map(project.dataset, marked + others))
        if inputs:
            inputs[0]["inputFacets"] = {"dataQualityAssertions": {"assertions": [entry]}}

        # The tests of only one table are one run. Any other test is a run by itself.
        name, hosts = test.key, [place_id(self.id, test.key)]
        run_id = place_id(self.id, "test", test.name) if test.kind == "test" else hosts[0]
        if (
            test.kind == "test"
            and not known.singular
            and (last := tests.reported_on(project, test) or next(iter(marked), None))
        ):
            hosts.append(place_id(self.id, "tests", name_id(project.namespace, last.reported_as)))
            if len(tests.tested(project, test)) == 1:
                name, run_id = f"{last.job}.test", hosts[-1]
        node = project.nodes[test.key] if name == test.key else marked[0]
        parts = {"job": envelope.job(project, name, "TEST", dbt_node={"unique_id": node.key}), "inputs": inputs}
        report = {
            "hosts": hosts,
            "check": known.check,
            "marks": [node.table for node in marked],
            "namespace": project.namespace,
        }
        facets = {} if inputs else {"test": {"tests": [entry]}}
        return self._event(test, run_id, result, report, "", parts, **facets)

    def _event(
        self, node: Node, run_id: str, result: Json, report: Json, error: str, parts: Json, **facets: Json
    ) -> Json:
        started, ended = _times(result, self.file.at)
        status, parent = result["status"], {"namespace": self.project.job_namespace, "name": self.project.job}
        state = "COMPLETE" if status in SUCCEEDED else "FAIL" if status in FAILED else "ABORT"
        facets["parent"] = {"run": {"runId": self.id}, "job": parent} | (
            {"root": self.parent["parent"]} if self.parent else {}
        )
        facets[REPORT] = report | {"node": node.key, "seconds": (ended - started).total_seconds()}
        return envelope.event(ended, eventType=state, run=self._run(run_id, error, facets), **parts)

    def _whole(self) -> Json:
        failed = self.hook_errors or any(outcome.status in FAILED for outcome in self.outcomes.values())
        selected = self.arguments.get("select") or self.arguments.get("models")
        words = " ".join(strings(selected)).split() or string(selected).split()
        report: Json = {"hosts": [self.id], "command": self.command, "seconds": self.file.elapsed_time or 0}
        if len(words) == 1:
            report["selected"] = re.split(r"[:./]", words[0].strip("+@").removesuffix(".sql"))[-1]
        run = self._run(self.id, "\n".join(self.hook_errors), {REPORT: report} | self.parent)
        job = envelope.job(self.project, self.project.job, "JOB")
        return envelope.event(self.file.at, eventType="FAIL" if failed else "COMPLETE", run=run, job=job)

    def _run(self, run_id: str, error: str, facets: Json) -> Json:
        facets["dbt_run"] = {"invocation_id": self.id, "full_refresh": self.arguments.get("full_refresh") is True}
        return {"runId": run_id, "facets": facets | ({"errorMessage": {"message": error}} if error else {})}

    def _sql(self, body: Json, result: Json) -> str:
        """Before dbt 1.7, and in Fusion, only the manifest has the compiled SQL."""
        return string(result.get("compiled_code")) or (string(body.get("compiled_code")) if self.code else "")

    def _rows(self, node: Node, result: Json) -> int | None:
        rows = count(mapping(result, "adapter_response").get("rows_affected"))
        # Snowflake answers CREATE TABLE AS with one row, which holds its message.
        is_message = self.project.dialect == "snowflake" and rows == 1 and node.kind != "seed"
        return None if is_message or "view" in node.materialized else rows

    def _skip_reasons(self) -> dict[str, str]:
        """dbt does not say why it skipped a node, so this follows each failure to the nodes that waited for it."""
        project, reasons = self.project, {}
        skipped = [project.nodes[key] for key, outcome in self.outcomes.items() if outcome.status == "skipped"]
        waiting = grouped((parent.key, node.key) for node in skipped for parent in project.tables_read(node))
        causes: deque[tuple[list[str], str]] = deque()
        for node in (project.nodes[key] for key, outcome in sorted(self.outcomes.items()) if outcome.status in FAILED):
            if node.kind == "unit_test":
                blocked = [parent.key for parent in project.parents(node) if parent in skipped]
            else:
                tables = project.tables_read(node) if node.kind == "test" else [node]
                blocked = [key for table in tables for key in waiting[table.key]]
            causes.append((blocked, f"Skipped because the {node.kind.replace('_', ' ')} {node.name} failed."))
        while causes:
            blocked, reason = causes.popleft()
            for key in (key for key in blocked if key not in reasons):
                reasons[key] = reason
                causes.append((waiting[key], reason))
        return reasons


def _times(result: Json, otherwise: datetime) -> tuple[datetime, datetime]:
    """Gives the start and the end of a node's execution. A node that was skipped has neither."""
    phases = mappings(result.get("timing"))
    phases = [phase for phase in phases if phase.get("name") == "execute"] or phases
    times = [at for phase in phases for key in ("started_at", "completed_at") if (at := moment(phase.get(key)))]
    return min(times, default=otherwise), max(times, default=otherwise)
