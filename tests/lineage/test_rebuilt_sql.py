"""SQL for a warehouse is built from allowed parts of an event's SQL, and reads only the tables that it is given."""

import random

import duckdb
import pytest

from lineage.sql.rebuilt.queries import rebuild
from lineage.sql.rebuilt.resolving import Known, Setting
from lineage.sql.rebuilt.templates import fill, slot
from lineage.sql.rebuilt.ties import Link, Read, ties_of

TABLES = (Known(("shop.orders",), ("id", "user_id", "day", "cents")), Known(("shop.users",), ("id", "name")))
MART = Known(("shop.mart",), ("a", "b"))
CHECK, MODEL = Setting("postgres", TABLES), Setting("postgres", (*TABLES, MART), 2)


def built(sql, setting=CHECK):
    return fill(rebuild(sql, setting).sql, lambda place: setting.tables[int(place)].names[0])


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM shop.secrets",
        "SELECT id FROM shop.orders WHERE id IN (SELECT id FROM secrets)",
        "WITH a AS (SELECT * FROM secrets), secrets AS (SELECT 1 AS id) SELECT * FROM a",
        "WITH RECURSIVE a AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM a) SELECT * FROM a",
        "WITH gone AS (DELETE FROM shop.orders RETURNING id) SELECT * FROM gone",
        "SELECT id INTO copy FROM shop.orders",
        "SELECT id FROM shop.orders FOR UPDATE",
        "SELECT pg_sleep(9) FROM shop.orders",
        "SELECT g.pg_sleep + 1 FROM generate_series(9, 9) AS g",
        "SELECT id + 1 FROM shop.orders o ORDER BY o.pg_typeof",
        "SELECT private.lower(name) FROM shop.users",
        "SELECT current_user FROM shop.orders",
        "SELECT CAST(name AS regclass) FROM shop.users",
        "SELECT CAST(name AS own_type) FROM shop.users",
        "SELECT * FROM read_csv('/etc/passwd')",
        "SELECT date_trunc('day'', day) FROM secrets --', day) FROM shop.orders",
        r"SELECT id + 1 FROM shop.users WHERE name = 'a\'",
        "SELECT id + 1 FROM shop.orders; SELECT id + 1 FROM shop.users",
        "DROP TABLE shop.orders",
        "not SQL at all (",
    ],
)
def test_anything_that_is_not_allowed_gets_no_query(sql):
    assert built(sql) == ""


def test_no_comment_alias_or_other_statement_of_the_event_is_kept():
    sql = built(
        "DROP TABLE x; WITH mine AS (SELECT id /* hello */ FROM shop.orders theirs) SELECT id + 1 AS n FROM mine"
    )
    assert sql.endswith('SELECT "source_0"."id" + 1 AS "n" FROM "cte_0" AS "source_0"')
    assert not any(word in sql for word in ("DROP", "hello", "mine", "theirs"))


def test_a_check_that_shows_one_column_gets_the_whole_rows():
    assert rebuild("SELECT cents FROM shop.orders WHERE cents IS NULL", CHECK).columns == TABLES[0].columns


def test_an_incremental_model_is_built_whole_under_the_names_that_it_inserts():
    sql = "INSERT INTO shop.mart SELECT id, day FROM shop.orders WHERE cents > 0 AND day > (SELECT MAX(b) FROM mart)"
    assert (rebuild(sql, MODEL).columns, len(rebuild(sql, MODEL).filters)) == (("a", "b"), 1)
    assert "shop.mart" not in built(sql, MODEL)
    assert '"cents" > 0' in built(sql, MODEL)


QUERIES = [
    "WITH c AS (WITH f AS (SELECT * FROM shop.users) SELECT * FROM f), f AS (SELECT id FROM shop.orders) "
    "SELECT c.name, f.id FROM c JOIN f USING (id)",
    "SELECT u.name, SUM(cents) FILTER (WHERE day > 2) AS s FROM shop.orders o LEFT JOIN shop.users u "
    "ON u.id = o.user_id GROUP BY 1",
    "SELECT id, LAG(cents) OVER w AS c FROM shop.orders WINDOW w AS (PARTITION BY user_id ORDER BY id)",
    "SELECT id + 0 AS n FROM shop.users u WHERE NOT EXISTS (SELECT 1 FROM shop.orders o WHERE o.user_id = u.id)",
    "SELECT 'o' AS kind, id, id AS other FROM shop.orders UNION ALL SELECT 'u', id, id FROM shop.users",
]


@pytest.mark.parametrize("sql", QUERIES)
def test_a_rebuilt_query_gives_the_rows_of_the_original(sql):
    chance, db = random.Random(5), duckdb.connect()
    db.execute("CREATE SCHEMA shop; CREATE TABLE shop.orders (id INT, user_id INT, day INT, cents INT)")
    db.execute("CREATE TABLE shop.users AS SELECT range AS id, 'u' || range % 7 AS name FROM range(20)")
    rows = [(id, chance.randrange(25), chance.randrange(5), chance.choice([None, 5, 70])) for id in range(30)]
    db.executemany("INSERT INTO shop.orders VALUES (?, ?, ?, ?)", rows)
    own, rebuilt = (
        sorted(db.execute(one).fetchall(), key=repr) for one in (sql, built(sql, Setting("duckdb", TABLES)))
    )
    assert own
    assert rebuilt == own


def test_keys_are_kept_where_the_rest_of_a_query_could_not_be_run():
    ties = ties_of(
        "WITH o AS (SELECT user_id, day + 1 AS next, own_function(cents) AS odd FROM shop.orders) "
        "SELECT o.next, o.odd, 9 / u.id AS n FROM o LEFT JOIN shop.users u ON u.id = o.user_id",
        MODEL,
    )
    assert ties.reads == (Read(0, optional=False), Read(1, optional=True))
    assert ties.links == (Link((0, 1), (slot("user_id"),), (slot("id"),)),)
    assert (ties.columns["next"], ties.columns["odd"]) == (((0, f"{slot('day')} + 1"),), ())
    assert ties.divisors == ((1, slot("id")),)


def test_the_branches_of_a_union_are_matched_by_position():
    ties = ties_of("SELECT id, user_id, day FROM shop.orders UNION ALL SELECT id, id, name FROM shop.users", MODEL)
    assert ties.columns["day"] == ((0, slot("day")), (1, slot("name")))
