"""What differs between warehouses: the driver, the guards around a query, and where the catalogue is.

In the catalogue's queries, `{names}` stands for a list of string literals, and `{place}` for quoted identifiers. The
first query gives a table's database, schema and name, whether it is a view, its rows, a value that changes when it is
replaced, and its marker: a number or a time that rises when it is changed. The second gives those three names, a column
and its type, and may add whether every query must filter on that column.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

# BigQuery's tables `hits_20260901` and `hits_20260902` are shards of one dataset, `hits_*`.
SHARD_CENTURY, SHARD_REST = "20", "[0-9]{6}(?:[0-9]{2})?$"


@dataclass(frozen=True, kw_only=True)
class Engine:
    dialect: str  # This is sqlglot's name for the engine.
    driver: str  # This is SQLAlchemy's name for the driver.
    extra: str = ""
    tables: str
    columns: str
    # This gives the database and schema whose catalogue lists a table, from the parts of that table's name.
    place: Callable[[list[str]], tuple[str, ...]] = lambda parts: ()
    implied_prefix: str = ""  # The engine also accepts each table's name with this prefix.
    listable: str = "TRUE"  # A search of the whole catalogue finds only the tables that meet this condition.
    exact_rows: bool = False  # Otherwise the catalogue's number of rows is at best an estimate.
    # An "eager" marker can rise without a write. A "late" marker misses freshly streamed rows, as does the row count.
    marker: Literal["exact", "eager", "late"] = "exact"
    shards: bool = False  # Tables whose names differ only in a date can be read as one.
    typed_literals: bool = True  # Otherwise a time or a UUID is compared with plain text.
    precision: str = ""  # A cast to a timestamp needs this to keep microseconds.
    # These statements come before each query, and take the timeout in seconds. A ROLLBACK follows any transaction.
    guards: Callable[[int], list[str]] = lambda seconds: []
    transactions: bool = False
    connect_args: Callable[[int], dict[str, Any]] = lambda seconds: {}
    # This runs a query without SQLAlchemy. It takes the driver's connection, the SQL and the timeout in seconds.
    run: Callable[[Any, str, int], list[tuple[Any, ...]]] | None = None
    in_process: bool = False  # An embedded engine has no timeout of its own, so a timer interrupts its queries.


def _standard(table: str, shown: str, order: str = "") -> str:
    names = "table_catalog, table_schema, table_name"
    return f"SELECT {names}, {shown} FROM {table} WHERE LOWER(table_name) IN ({{names}}){order}"


def _tables(table: str, rows: str = "NULL", marker: str = "NULL", generation: str = "NULL") -> str:
    return _standard(table, f"table_type = 'VIEW', {rows}, {generation}, {marker}")


def _columns(table: str, kind: str = "data_type") -> str:
    return _standard(table, f"column_name, {kind}", " ORDER BY ordinal_position")


def _run_on_bigquery(connection: Any, sql: str, seconds: int) -> list[tuple[Any, ...]]:
    """Calls BigQuery's client directly, because a cursor would retry a failing request for 40 minutes."""
    from google.cloud import bigquery

    rows = connection._client.query_and_wait(
        sql,
        job_config=bigquery.QueryJobConfig(job_timeout_ms=seconds * 1000),
        api_timeout=seconds + 3,
        retry=bigquery.DEFAULT_RETRY.with_timeout(min(seconds, 5)),
        job_retry=None,
    )
    return [row.values() for row in rows]


def _mysql(timeouts: Callable[[int], str]) -> Engine:
    return Engine(
        dialect="mysql",
        driver="mysql+pymysql",
        extra="mysql",
        tables=_tables("information_schema.tables", "table_rows", "update_time").replace("table_catalog", "NULL"),
        columns=_columns("information_schema.columns").replace("table_catalog", "NULL"),
        implied_prefix="def.",
        typed_literals=False,
        guards=lambda seconds: [f"SET {timeouts(seconds)}, time_zone = '+00:00'", "START TRANSACTION READ ONLY"],
        transactions=True,
        connect_args=lambda seconds: {"connect_timeout": 10, "read_timeout": seconds + 10},
    )


_RELATIONS = "pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace"
_WANTED = "c.relkind IN ('r', 'p', 'm', 'v', 'f') AND c.relpersistence <> 't' AND LOWER(c.relname) IN ({names})"

POSTGRESQL = Engine(
    dialect="postgres",
    driver="postgresql+psycopg",
    tables=(
        "SELECT current_database(), n.nspname, c.relname, c.relkind = 'v',"
        " CASE WHEN c.relkind IN ('r', 'm') AND c.reltuples > 0 THEN GREATEST(c.reltuples, s.n_live_tup) END,"
        " c.relfilenode, s.n_tup_ins + s.n_tup_upd + s.n_tup_del"
        f" FROM {_RELATIONS} LEFT JOIN pg_catalog.pg_stat_all_tables s ON s.relid = c.oid WHERE {_WANTED}"
    ),
    columns=(
        "SELECT current_database(), n.nspname, c.relname, a.attname, format_type(a.atttypid, a.atttypmod)"
        f" FROM {_RELATIONS} JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid"
        f" WHERE {_WANTED} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"
    ),
    listable="NOT c.relispartition",
    # Compiling the many aggregates of a profile would take longer than running them.
    guards=lambda seconds: [
        "BEGIN READ ONLY",
        f"SET LOCAL statement_timeout = {seconds * 1000}",
        "SET LOCAL jit = off",
    ],
    transactions=True,
    connect_args=lambda seconds: {
        "connect_timeout": 10,
        "application_name": "lineage-observe",
        "prepare_threshold": None,
    },
)
# MySQL 8 would otherwise answer from statistics that are up to a day old.
MYSQL = _mysql(lambda seconds: f"max_execution_time = {seconds * 1000}, information_schema_stats_expiry = 0")
MARIADB = _mysql(lambda seconds: f"max_statement_time = {seconds}")
DUCKDB = Engine(
    dialect="duckdb",
    driver="duckdb",
    extra="duckdb",
    tables=_tables("information_schema.tables"),
    columns=_columns("information_schema.columns"),
    connect_args=lambda seconds: {
        "read_only": True,
        "config": {"enable_external_access": False, "autoinstall_known_extensions": False},
    },
    in_process=True,
)
SQLITE = Engine(
    dialect="sqlite",
    driver="sqlite",
    tables=(
        "SELECT NULL, NULL, name, type = 'view', NULL, NULL, NULL FROM sqlite_master"
        " WHERE type IN ('table', 'view') AND LOWER(name) IN ({names})"
    ),
    columns=(
        "SELECT NULL, NULL, t.name, c.name, c.type FROM sqlite_master t, pragma_table_info(t.name) c"
        " WHERE LOWER(t.name) IN ({names}) ORDER BY c.cid"
    ),
    implied_prefix="main.",
    typed_literals=False,
    in_process=True,
)
SNOWFLAKE = Engine(
    dialect="snowflake",
    driver="snowflake",
    extra="snowflake",
    # LAST_ALTERED also rises with a comment, with maintenance and with a statement that changes no row, unlike BYTES.
    tables=_tables(
        "{place}information_schema.tables",
        "row_count",
        "last_altered",
        "DATE_PART(epoch_second, created) || '/' || bytes",
    ),
    columns=_columns("{place}information_schema.columns"),
    place=lambda parts: tuple(part.upper() for part in parts[-3:-2]),
    exact_rows=True,
    marker="eager",
    connect_args=lambda seconds: {
        "login_timeout": 10,
        "session_parameters": {"STATEMENT_TIMEOUT_IN_SECONDS": seconds, "CLIENT_TELEMETRY_ENABLED": False},
    },
)
BIGQUERY = Engine(
    dialect="bigquery",
    driver="bigquery",
    extra="bigquery",
    tables=(
        "SELECT project_id, dataset_id, table_id, type = 2, IF(type = 1, row_count, NULL), NULL,"
        " TIMESTAMP_MILLIS(last_modified_time) FROM {place}__TABLES__ WHERE LOWER(table_id) IN ({names})"
        " OR REGEXP_REPLACE(LOWER(table_id), '{shard}', '*') IN ({names})"
    ),
    columns=_columns(
        "{place}INFORMATION_SCHEMA.COLUMNS",
        "data_type, is_partitioning_column = 'YES' AND table_name IN (SELECT table_name"
        " FROM {place}INFORMATION_SCHEMA.TABLE_OPTIONS"
        " WHERE option_name = 'require_partition_filter' AND LOWER(option_value) = 'true')",
    ),
    place=lambda parts: tuple(parts[-3:-1]),
    marker="late",
    shards=True,
    connect_args=lambda seconds: {"prefer_bqstorage_client": False},
    run=_run_on_bigquery,
)
REDSHIFT = Engine(
    dialect="redshift",
    driver="redshift+redshift_connector",
    extra="redshift",
    tables=_tables("svv_tables"),
    columns=_columns("svv_columns"),
    guards=lambda seconds: [f"SET statement_timeout TO {seconds * 1000}", "BEGIN READ ONLY"],
    transactions=True,
    connect_args=lambda seconds: {"timeout": seconds + 10},
)
DATABRICKS = Engine(
    dialect="databricks",
    driver="databricks",
    extra="databricks",
    tables=_tables("{place}information_schema.tables"),
    columns=_columns("{place}information_schema.columns", "full_data_type"),
    place=lambda parts: tuple(part.lower() for part in parts[-3:-2]),
    guards=lambda seconds: [f"SET STATEMENT_TIMEOUT = {seconds}"],
    connect_args=lambda seconds: {"enable_telemetry": False},
)
TRINO = Engine(
    dialect="trino",
    driver="trino",
    extra="trino",
    tables=_tables("{place}information_schema.tables"),
    columns=_columns("{place}information_schema.columns"),
    place=DATABRICKS.place,
    precision="(6)",
    guards=lambda seconds: [f"SET SESSION query_max_execution_time = '{seconds}s'"],
)

# The keys are the schemes of URLs.
ENGINES = {
    "postgresql": POSTGRESQL,
    "postgres": POSTGRESQL,
    "mysql": MYSQL,
    "mariadb": MARIADB,
    "duckdb": DUCKDB,
    "sqlite": SQLITE,
    "snowflake": SNOWFLAKE,
    "bigquery": BIGQUERY,
    "redshift": REDSHIFT,
    "databricks": DATABRICKS,
    "trino": TRINO,
}
