import pytest

from lineage.core.names import name_id

SAME = [
    (("postgres://db:5432", "shop.staging.orders"), ("postgresql://DB", "shop.STAGING.ORDERS")),
    (("postgres://127.0.0.1:5433", "a.b.c"), ("postgresql+psycopg2://user:[redacted]@localhost:5433/", 'a."b"."c"')),
    (("mssql://db:1433", "a.b.c"), ("jdbc:sqlserver://db", "[A].[b].[c]")),
    (("snowflake://acme-one", "DB.S.T"), ("snowflake://ACME-ONE.snowflakecomputing.com", "db.s.t")),
    (("redshift://main.eu-west-1:5439", "a.b.c"), ("redshift://main.x1.eu-west-1.redshift.amazonaws.com", "a.b.c")),
    (("s3://bucket", "in/a.csv"), ("s3a://bucket/", "/in/a.csv")),
    (("kafka://a:9092,b:9092", "topic"), ("kafka://b,a", "topic")),
    (("file", "/tmp/a"), ("file://", "/tmp/a")),
    (("dbfs", "/mnt/a"), ("dbfs:", "/mnt/a/")),
    (("s3://bucket", "wh/orders"), ("s3://bucket", "/wh/orders/")),
    (("wasbs://one@acme", "a"), ("abfss://one@acme.dfs.core.windows.net", "/a")),
    (("wasb://one@acme.blob.core.windows.net", "a"), ("abfs://one@acme.dfs.core.windows.net", "a")),
    (
        ("redshift://wg.eu-west-1", "a.b.c"),
        ("redshift://wg.1.eu-west-1.redshift-serverless.amazonaws.com:5439", "a.b.c"),
    ),
    (("vertica://db:5433/shop", "s.t"), ("vertica://db:5433/shop?LoginTimeout=5", "s.t")),
    (("mssql://db", "shop.dbo.t"), ("sqlserver://db:1433;databaseName=Shop;encrypt=true", "shop.dbo.t")),
    (("duckdb://md:shop", "a.b.c"), ("duckdb://md:shop?motherduck_token=[redacted]", "a.b.c")),
    (("bigquery", "p.d.hits_*"), ("bigquery", "`p.d.hits_20260901`")),
]
DIFFERENT = [
    (("postgres://db:5432", "a.b.c"), ("postgres://db:5433", "a.b.c")),
    (("postgres://db", "a.b.c"), ("postgres://db", "b.c")),
    (("s3://bucket", "in/A.csv"), ("s3://bucket", "in/a.csv")),
    (("bigquery", "p.d.Orders"), ("bigquery", "p.d.orders")),
    (("kafka://a", "Topic"), ("kafka://a", "topic")),
    (("mysql://db", "shop.Orders"), ("mysql://db", "shop.orders")),
    (("abfss://one@acme.dfs.core.windows.net", "a"), ("abfss://two@acme.dfs.core.windows.net", "a")),
    (("custom", "T"), ("custom", "t")),
    (("mssql://db;databaseName=a", "dbo.t"), ("mssql://db;databaseName=b", "dbo.t")),
    (("mssql://db;instanceName=a", "d.dbo.t"), ("mssql://db", "d.dbo.t")),
    (("postgres://db", "d.s.orders_20260901"), ("postgres://db", "d.s.orders_20260902")),
    (("bigquery", "p.d.orders_20260901"), ("bigquery", "p.d.orders")),
]


@pytest.mark.parametrize(("one", "other"), SAME)
def test_spellings_of_one_table_share_an_id(one, other):
    assert name_id(*one) == name_id(*other)


@pytest.mark.parametrize(("one", "other"), DIFFERENT)
def test_names_that_may_be_two_tables_stay_apart(one, other):
    assert name_id(*one) != name_id(*other)
