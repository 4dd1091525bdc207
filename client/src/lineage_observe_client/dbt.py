"""Finds a dbt project's artifacts and its warehouse's namespace. The server turns the artifacts into events."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import yaml

from lineage_observe_client.errors import InputError, describe
from lineage_observe_client.facets import PRODUCER
from lineage_observe_client.files import read_json, read_yaml
from lineage_observe_client.naming import without_options

ARTIFACTS = ("manifest", "run_results", "catalog", "sources")


def target_folder(project_dir: Path) -> Path:
    """Finds the folder that dbt writes to, in the order of dbt's own settings."""
    project = project_dir / "dbt_project.yml"
    name = os.environ.get("DBT_TARGET_PATH") or (project.exists() and read_yaml(project).get("target-path"))
    return project_dir / str(name or "target")


def artifacts_in(folder: Path) -> dict[str, Path]:
    found = {name: path for name in ARTIFACTS if (path := folder / f"{name}.json").exists()}
    if "manifest" not in found:
        raise InputError(f"{folder} has no manifest.json. Run `dbt build` first, or give the folder that it wrote")
    return found


def options_of_run(files: dict[str, Path]) -> dict[str, Any]:
    """Gives the options that dbt was run with, such as its `target`."""
    if "run_results" not in files:
        return {}
    options = read_json(files["run_results"], holding="results", written_by="dbt build").get("args")
    return options if isinstance(options, dict) else {}


def namespace_of_profile(project_dir: Path, profiles_dir: Path | None, profile: str | None, target: str | None) -> str:
    """Reads the profile with dbt-ol's own code, so that both give the warehouse the same namespace."""
    try:
        from openlineage.common.provider.dbt.local import DbtLocalArtifactProcessor
    except ImportError:
        raise InputError("Reading a dbt profile needs the `dbt` extra: install it, or pass --namespace") from None
    try:
        processor = DbtLocalArtifactProcessor(
            project_dir=str(project_dir), profile_name=profile, producer=PRODUCER, job_namespace="dbt"
        )
        beside_project = project_dir if (project_dir / "profiles.yml").exists() else None
        folder = profiles_dir or os.environ.get("DBT_PROFILES_DIR") or beside_project or Path.home() / ".dbt"
        settings = processor.load_yaml_with_jinja(str(Path(folder, "profiles.yml")))[processor.profile_name]
        output = settings["outputs"][target or settings["target"]]
        processor.extract_adapter_type(output)
        return without_options(processor.extract_namespace(output))
    except yaml.MarkedYAMLError as error:
        raise InputError(f"A dbt file is not valid YAML: {error.problem} {str(error.problem_mark).strip()}") from None
    except Exception as error:  # dbt-ol raises a bare Exception for a missing variable
        problem = f"it has no {error}" if isinstance(error, KeyError) else describe(error).partition(": ***")[0]
        where = f" ({error.filename})" if isinstance(error, OSError) else ""
        raise InputError(f"Cannot read the dbt profile: {problem}{where}. Mend that, or pass --namespace") from None
