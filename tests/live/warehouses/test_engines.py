"""Each real engine, through its real driver, from a failed check to the email that names the verified origin."""

import json
import uuid
from contextlib import ExitStack

import pytest
from django.core.management import CommandError, call_command

from lineage.store.models import Observation
from observe.warehouses.errors import NoAnswerError, UnavailableError
from observe.warehouses.models import Connection, Query
from tests.checks.support import add, load, statuses
from tests.live.warehouses.servers import FakeSnow, MySql, RedshiftRelay, Trino
from tests.support.events import assertion, at, checked, event
from tests.support.services import free_port
from tests.support.world import (
    table,
    world,  # noqa: F401
)
from tests.warehouses.orders import STORES, check_history, check_wide_sample, insert, make_orders, orders_of
from tests.warehouses.recorders import Databricks
from tests.warehouses.support import Shop, evidence, only_loopback, session, verdict  # noqa: F401
from tests.warehouses.test_lookups import compares_rows

SERVERS = {"mysql": MySql, "trino": Trino, "snowflake": FakeSnow}
# PostgreSQL stands in for Redshift, with Redshift's two views of the catalogue.
REDSHIFT_VIEWS = [
    f"CREATE VIEW svv_{name} AS SELECT * FROM information_schema.{name}" for name in ("tables", "columns")
]
REDSHIFT_STRTOL = "CREATE FUNCTION strtol(t TEXT, base INT) RETURNS INT RETURN ('x' || lpad(t, 8, '0'))::BIT(32)::INT"
# Trino's tables in memory take no UPDATE.
FAULT = [
    "CREATE TABLE broken AS SELECT id, CASE WHEN id > 4 THEN n END AS n FROM prices",
    "DROP TABLE prices",
    "CREATE TABLE prices AS SELECT * FROM broken",
]


@pytest.fixture(scope="module")
def server_of(tmp_path_factory):
    """Starts each server when a test first asks for it."""
    started = {}

    def server_of(engine):
        if engine not in started:
            started[engine] = stack.enter_context(SERVERS[engine](tmp_path_factory.mktemp(engine)))
        return started[engine]

    with ExitStack() as stack:
        yield server_of


class LiveShop(Shop):
    def __init__(self, world, engine, server):  # noqa: F811
        self.world, self.engine, self.server, self.database = world, engine, server, f"shop_{uuid.uuid4().hex}"
        self.url = server.database(self.database)

    def _open(self):
        return self.server.open(self.database)


@pytest.fixture
def shop(request, engine, server_of, world, tmp_path, monkeypatch):  # noqa: F811
    if engine == "redshift":
        shop = Shop(world, "postgresql", tmp_path, request.getfixturevalue("postgres"))
        shop.run(*REDSHIFT_VIEWS)
        with shop._open() as connection:
            connection.execute(REDSHIFT_STRTOL)
        relay = RedshiftRelay(shop.server)
        request.addfinalizer(relay.shutdown)
        database = shop.url.rpartition("/")[2]
        monkeypatch.setenv("SHOP_URL", f"redshift://observe@127.0.0.1:{relay.port}/{database}?ssl=false")
        return shop
    shop = LiveShop(world, engine, server_of(engine))
    monkeypatch.setenv("SHOP_URL", shop.url)
    request.addfinalizer(lambda: shop.server.drop(shop.database))
    return shop


@pytest.mark.parametrize("engine", [*SERVERS, "redshift"])
def test_the_first_email_has_the_verified_origin(shop):
    shop.connect()
    shop.two_sources(FAULT)
    shop.world.wait(60)
    assert verdict() == ("prices", True, "high"), evidence()
    assert "Verified: prices.n is null in 4 rows that feed all 4 failing rows, and in none of the 36 others." in (
        " ".join(shop.world.text().replace("`", "").split())
    )
    assert not Query.objects.exclude(error="").exists()


@pytest.mark.parametrize("engine", [*SERVERS, "redshift"])
def test_the_rows_of_a_small_table_are_compared(shop):
    compares_rows(shop)


@pytest.mark.parametrize("engine", [*SERVERS, "redshift"])
def test_each_kind_of_check_runs(shop):
    make_orders(shop, 1, count=10)
    shop.fill("stores", "store VARCHAR(20)", [(store,) for store in STORES])
    shop.connect(timeout="5m")
    checks = {
        "filled": {"column": "cents", "not_null": True, "window": "1d", "time_column": "made_at"},
        "pair": {"columns": ["id", "method"], "unique": True},
        "known": {"column": "method", "one_of": ["card", "cash"]},
        "ranged": {"column": "weight", "min": 1, "max": 3},
        "found": {"column": "store", "references": table("stores")},
        "counted": {"min_rows": 1, "max_rows": 10},
        "fresh": {"column": "made_at", "max_age": "8h"},
    }
    add(shop, **checks)
    assert statuses() == dict.fromkeys(checks, "passed")

    bad = {"cents": None, "method": "gift", "weight": 3.5, "store": "Rome"}
    insert(shop, "orders", orders_of(0, 1, lambda row: bad) * 2)
    shop.world.jump(at(600, 1))
    load(shop)

    assert statuses() == dict.fromkeys(checks, "failed")


@pytest.mark.parametrize("engine", [*SERVERS, "redshift"])
def test_the_history_of_a_table_shows_each_kind_of_fault(shop):
    check_history(shop)


@pytest.mark.parametrize("engine", [*SERVERS, "redshift"])
def test_the_history_of_a_wide_table_is_sampled(shop, monkeypatch):
    check_wide_sample(shop, monkeypatch)


@pytest.mark.parametrize(
    ("engine", "kind"),
    [
        ("trino", "TIMESTAMP(6)"),
        ("trino", "TIMESTAMP(9)"),
        ("trino", "TIMESTAMPTZ(9)"),
        ("mysql", "TIMESTAMP(6)"),
        ("snowflake", "TIMESTAMP(6)"),
        ("redshift", "TIMESTAMP(6)"),
    ],
)
def test_the_newest_rows_are_among_the_recent_ones(shop, kind):
    shop.fill("numbers", "n INT", [(n,) for n in range(100)])
    shop.run(f"CREATE TABLE hits AS SELECT n, CAST('2026-08-31 10:00:00.123456389' AS {kind}) AS seen FROM numbers")
    shop.connect(measure=True, tables=[{"name": "hits", "time_column": "seen"}])
    seen = Observation.objects.get()
    assert (seen.row_count, seen.profile.get("rows"), seen.profile["columns"]["n"]["mean"]) == (100, 100, 49.5)


@pytest.mark.parametrize("engine", ["trino"])
@pytest.mark.parametrize(
    ("kind", "good", "bad"), [("BOOLEAN", True, False), ("UUID", uuid.UUID(int=1), uuid.UUID(int=2))]
)
def test_booleans_and_uuids_are_compared_in_their_own_type(shop, kind, good, bad):
    rows = " UNION ALL ".join(f"SELECT CAST('{value}' AS {kind}) AS v" for value in (good, good, bad))
    shop.run(f"CREATE TABLE flags AS {rows}")
    shop.connect()
    failed = assertion("in_set", "v", False, expected=json.dumps([good], default=str))
    shop.world.send(event("check", at(-1), inputs=[checked("flags", failed)]))
    assert "Verified: 1 of 3 rows of `flags.v` is other than" in evidence()


SLOW = {
    "mysql": "SELECT COUNT(*) FROM numbers WHERE SLEEP(5) = 0",
    "trino": f"SELECT SUM(a.n * b.n * c.n * d.n * e.n % 7) FROM {', '.join(f'numbers {one}' for one in 'abcde')}",
    "redshift": "SELECT pg_sleep(60)",
}


@pytest.mark.parametrize("engine", SLOW)
def test_a_failed_query_keeps_its_reason_and_the_session_goes_on(shop, engine):
    shop.fill("numbers", "n BIGINT", [(n,) for n in range(100)])
    shop.connect(timeout="2s")
    with session() as own:
        with pytest.raises(NoAnswerError, match=r"the warehouse said: .*(Table|relation) … does(n't| not) exist"):
            own.fetch("SELECT * FROM missing")
        with pytest.raises(NoAnswerError, match="ran past the timeout"):
            own.fetch(SLOW[engine])
        assert own.fetch("SELECT COUNT(*) FROM numbers") == [(100,)]
    assert Connection.objects.get().error == ""


@pytest.mark.parametrize("url", ["trino://reader@127.0.0.1:{port}/memory", "redshift://reader@127.0.0.1:{port}/shop"])
def test_an_outage_shows_as_a_broken_connection(world, monkeypatch, url):  # noqa: F811
    monkeypatch.setenv("SHOP_URL", url.format(port=free_port()))
    world.apply(connections=[{"name": "main", "namespace": "shop", "url_from": "SHOP_URL", "tables": ["orders"]}])
    assert "Connection refused" in Connection.objects.get().error


@pytest.mark.parametrize("engine", ["trino"])
def test_refused_credentials_show_as_a_broken_connection(shop, monkeypatch):
    """A Trino with no TLS refuses every password."""
    monkeypatch.setenv("SHOP_URL", f"{shop.url.replace('reader@', 'reader:Hunter22x@')}?allow_insecure_auth=true")
    shop.connect()
    with session() as own, pytest.raises(UnavailableError):
        own.fetch("SELECT 1")
    assert "Password not allowed" in Connection.objects.get().error


def test_databricks_signs_in_with_oauth_and_says_that_its_warehouse_is_not_ready(world, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr("observe.warehouses.sign_in.SIGN_IN_SECONDS", 3)
    world.traveller.move_to(at(), tick=True)  # The driver times its retries by the clock.
    with Databricks(tmp_path, monkeypatch) as workspace:
        monkeypatch.setenv("SHOP_URL", workspace.url)
        world.apply(connections=[{"name": "main", "namespace": "shop", "url_from": "SHOP_URL", "measure": False}])
        with pytest.raises(CommandError, match="cannot be used"):
            call_command("connection", "test", "main")
    assert "max retry duration" in Connection.objects.get().error
    sent = {(path, headers["Authorization"]) for path, headers, _ in workspace.requests[1:]}
    assert sent == {("/sql/1.0/warehouses/abc", "Bearer made-up")}
