"""The SQL for the engines that cannot be run here. It is compared with text that follows each one's documentation."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
import sqlglot

from observe.warehouses.days.plan import Plan
from observe.warehouses.days.profiling import profile_days
from observe.warehouses.days.queries import Span
from observe.warehouses.engines import ENGINES
from observe.warehouses.finder import find_tables
from observe.warehouses.lookups import take_checksums
from observe.warehouses.models import Connection
from observe.warehouses.tables import Allowed, Rows
from tests.support.events import at

# Each has the catalogue's spelling of the table and of its types, and then the parts of the SQL that are its own.
CASES = {
    "snowflake": (
        ["SHOP", "RAW", "ORDERS"], "NUMBER", "TIMESTAMP_LTZ",
        '"SHOP".information_schema.tables', '"SHOP"."RAW"."ORDERS"', 'AVG(CAST("n" AS DOUBLE))',
        "\"at\" > CAST('2026-09-01 00:00:00+00:00' AS TIMESTAMPTZ)",
    ),
    "bigquery": (
        ["shop", "raw", "orders"], "INT64", "TIMESTAMP",
        "`shop`.`raw`.__TABLES__", "`shop`.`raw`.`orders`", "AVG(CAST(`n` AS FLOAT64))",
        "`at` > CAST('2026-09-01 00:00:00+00:00' AS TIMESTAMP)",
    ),
    "redshift": (
        ["shop", "raw", "orders"], "bigint", "timestamp without time zone",
        "svv_tables", '"shop"."raw"."orders"', 'AVG(CAST("n" AS DOUBLE PRECISION))',
        "\"at\" > CAST('2026-09-01 00:00:00' AS TIMESTAMP)",
    ),
    "databricks": (
        ["shop", "raw", "orders"], "decimal(10,2)", "timestamp_ntz",
        "`shop`.information_schema.tables", "`shop`.`raw`.`orders`", "AVG(CAST(`n` AS DOUBLE))",
        "`at` > CAST('2026-09-01 00:00:00' AS TIMESTAMP_NTZ)",
    ),
    "trino": (
        ["shop", "raw", "orders"], "bigint", "timestamp(3) with time zone",
        '"shop".information_schema.tables', '"shop"."raw"."orders"', 'AVG(CAST("n" AS DOUBLE))',
        "\"at\" > CAST('2026-09-01 00:00:00+00:00' AS TIMESTAMP(6) WITH TIME ZONE)",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_sql_is_in_the_engines_own_dialect(name):
    parts, number, time, catalogue, source, mean, recent = CASES[name]
    replies = [
        [(*parts, False, 10, None, None)],
        [(*parts, "n", number), (*parts, "at", time)],
        [(10, 0, 1.0, 2.0, 1.5)],
        [(10, 1, 1)],
    ]
    asked = []
    session = SimpleNamespace(
        engine=ENGINES[name], connection=Connection(), fetch=lambda sql: asked.append(sql) or replies.pop(0)
    )
    table = find_tables(session, ["shop.raw.orders"])["shop.raw.orders"]
    rows = Rows("at", at(), at() + timedelta(days=1))

    assert table.profile(["n"], rows, values=True)[1]["n"].mean == 1.5
    assert table.count_outside("n", Allowed(((">=", -1.5),)), rows) == (10, 1, 1)
    assert f"FROM {catalogue} WHERE" in asked[0]
    assert f"{mean} FROM {source} WHERE {recent} AND" in asked[2]
    assert " < -1.5 THEN 1 END)" in asked[3]


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("bigquery", "FARM_FINGERPRINT(COALESCE(CAST(`n` AS STRING), '(null)')) & 16777215"),
        ("databricks", "CRC32(CAST(COALESCE(CAST(`n` AS STRING), '(null)') AS BINARY)) & 16777215"),
    ],
)
def test_checksums_are_in_the_engines_own_dialect_and_leave_out_nested_columns(name, key):
    parts, number, _, _, source, *_ = CASES[name]
    columns = [(*parts, "n", number), (*parts, "tags", "ARRAY<STRING>")]
    replies, asked = [[(*parts, False, 1, None, None)], columns, [(1, 1)], [(7, 1, 65_539, 7)]], []
    session = SimpleNamespace(
        engine=ENGINES[name],
        connection=Connection(),
        fetch=lambda sql: asked.append(sql) or replies.pop(0),
        forget=lambda: None,
    )
    table = find_tables(session, ["shop.raw.orders"])["shop.raw.orders"]
    assert take_checksums(table, ["n", "tags"], None).groups == {7: [1, 3]}
    assert asked[-1].startswith(f"SELECT {key}, COUNT(*), SUM(")
    assert asked[-1].endswith(f") FROM {source} GROUP BY 1 LIMIT 20000")


@pytest.mark.parametrize("name", ["bigquery", "databricks"])
def test_the_queries_of_a_day_parse_in_the_engines_that_nothing_stands_in_for(name):
    parts, number, time = CASES[name][:3]
    columns = [("n", number), ("at", time), ("store", "STRING"), ("is_gift", "BOOLEAN")]
    replies, asked = [[(*parts, False, 10, None, None)], [(*parts, *column) for column in columns]], []
    session = SimpleNamespace(
        engine=ENGINES[name],
        connection=Connection(show_values=True),
        fetch=lambda sql: asked.append(sql) or (replies.pop(0) if replies else []),
        forget=lambda: None,
    )
    table = find_tables(session, ["shop.raw.orders"])["shop.raw.orders"]
    plan = Plan(500, [key for key, _ in columns], ["n"], ["store", "is_gift"], ["store"], others=["n"])
    profile_days(Span(table, "at", at().date(), at(day=1).date(), 10**7), plan, {}, at(), print)

    assert len(asked[2:]) == 4
    for sql in asked[2:]:
        assert "UNIX_SECONDS(CAST(`at` AS TIMESTAMP))" in sql
        assert "`at` >= CAST('2026-09-01 00:00:00" in sql.partition("`shop`.`raw`.`orders` WHERE")[2]
        assert not list(sqlglot.parse_one(sql, name).find_all(sqlglot.exp.Command))
