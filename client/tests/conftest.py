import pytest

from events import Events
from servers import Postgres, serving

SHOP = """
CREATE SCHEMA raw;
CREATE TABLE raw.orders AS
SELECT i AS id, i % 5 + 1 AS customer_id, CASE WHEN i > 2 THEN i * 10 END AS amount, 'private-' || i % 3 AS note,
       DATE '2026-03-01' + i % 2 AS day, now() - interval '10 hours' AS loaded_at
FROM generate_series(1, 20) i;
CREATE TABLE raw.customers AS SELECT i AS id, now() AS loaded_at FROM generate_series(1, 5) i;
CREATE TABLE products AS SELECT 1 AS id;
"""


@pytest.fixture(scope="session")
def postgres():
    """Two of the twenty orders have no amount, and no event may hold an order's note."""
    with Postgres() as server:
        server.sql(SHOP)
        yield server


@pytest.fixture
def events(monkeypatch):
    received = Events()
    with serving(received.receive) as url:
        monkeypatch.setenv("OPENLINEAGE_URL", url)
        yield received
    received.assert_nothing_private()


@pytest.fixture
def duckdb_file(tmp_path, monkeypatch):
    """A database with one order, in the working folder."""
    import duckdb

    monkeypatch.chdir(tmp_path)
    with duckdb.connect("shop.duckdb") as connection:
        connection.sql("CREATE TABLE orders AS SELECT 1 AS id, now()::timestamp AS loaded_at")
    return "shop.duckdb"
