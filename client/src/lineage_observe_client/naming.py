"""Names tables as the OpenLineage integrations of Airflow and dbt do."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import PurePath

from lineage_observe_client.errors import InputError
from lineage_observe_client.locations import file_dataset
from lineage_observe_client.results import Dataset

_SCHEMES = {
    "postgresql": "postgres",
    "mariadb": "mysql",
    "sqlserver": "mssql",
    "synapse": "mssql",
    "fabric": "mssql",
    "athena": "awsathena",
    "teradatasql": "teradata",
}
_PORTS = {"postgres": 5432, "redshift": 5439, "mysql": 3306, "mssql": 1433, "oracle": 1521, "trino": 8080}
_SCHEMAS = {
    "postgres": "public",
    "redshift": "public",
    "snowflake": "public",
    "mssql": "dbo",
    "fabric-warehouse": "dbo",
    "duckdb": "main",
    "databricks": "default",
}
_WITHOUT_SCHEMAS = {"mysql", "clickhouse", "hive", "teradata"}
_NAME_PART = re.compile(r'"([^"]+)"|`([^`]+)`|\[([^]]+)]|([^.]+)')
_FABRIC_HOST = re.compile(r"([^.]+)(?:\.z\w\w)?(\.datawarehouse\.fabric\.microsoft\.com)")


@dataclass(frozen=True)
class Connection:
    """The parts of a connection that name a table: its namespace, and its default database and schema."""

    namespace: str
    database: str | None = None
    schema: str | None = None

    def table(self, name: str) -> Dataset:
        """Returns the dataset for a table name from SQL, which may be bare or qualified, and quoted or not."""
        scheme, _, place = self.namespace.partition("://")
        if scheme == "duckdb" and place.endswith((".csv", ".parquet", ".json")):
            # Soda loads such a file into a table that lasts only for the scan.
            return file_dataset(place)
        if scheme == "bigquery":
            # One pair of backticks may enclose the whole name.
            name = name.replace("`", "")
        database = self.database or (_duckdb_database(place) if scheme == "duckdb" else None)
        parts = ["".join(groups) for groups in _NAME_PART.findall(name)]
        if scheme in _WITHOUT_SCHEMAS:
            defaults = [self.schema or database]
        else:
            defaults = [database, self.schema or _SCHEMAS.get(scheme)]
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
    if scheme in ("duckdb", "sqlite"):
        return without_options(f"{scheme}://{host}")
    if scheme == "databricks":
        host = host.rpartition("://")[2].rstrip("/")
    if scheme == "mssql":
        # SQL Server's drivers also take `tcp:HOST,PORT`.
        host, _, port_in_host = host.removeprefix("tcp:").partition(",")
        port = port_in_host.strip() or port
        if fabric := _FABRIC_HOST.fullmatch(host.lower()):
            scheme, host, port = "fabric-warehouse", fabric[1] + fabric[2], None if str(port) == "1433" else port
    if ":" in host and scheme in _PORTS:
        host = f"[{host}]"
    port = None if scheme in ("databricks", "awsathena") else port or _PORTS.get(scheme)
    return f"{scheme}://{host}:{port}" if port else f"{scheme}://{host}"


def without_options(namespace: str) -> str:
    """A MotherDuck path keeps its token among its options."""
    return namespace.partition("?")[0]


def _duckdb_database(path: str) -> str:
    """DuckDB names a database after its file, up to the first dot."""
    if path == ":memory:":
        return "memory"
    if path.startswith(("md:", "motherduck:")):
        return path.partition(":")[2] or "my_db"
    return PurePath(path).name.lstrip(".").partition(".")[0]


def _snowflake_account(host: str) -> str:
    """Keeps `organization-account` as it is, and completes a legacy locator with the default region and cloud."""
    account, *place = host.removesuffix(".snowflakecomputing.com").split(".")
    if "-" in account:
        return account
    return ".".join([account, *place, *["us-west-1", "aws"][len(place) :]])
