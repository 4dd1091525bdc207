import pytest

from lineage_observe_client.errors import InputError, scrub
from lineage_observe_client.locations import file_dataset
from lineage_observe_client.soda.common import connection_of

BLOBS = "wasbs://raw@shop.blob.core.windows.net"


@pytest.mark.parametrize(
    ("settings", "table", "expected"),
    [
        ({"type": "postgres", "host": "db", "database": "shop"}, "orders", "postgres://db:5432 shop.public.orders"),
        ({"type": "postgres", "host": "db", "database": "shop"}, 'raw."A.b"', "postgres://db:5432 shop.raw.A.b"),
        ({"type": "postgres", "host": "::1", "database": "shop"}, "a.b.c", "postgres://[::1]:5432 a.b.c"),
        ({"type": "mysql", "host": "db", "database": "shop"}, "orders", "mysql://db:3306 shop.orders"),
        ({"type": "sqlserver", "host": "db", "database": "shop"}, "[orders]", "mssql://db:1433 shop.dbo.orders"),
        ({"type": "snowflake", "account": "org-acct"}, "D.S.T", "snowflake://org-acct D.S.T"),
        ({"type": "snowflake", "account": "xy1.eu-west-1"}, "D.S.T", "snowflake://xy1.eu-west-1.aws D.S.T"),
        ({"type": "bigquery", "project_id": "p", "dataset": "d"}, "t", "bigquery p.d.t"),
        ({"type": "bigquery", "project_id": "p", "dataset": "d"}, "`q.e.t`", "bigquery q.e.t"),
        ({"type": "bigquery", "project_id": "p", "storage_project_id": "s"}, "d.t", "bigquery s.d.t"),
        ({"type": "duckdb", "path": "data/shop.v2.duckdb"}, "t", "duckdb://data/shop.v2.duckdb shop.main.t"),
        ({"type": "duckdb", "database": "/data/shop.db"}, "raw.t", "duckdb:///data/shop.db shop.raw.t"),
        ({"type": "duckdb", "path": ":memory:"}, "t", "duckdb://:memory: memory.main.t"),
        ({"type": "duckdb", "path": "md:shop?motherduck_token=secret"}, "t", "duckdb://md:shop shop.main.t"),
        ({"type": "duckdb", "path": "s3://lake/orders.parquet"}, "orders", "s3://lake orders.parquet"),
        ({"type": "trino", "host": "db", "catalog": "hive"}, "s.t", "trino://db:443 hive.s.t"),
        ({"type": "trino", "host": "db", "port": 8080}, "c.s.t", "trino://db:8080 c.s.t"),
        (
            {"type": "databricks", "host": "https://w.example/", "catalog": "c"},
            "t",
            "databricks://w.example c.default.t",
        ),
        (
            {"type": "athena", "region_name": "eu-west-1", "database": "shop", "schema": "shop"},
            "t",
            "awsathena://athena.eu-west-1.amazonaws.com awsdatacatalog.shop.t",
        ),
        ({"type": "synapse", "host": "tcp:db,1444", "database": "shop"}, "t", "mssql://db:1444 shop.dbo.t"),
        (
            {"type": "fabric", "host": "A-B.z8b.datawarehouse.fabric.microsoft.com", "port": 1433, "database": "shop"},
            "t",
            "fabric-warehouse://a-b.datawarehouse.fabric.microsoft.com shop.dbo.t",
        ),
        (
            {"type": "postgres", "connection": {"connection_string": "postgresql://u:p@db:6/x"}},
            "a.b.c",
            "postgres://db:6 a.b.c",
        ),
    ],
)
def test_names_tables(settings, table, expected):
    assert " ".join(connection_of(settings).table(table)) == expected


@pytest.mark.parametrize("host", ["${NOT_SET_ANYWHERE}", "${env.NOT_SET_ANYWHERE}", "${var.NOT_SET_ANYWHERE}"])
def test_a_variable_without_a_value_is_named(host):
    with pytest.raises(InputError, match="NOT_SET_ANYWHERE"):
        connection_of({"type": "postgres", "host": host})


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("/data/a.csv", ("file", "/data/a.csv")),
        ("/data/in/../a#1.csv", ("file", "/data/a#1.csv")),
        ("file://localhost/data/a%20b.csv", ("file", "/data/a b.csv")),
        ("file://nas/data/a.csv", ("file://nas", "/data/a.csv")),
        ("/dbfs/mnt/a.csv", ("dbfs", "/mnt/a.csv")),
        ("dbfs:/mnt/a.csv", ("dbfs", "/mnt/a.csv")),
        ("dbfs:///mnt/orders/", ("dbfs", "/mnt/orders")),
        ("/dbfs-copy/a.csv", ("file", "/dbfs-copy/a.csv")),
        ("hdfs://node:8020/data/orders/", ("hdfs://node:8020", "/data/orders")),
        ("hdfs:///data/orders", ("hdfs", "/data/orders")),
        ("shop.blob.core.windows.net/raw/in/a.csv", (BLOBS, "in/a.csv")),
        ("https://shop.blob.core.windows.net/raw/in/a%20b.csv?sig=secret", (BLOBS, "in/a b.csv")),
        (f"{BLOBS}/in/a.csv", (BLOBS, "in/a.csv")),
        ("https://shop.dfs.core.windows.net/raw/a.csv", ("abfss://raw@shop.dfs.core.windows.net", "a.csv")),
        ("https://my.bucket.s3.eu-west-1.amazonaws.com/a.csv?X-Amz-Signature=secret", ("s3://my.bucket", "a.csv")),
        ("https://s3.amazonaws.com/bucket/a.csv", ("s3://bucket", "a.csv")),
        ("https://storage.googleapis.com/bucket/a.csv", ("gs://bucket", "a.csv")),
        ("gs://bucket/in/a#1%20.csv", ("gs://bucket", "in/a#1%20.csv")),
        ("s3://bucket/", ("s3://bucket", "/")),
        ("s3a://bucket/in/a.csv", ("s3://bucket", "in/a.csv")),
        ("https://user:secret@files.example/a.csv?signature=secret", ("https://files.example", "a.csv")),
    ],
)
def test_names_files(location, expected):
    assert file_dataset(location) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("No route to postgresql://shop:p@ss@db/shop", "No route to postgresql://***@db/shop"),
        ("Bad dsn host=db password='a b' port=1", "Bad dsn host=db password=*** port=1"),
        ('invalid input syntax for type integer: "ann@example.com"', "invalid input syntax for type integer: ***"),
        ('column "amount" does not exist\n[parameters: (1, 2)]', 'column "amount" does not exist'),
    ],
)
def test_errors_lose_credentials_and_cells(message, expected):
    assert scrub(message) == expected
