import pytest

from lineage.events.facts import Recipe, Source
from lineage.graph.sql_tables import SqlTable
from lineage.graph.write_lineage import WriteLineage
from lineage.sql.analysis import analyse
from lineage.sql.diff import sql_diff

TABLES = {
    1: SqlTable(1, ["db.s.orders"], ["id", "customer_id", "amount"]),
    2: SqlTable(2, ["db.s.customers"], ["cid", "name"]),
}
NAMES = {1: "orders", 2: "customers"}


def wire(sql, dialect="", columns=(), **recipe):
    return WriteLineage(
        Recipe(inputs=(1, 2), **recipe), analyse(sql, dialect), SqlTable(3, ["db.s.out"], list(columns)), TABLES
    )


def sources(feeds):
    return sorted({f"{NAMES[feed.dataset_id]}.{feed.column}" for feed in feeds})


@pytest.mark.parametrize(
    ("sql", "dialect"),
    [
        ("INSERT INTO s.out (k, x) SELECT id, amount / 100 FROM s.orders", ""),
        ("INSERT INTO out SELECT id, amount FROM orders", ""),
        (
            "WITH a AS (SELECT * FROM s.orders), customers AS (SELECT amount AS y FROM a) SELECT y AS x FROM customers",
            "",
        ),
        ("SELECT amount AS x, name FROM s.orders JOIN s.customers ON cid = customer_id", ""),
        ("CREATE VIEW s.out (k, x) AS SELECT id, (SELECT max(amount) FROM s.orders) FROM s.orders", ""),
        ("MERGE INTO s.out t USING s.orders o ON t.k = o.id WHEN MATCHED THEN UPDATE SET x = o.amount", "snowflake"),
        ("MERGE INTO s.out t USING s.orders o ON t.k = o.id WHEN NOT MATCHED THEN INSERT (x) VALUES (o.amount)", ""),
        ("UPDATE s.out t SET x = o.amount FROM s.orders o WHERE o.id = t.k", "postgres"),
        ("DELETE FROM s.out WHERE k > 5; INSERT INTO s.out SELECT id, amount FROM s.orders", ""),
        ("CREATE TEMP TABLE t AS SELECT amount a FROM s.orders; INSERT INTO s.out (x) SELECT a FROM t", ""),
        ("CREATE TABLE s.new AS SELECT amount x FROM s.orders; DROP TABLE s.out; ALTER TABLE s.new RENAME TO out", ""),
        ("SELECT id k, amount x FROM s.orders UNION ALL SELECT 1, 2", ""),
        ("CREATE OR REPLACE TABLE `db.s.out` AS SELECT * EXCEPT (id), amount AS x FROM `db.s.orders`", "bigquery"),
        ("SELECT TOP 5 o.[Amount] AS [X] INTO s.out FROM [db].[s].[Orders] o", "mssql"),
        ("INSERT OVERWRITE TABLE s.out SELECT `id`, `amount` FROM s.orders", "spark"),
        ("SELECT amount:value::number AS x FROM s.orders QUALIFY row_number() OVER (ORDER BY id) = 1", "snowflake"),
    ],
)
def test_a_column_is_followed_to_its_source(sql, dialect):
    assert sources(wire(sql, dialect, ["k", "x"]).feeds("x")) == ["orders.amount"]


def test_select_star_lands_by_position_where_both_schemas_are_known():
    assert sources(wire("INSERT INTO s.out SELECT * FROM s.orders", columns="abc").feeds("c")) == ["orders.amount"]


def test_merge_of_every_column_passes_each_through():
    sql = "MERGE INTO s.out t USING s.orders o ON t.id = o.id WHEN NOT MATCHED THEN INSERT *"
    assert sources(wire(sql, "spark").feeds("amount")) == ["orders.amount"]


def test_join_and_filter_columns_decide_the_rows():
    lineage = wire("SELECT o.id FROM s.orders o LEFT JOIN s.customers c ON c.cid = o.customer_id WHERE o.amount > 0")
    assert sources(lineage.keys) == ["customers.cid", "orders.amount", "orders.customer_id"]
    assert lineage.roles == {1: "base", 2: "outer"}


def test_the_facet_serves_where_the_sql_will_not_parse():
    facet = {"x": (Source(2, "name"), Source(99, "of_a_cte"))}
    lineage = WriteLineage(
        Recipe((1, 2), columns=facet), analyse("DO $$ what $$ ((("), SqlTable(3, ["out"], []), TABLES
    )
    assert sources(lineage.feeds("x")) == ["customers.name"]
    assert lineage.feeds("other") is None


@pytest.mark.parametrize(
    "sql", ["(" * 5000 + "1", "SELECT " + "1 + " * 5000 + "1", "MERGE INTO", "\x00", "x" * 600_000]
)
def test_hostile_sql_gives_no_lineage_and_no_error(sql):
    assert analyse(sql).reads == ()


def test_aliases_ctes_and_the_order_of_terms_do_not_change_a_flow():
    plain = analyse("SELECT o.amount * 2 AS x FROM s.orders o WHERE o.id > 1 AND o.amount > 0").flows[""]
    other = analyse(
        "with t as (select * from s.orders where amount > 0) select 2 * (amount) x from t where id > 1"
    ).flows[""]
    assert (plain.named["x"].shape, plain.filters, plain.joins) == (other.named["x"].shape, other.filters, other.joins)


def test_layout_comments_and_dates_are_no_difference():
    assert sql_diff("select a from t where d = '2026-09-01'", "SELECT a -- why\nFROM t WHERE d = '2026-09-02'") is None
    assert sql_diff("select a\nfrom t", "select b\nfrom t").splitlines()[3:] == ["-select a", "+select b", " from t"]
