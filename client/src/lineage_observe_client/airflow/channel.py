"""Sends a task's child runs through Airflow's own OpenLineage transport and secret masking."""

from __future__ import annotations

from typing import Any

from lineage_observe_client import runs
from lineage_observe_client.errors import log


def channel_of(task_instance: Any) -> runs.Channel | None:
    # These are imported late, because a deployment that uses only the gate need not have the provider.
    from airflow.providers.openlineage import conf
    from airflow.providers.openlineage.plugins import macros
    from airflow.providers.openlineage.plugins.adapter import OpenLineageAdapter

    if conf.is_disabled():
        log.warning("Check results were not reported: OpenLineage is switched off or has no transport in Airflow")
        return None
    parent = runs.Parent(conf.namespace(), macros.lineage_job_name(task_instance), macros.lineage_run_id(task_instance))
    return runs.Channel(OpenLineageAdapter().emit, conf.namespace(), parent)
