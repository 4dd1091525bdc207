"""One dbt project under Cosmos: a task for each model, one task for all of them, and source freshness."""

import json
import os
from pathlib import Path

from airflow.sdk import DAG
from cosmos import DbtDag, ExecutionConfig, ProfileConfig, ProjectConfig, RenderConfig
from cosmos.constants import InvocationMode
from cosmos.operators.local import DbtBuildLocalOperator, DbtSourceLocalOperator
from cosmos.profiles import PostgresUserPasswordProfileMapping

PROJECT = Path(__file__).parents[1] / "dbt"
DBT = {"dbt_executable_path": os.environ["SHOP_DBT"], "invocation_mode": InvocationMode.SUBPROCESS}
PROFILE = ProfileConfig(
    profile_name="shop",
    target_name="prod",
    profile_mapping=PostgresUserPasswordProfileMapping("shop", profile_args={"schema": "analytics"}),
)

each_model = DbtDag(
    dag_id="each_model",
    project_config=ProjectConfig(PROJECT),
    profile_config=PROFILE,
    execution_config=ExecutionConfig(**DBT),
    render_config=RenderConfig(**DBT),
)

with DAG("one_build"):
    DbtBuildLocalOperator(task_id="build", project_dir=PROJECT, profile_config=PROFILE, append_env=True, **DBT)

with DAG("freshness"):
    DbtSourceLocalOperator(task_id="sources", project_dir=PROJECT, profile_config=PROFILE, append_env=True, **DBT)

# Where dbt is installed beside Airflow, Cosmos by default calls it inside the task's process.
in_process = DbtDag(dag_id="in_process", project_config=ProjectConfig(PROJECT), profile_config=PROFILE)

with DAG("in_process_build"):
    DbtBuildLocalOperator(task_id="build", project_dir=PROJECT, profile_config=PROFILE)


def save_artifacts(project_dir, **_):
    """Cosmos calls this after dbt has run, and before it deletes its copy of the project."""
    files = {name: Path(project_dir, "target", f"{name}.json").read_text() for name in ("manifest", "run_results")}
    with Path(os.environ["SHOP_EVENTS"]).open("a", buffering=2**24) as events:
        events.write(json.dumps({"artifacts": {name: json.loads(text) for name, text in files.items()}}) + "\n")


with_artifacts = DbtDag(
    dag_id="with_artifacts",
    project_config=ProjectConfig(PROJECT),
    profile_config=PROFILE,
    execution_config=ExecutionConfig(**DBT),
    render_config=RenderConfig(**DBT),
    operator_args={"callback": save_artifacts},
)

with DAG("build_with_artifacts"):
    DbtBuildLocalOperator(
        task_id="build", project_dir=PROJECT, profile_config=PROFILE, append_env=True, callback=save_artifacts, **DBT
    )
