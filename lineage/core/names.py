"""Decides which spellings of a dataset's name are certainly the same table."""

import re
from functools import lru_cache
from typing import NamedTuple

from lineage.core.ids import make_id

SCHEME_SPELLINGS = {
    "postgresql": "postgres",
    "sqlserver": "mssql",
    "s3a": "s3",
    "s3n": "s3",
    "gcs": "gs",
    "abfs": "abfss",
    "wasb": "wasbs",
    "athena": "awsathena",
}
DEFAULT_PORTS = {
    "postgres": 5432,
    "mysql": 3306,
    "mariadb": 3306,
    "mssql": 1433,
    "oracle": 1521,
    "redshift": 5439,
    "teradata": 1025,
    "db2": 50000,
    "cassandra": 9042,
    "crate": 4200,
    "kafka": 9092,
    "hive": 9083,
    "hdfs": 8020,
    "mongodb": 27017,
    "snowflake": 443,
    "http": 80,
    "https": 443,
}
# In these stores an unquoted name means the same in any letter case. MySQL's table names follow its file system.
CASELESS = {
    "postgres", "redshift", "snowflake", "mssql", "oracle", "teradata", "db2", "trino", "presto", "hive", "awsathena",
    "databricks", "unitycatalog", "duckdb", "sqlite", "cassandra", "crate", "vertica", "spanner",
}  # fmt: skip
# In these, what stands before "@" is a container and not a user.
CONTAINER_SCHEMES = {"abfss", "wasbs"}
LOOPBACK = {"127.0.0.1": "localhost", "[::1]": "localhost"}
URL = re.compile(r"(?:jdbc:)?([a-z][a-z0-9_.-]*)(?:\+[\w-]+)?://([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
HOST_AND_PORT = re.compile(r"(.*?)(?::(\d{1,5}))?", re.DOTALL)
QUOTES = str.maketrans("", "", '"`[]')


class DatasetName(NamedTuple):
    """A dataset as an event spells it."""

    namespace: str
    name: str

    @property
    def id(self) -> int:
        return name_id(self.namespace, self.name)


@lru_cache(maxsize=4096)
def normalise_namespace(namespace: str) -> str:
    url = URL.fullmatch(namespace.strip())
    if not url:
        bare = namespace.strip()
        return bare.lower().rstrip(":") if bare.lower().rstrip(":") in ("file", "bigquery") else bare
    scheme = SCHEME_SPELLINGS.get(url[1].lower(), url[1].lower())
    authority = url[2].lower() if scheme in CONTAINER_SCHEMES else url[2].lower().rpartition("@")[2]
    hosts = ",".join(sorted(_host(scheme, host) for host in authority.split(",")))
    path = url[3].rstrip("/")
    if scheme in ("file", "bigquery") and not hosts and not path:
        return scheme
    return f"{scheme}://{hosts}{path}"


def _host(scheme: str, text: str) -> str:
    parts = HOST_AND_PORT.fullmatch(text.strip())
    assert parts
    host = LOOPBACK.get(parts[1], parts[1]).rstrip(".")
    if scheme == "snowflake":
        host = host.removesuffix(".snowflakecomputing.com")
    elif scheme == "redshift" and (cluster := re.fullmatch(r"([^.]+)\.[^.]+\.([^.]+)\.redshift\.amazonaws\.com", host)):
        host = f"{cluster[1]}.{cluster[2]}"
    return host if not parts[2] or int(parts[2]) == DEFAULT_PORTS.get(scheme) else f"{host}:{int(parts[2])}"


def scheme_of(namespace: str) -> str:
    return normalise_namespace(namespace).partition(":")[0]


def normalise(namespace: str, name: str) -> DatasetName:
    namespace, scheme = normalise_namespace(namespace), scheme_of(namespace)
    if scheme in CASELESS or namespace.startswith("arn:aws:glue:"):
        name = name.translate(QUOTES).lower()
    elif scheme in ("bigquery", "mysql", "mariadb"):
        name = name.replace("`", "")
    elif scheme in ("s3", "gs", *CONTAINER_SCHEMES):
        # Spark writes the key with the slash that follows the bucket, and Airflow without.
        name = name.removeprefix("/") or name
    return DatasetName(namespace, name)


@lru_cache(maxsize=16384)
def name_id(namespace: str, name: str) -> int:
    return make_id("dataset", *normalise(namespace, name))


def namespace_id(namespace: str) -> int:
    return make_id("namespace", normalise_namespace(namespace))


def sort_name(name: str) -> str:
    return name.lower()[:200]
