"""Imports dbt's artifacts, from a folder or an upload. An import sends no alerts."""

from collections.abc import Mapping
from pathlib import Path

import yaml

from lineage.dbt.files import MAX_ARTIFACT_BYTES, SCHEMAS, ArtifactError, Artifacts, read_files
from lineage.events.values import mapping, string
from lineage.ingest.dbt import Options, Received, receive_artifacts
from lineage.store.models import Event
from observe.common.wording import counted, shorten

# dbt-ol makes these namespaces from a profile. The words in capitals are the profile's settings.
NAMESPACES = {name: f"{name}://HOST:PORT" for name in ("postgres", "redshift", "trino", "clickhouse", "spark")}
NAMESPACES |= {"snowflake": "snowflake://ACCOUNT", "databricks": "databricks://HOST", "duckdb": "duckdb://PATH"}
NAMESPACES |= {"sqlserver": "mssql://SERVER:PORT", "athena": "awsathena://athena.REGION_NAME.amazonaws.com"}
TOO_LARGE = f"the files are larger than {MAX_ARTIFACT_BYTES // 2**20} MB together"


class NoNamespaceError(ArtifactError):
    """dbt's artifacts do not say where the warehouse is."""


def artifact_folder(path: Path) -> Path | None:
    """Finds the folder of artifacts that a path stands for: that folder, one of its files, or a dbt project."""
    if (project := path / "dbt_project.yml").is_file():
        try:
            return path / (string(mapping(yaml.safe_load(project.read_bytes())).get("target-path")) or "target")
        except (OSError, yaml.YAMLError):
            raise ArtifactError(f"{project} cannot be read. Give the project's target folder instead") from None
    folder = path.parent if path.stem in SCHEMAS and path.suffix == ".json" else path
    return folder if (folder / "manifest.json").is_file() else None


def read_folder(folder: Path) -> dict[str, bytes]:
    paths = {name: path for name in SCHEMAS if (path := folder / f"{name}.json").is_file()}
    if sum(path.stat().st_size for path in paths.values()) > MAX_ARTIFACT_BYTES:
        raise ArtifactError(TOO_LARGE)
    return {name: path.read_bytes() for name, path in paths.items()}


def import_artifacts(files: Mapping[str, bytes], namespace: str, job_namespace: str) -> tuple[Received, str]:
    """Returns what was stored, and the namespace that it was stored in."""
    artifacts = read_files(files)
    namespace = namespace.strip() or _only_namespace(artifacts)
    return receive_artifacts(artifacts, Options(namespace, job_namespace), Event.State.REPLAY), namespace


def _only_namespace(artifacts: Artifacts) -> str:
    """Only BigQuery has one namespace for everyone. A guess at any other could put results on the wrong tables."""
    adapter = artifacts.manifest.about.adapter_type or ""
    if adapter == "bigquery":
        return adapter
    form = NAMESPACES.get(adapter, "TYPE://HOST:PORT")
    raise NoNamespaceError(f"dbt's files do not say where the warehouse is. Fill in {form} from your dbt profile")


def describe(received: Received) -> str:
    found = f"the dbt project {shorten(received.project, 100)}: {counted(received.models, 'model')} and "
    found += counted(received.tests, "test")
    ran = f", with {counted(received.results, 'result')}, of which {received.failed:,} failed"
    repeat = "" if received.new_events else " All of that was already stored."
    return f"Read {found}{ran if received.results else ', with no results'}.{repeat}"
