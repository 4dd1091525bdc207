"""The checkpoint action for Great Expectations 1.x."""

from __future__ import annotations

from datetime import datetime, timezone
from typing import Any, Literal, Optional

from great_expectations.checkpoint import ActionContext, CheckpointResult, ValidationAction

from lineage_observe_client import runs
from lineage_observe_client.errors import never_raise
from lineage_observe_client.gx import capture, validations
from lineage_observe_client.gx.expectations import TOOL


class OpenLineageAction(ValidationAction):
    """Reports each validation of a checkpoint as a run of the job `<job_name>.<validation definition>`.

    GX saves these fields with the checkpoint, so the address and the key come from OpenLineage's own settings.
    """

    type: Literal["lineage_observe"] = "lineage_observe"
    name: str = "openlineage"
    job_name: Optional[str] = None  # noqa: UP045 (pydantic evaluates this on Python 3.9 too)
    job_namespace: Optional[str] = None  # noqa: UP045

    def run(self, checkpoint_result: CheckpointResult, action_context: ActionContext | None = None) -> dict[str, Any]:
        if capture.is_active():
            # The Airflow extractor puts these results on the task's own run.
            return {}
        checkpoint = checkpoint_result.checkpoint_config
        definitions = {definition.id: definition for definition in checkpoint.validation_definitions}
        started, ended = checkpoint_result.run_id.run_time, datetime.now(timezone.utc)
        check_runs = []
        for result in checkpoint_result.run_results.values():
            with never_raise():
                definition = definitions[result.meta["validation_id"]]
                job = f"{self.job_name or checkpoint.name}.{definition.name}"
                check_runs.append(runs.CheckRun(TOOL, job, [validations.report_of(definition, result)], started, ended))
        with never_raise():
            runs.send(check_runs, self.job_namespace)
        return {}
