"""Names tables and files as the OpenLineage integrations of Airflow and dbt do."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from lineage_observe_client.errors import InputError
from lineage_observe_client.results import Dataset

_SCHEMES = {"postgresql": "postgres", "mariadb": "mysql", "sqlserver": "mssql", "athena": "awsathena"}
_PORTS = {"postgres": 5432, "redshift": 5439, "mysql": 3306, "mssql": 1433, "oracle": 1521, "trino": 8080}
_SCHEMAS = {"postgres": "public", "redshift": "public", "snowflake": "public", "mssql": "dbo", "duckdb": "main"}
_WITHOUT_SCHEMAS = {"mysql", "clickhouse"}
_FILE_SCHEMES = {"s3a": "s3", "s3n": "s3", "gcs": "gs"}
_NAME_PART = re.compile(r'"([^"]+)"|`([^`]+)`|\[([^]]+)]|([^.]+)')


@dataclass(frozen=True)
class Connection:
    """The parts of a connection that name a table: its namespace, and its default database and schema."""

    namespace: str
    database: str | None = None
    schema: str | None = None

    def table(self, name: str) -> Dataset:
        """Returns the dataset for a table name from SQL, which may be bare or qualified, and quoted or not."""
        scheme = self.namespace.partition(":")[0]
        parts = ["".join(groups) for groups in _NAME_PART.findall(name)]
        if scheme in _WITHOUT_SCHEMAS:
            defaults = [self.schema or self.database]
        else:
            defaults = [self.database, self.schema or _SCHEMAS.get(scheme)]
        missing = defaults[: max(0, len(defaults) + 1 - len(parts))]
        return Dataset(self.namespace, ".".join(part for part in [*missing, *parts] if part))


def namespace_of(kind: str, host: str | None, port: int | str | None = None) -> str:
    """`host` is the account for Snowflake, and the file for SQLite and DuckDB."""
    scheme = _SCHEMES.get(kind.lower(), kind.lower())
    if scheme == "bigquery":
        return scheme
    if not host:
        raise InputError(f"The {kind} connection names no host, so its tables cannot be named")
    if scheme == "snowflake":
        return f"snowflake://{_snowflake_account(host)}"
    if ":" in host and scheme in _PORTS:
        host = f"[{host}]"
    port = None if scheme in ("databricks", "awsathena") else port or _PORTS.get(scheme)
    return f"{scheme}://{host}:{port}" if port else f"{scheme}://{host}"


def file_dataset(location: str) -> Dataset:
    url = urlsplit(location)
    if not url.netloc:
        return Dataset("file", str(Path(url.path if url.scheme == "file" else location).absolute()))
    # Leaves out the user and the query, where signed URLs keep their secrets. Azure's "user" is the container.
    host = url.netloc if url.scheme.startswith(("abfs", "wasb")) else url.netloc.rpartition("@")[2]
    return Dataset(f"{_FILE_SCHEMES.get(url.scheme, url.scheme)}://{host}", url.path.lstrip("/"))


def _snowflake_account(host: str) -> str:
    """Keeps `organization-account` as it is, and completes a legacy locator with the default region and cloud."""
    account, *place = host.removesuffix(".snowflakecomputing.com").split(".")
    if "-" in account:
        return account
    return ".".join([account, *place, *["us-west-1", "aws"][len(place) :]])
