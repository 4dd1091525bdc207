import pytest

from lineage_observe_client.errors import InputError, scrub
from lineage_observe_client.naming import file_dataset
from lineage_observe_client.soda.common import connection_of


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
