"""Describes the shop's runs in OpenLineage, in the manner of Airflow."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from openlineage.client import facet_v2 as facet
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.uuid import generate_static_uuid

from observe.demo.scheduler import DagRun, TaskRun
from observe.demo.shop.names import SOURCES, name_of
from observe.demo.warehouse import TableProfile, column_sources

NAMESPACE = "shop-airflow"
PRODUCER = "urn:lineage-observe:demo"
Facets = dict[str, Any]


@dataclass
class RunSpan:
    """A run with its start, its end and its error, from which its two events are made."""

    job: Job
    run: Run
    start: datetime
    end: datetime
    error: str

    def events(self, inputs: list[InputDataset], outputs: list[OutputDataset], closing: Facets) -> Iterator[RunEvent]:
        common: dict[str, Any] = {"job": self.job, "producer": PRODUCER}
        yield RunEvent(
            eventType=RunState.START,
            eventTime=self.start.isoformat(),
            run=self.run,
            inputs=[InputDataset(each.namespace, each.name) for each in inputs],
            outputs=[OutputDataset(each.namespace, each.name) for each in outputs],
            **common,
        )
        if self.error:
            closing = closing | {"errorMessage": facet.error_message_run.ErrorMessageRunFacet(self.error, "python")}
        yield RunEvent(
            eventType=RunState.FAIL if self.error else RunState.COMPLETE,
            eventTime=self.end.isoformat(),
            run=Run(self.run.runId, (self.run.facets or {}) | closing),
            inputs=inputs,
            outputs=outputs,
            **common,
        )


def events_of(run: DagRun, until: datetime) -> list[RunEvent]:
    """Returns the run's events in order of time. Those after `until` are left out, so a slow task is still running."""
    events = [*_dag_events(run), *(event for task in run.tasks for event in _task_events(run, task))]
    return sorted((event for event in events if event.eventTime <= until.isoformat()), key=lambda e: e.eventTime)


def _dag_events(run: DagRun) -> Iterator[RunEvent]:
    failed = "failed" in run.states.values()
    timetable = {"expression": f"{run.start.minute} {run.start.hour} * * *", "timezone": "UTC"}
    job = Job(NAMESPACE, run.dag.name, _job_facets(run, "DAG", run.dag.description))
    described = {"dag": {"dag_id": run.dag.name, "timetable": timetable}, "dagRun": _dag_run(run)}
    facets: Facets = _period(run) | {"airflowDagRun": described}
    span = RunSpan(job, Run(_run_id(run), facets), run.start, run.end, "task_failure" if failed else "")
    state = {"dagRunState": "failed" if failed else "success", "tasksState": run.states}
    return span.events([], [], {"airflowState": state})


def _task_events(run: DagRun, task: TaskRun) -> Iterator[RunEvent]:
    build = task.build
    copies = task.inputs[0].table in SOURCES
    job_facets = _job_facets(run, "TASK", f"{'Checks' if task.suite else 'Builds'} {build.table}.")
    if not (task.suite or copies):
        job_facets["sql"] = facet.sql_job.SQLJobFacet(";\n".join(build.statements(run.day)))
    parent = facet.parent_run.ParentRunFacet(
        facet.parent_run.Run(_run_id(run)), facet.parent_run.Job(NAMESPACE, run.dag.name)
    )
    airflow = {
        "task": {"task_id": task.name, "retries": 0 if task.suite else build.retries},
        "taskInstance": {"try_number": task.try_number},
        "dagRun": _dag_run(run),
    }
    facets: Facets = _period(run) | {"parent": parent, "airflow": airflow}
    job = Job(NAMESPACE, f"{run.dag.name}.{task.name}", job_facets)
    span = RunSpan(job, Run(_run_id(run, task), facets), task.start, task.end, task.error)
    if task.suite:
        return span.events([_checked(run, task, task.suite.tool)], [], {})
    inputs = [
        InputDataset(**_name(profile.table), facets=_schema(profile) if copies else {}) for profile in task.inputs
    ]
    return span.events(inputs, [_written(run, task)], {})


def _written(run: DagRun, task: TaskRun) -> OutputDataset:
    build, profile = task.build, task.output
    if profile is None:
        return OutputDataset(**_name(build.table))
    lineage = facet.column_lineage_dataset
    sources = column_sources(build.sql) or {column: [(task.inputs[0].table, column)] for column in profile.types}
    fields = {
        column: lineage.Fields([lineage.InputField(**_name(table), field=source) for table, source in inputs])
        for column, inputs in sources.items()
    }
    facets = _schema(profile) | {
        "columnLineage": lineage.ColumnLineageDatasetFacet(fields),
        "documentation": facet.documentation_dataset.DocumentationDatasetFacet(build.description),
        "ownership": facet.ownership_dataset.OwnershipDatasetFacet([facet.ownership_dataset.Owner(run.dag.owner)]),
        "tags": facet.tags_dataset.TagsDatasetFacet(
            [facet.tags_dataset.TagsDatasetFacetFields(tag, tag) for tag in build.tags]
        ),
    }
    rows = facet.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(rowCount=task.rows_written)
    return OutputDataset(**_name(build.table), facets=facets, outputFacets={"outputStatistics": rows})


def _checked(run: DagRun, task: TaskRun, tool: str) -> InputDataset:
    profile, metrics = task.inputs[0], facet.data_quality_metrics_input_dataset
    assertions = [
        facet.data_quality_assertions_dataset.Assertion(
            assertion=check.kind,
            name=check.name,
            column=check.column,
            success=check.accepts(value),
            severity=check.severity,
            expected=check.expected,
            actual=f"{value}{check.unit}",
            content=check.expression.format(day=run.day),
            contentType="sql",
            params={"tool": tool},
        )
        for check, value in task.results
    ]
    columns = {column: metrics.ColumnMetrics(nullCount=nulls) for column, nulls in profile.nulls.items()}
    facets: Facets = {
        "dataQualityAssertions": facet.data_quality_assertions_dataset.DataQualityAssertionsDatasetFacet(assertions),
        "dataQualityMetrics": metrics.DataQualityMetricsInputDatasetFacet(columns, rowCount=profile.rows),
    }
    return InputDataset(**_name(profile.table), inputFacets=facets)


def _schema(profile: TableProfile) -> Facets:
    fields = [facet.schema_dataset.SchemaDatasetFacetFields(name, kind) for name, kind in profile.types.items()]
    return {"schema": facet.schema_dataset.SchemaDatasetFacet(fields)} if fields else {}


def _job_facets(run: DagRun, kind: str, description: str) -> Facets:
    return {
        "jobType": facet.job_type_job.JobTypeJobFacet("BATCH", "AIRFLOW", kind),
        "documentation": facet.documentation_job.DocumentationJobFacet(description),
        "ownership": facet.ownership_job.OwnershipJobFacet([facet.ownership_job.Owner(run.dag.owner)]),
    }


def _period(run: DagRun) -> Facets:
    start = run.start - timedelta(days=1)
    return {
        "nominalTime": facet.nominal_time_run.NominalTimeRunFacet(start.isoformat(), run.start.isoformat()),
        "processing_engine": facet.processing_engine_run.ProcessingEngineRunFacet("2.11.2", "Airflow"),
    }


def _dag_run(run: DagRun) -> Facets:
    date = (run.start - timedelta(days=1)).isoformat()
    return {"dag_id": run.dag.name, "run_id": f"scheduled__{date}", "run_type": "scheduled"}


def _run_id(run: DagRun, task: TaskRun | None = None) -> str:
    key = f"{run.dag.name} {task.name} {task.try_number}" if task else run.dag.name
    return str(generate_static_uuid(run.start, key.encode()))


def _name(table: str) -> dict[str, Any]:
    return name_of(table)._asdict()
