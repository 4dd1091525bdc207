"""What the real BigQuery client sends, and what becomes of its answers and errors."""

import json

import pytest
from django.core.management import CommandError, call_command

from lineage.store.models import Observation
from observe.warehouses.errors import NoAnswerError
from observe.warehouses.models import Connection, MeasuredTable, Query
from tests.support.events import assertion, at, checked, dataset, event
from tests.warehouses.recorders import BigQuery, private_key
from tests.warehouses.support import evidence, queries, session

pytestmark = pytest.mark.system
TWO_DAYS = "SELECT NULLIF(n, 0) AS n, DATE '2026-08-30' + CAST(n % 2 AS INT) AS day FROM range(10) t(n)"


@pytest.fixture
def bigquery(world, tmp_path, monkeypatch):
    def connect(options="", **terms):
        monkeypatch.setenv("SHOP_URL", f"bigquery://shop?credentials_path={tmp_path}/key.json{options}")
        usual = {"name": "main", "namespace": "bigquery", "url_from": "SHOP_URL", "measure": False}
        world.apply(connections=[usual | terms])

    with BigQuery() as server:
        address = f"http://127.0.0.1:{server.port}"
        key = {"client_email": "reader@example.org", "token_uri": f"{address}/token", "private_key": private_key()[1]}
        (tmp_path / "key.json").write_text(json.dumps(key))
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", address)
        server.connect = connect
        yield server


def fail(world, name, check=None):
    failed = checked(f"shop.raw.{name}", check or assertion("not_null", "n", False), namespace="bigquery")
    world.send(event("check", at(-1), inputs=[failed]))


@pytest.mark.parametrize(("options", "cap"), [("", 10 * 2**30), ("&maximum_bytes_billed=50000000", 50_000_000)])
def test_every_query_carries_the_cap_and_the_timeout(bigquery, world, options, cap):
    bigquery.create("orders", TWO_DAYS)
    bigquery.connect(options, timeout="45s")
    fail(world, "orders")
    assert "Verified: `shop.raw.orders.n` is null in 1 row that feeds the failing row" in evidence()
    sent = [(body["query"], body["maximumBytesBilled"], body["jobTimeoutMs"]) for body in bigquery.bodies("/queries")]
    assert sent == [(sql, str(cap), "45000") for sql in queries()]


def test_a_table_that_requires_a_partition_filter_gets_one_that_keeps_every_row(bigquery, world):
    bigquery.create("orders", f"{TWO_DAYS} UNION ALL SELECT NULL, NULL")
    bigquery.run("INSERT INTO shop.meta.table_options VALUES ('orders', 'require_partition_filter', 'true')")
    bigquery.connect(measure=True, tables=["shop.raw.orders"])
    fail(world, "orders")
    assert "is null in 2 rows that feed both failing rows, and in none of the 9 others" in evidence()
    assert not Query.objects.exclude(error="").exists()
    after_table = [rest for sql in queries() for rest in sql.split("`orders`")[1:]]
    keeps_all = " WHERE `day` >= CAST('0001-01-01' AS DATE) OR `day` IS NULL"
    assert {rest[: len(keeps_all)] for rest in after_table} == {keeps_all}


def test_a_large_table_that_requires_a_filter_is_read_only_in_its_recent_partitions(bigquery):
    bigquery.create("orders", TWO_DAYS)
    bigquery.run("INSERT INTO shop.meta.table_options VALUES ('orders', 'require_partition_filter', 'true')")
    bigquery.connect(measure=True, most_rows=9, tables=[{"name": "shop.raw.orders", "time_column": "day"}])
    assert (Observation.objects.get().row_count, Observation.objects.get().profile["rows"]) == (10, 5)
    assert [" WHERE `day` > CAST('2026-" in sql for sql in queries() if "`orders`" in sql] == [True, True]


@pytest.fixture
def shards(bigquery):
    """A view stands for what BigQuery makes of a wildcard. It also takes in a backup, which is no shard."""
    days = {"260828": "28", "260829": "29", "260830": "30", "260831": "31", "26_backup": "31"}
    for suffix, day in days.items():
        bigquery.create(f"hits_20{suffix}", f"SELECT NULLIF(n, 0) AS n, DATE '2026-08-{day}' AS day FROM range(5) t(n)")
    parts = [f"SELECT *, '{suffix}' AS _TABLE_SUFFIX FROM shop.raw.hits_20{suffix}" for suffix in days]
    bigquery.run(f"""CREATE VIEW shop.raw."hits_20*" AS {" UNION ALL ".join(parts)}""")
    return bigquery


def test_shards_are_read_as_one_table(shards, world):
    shards.connect(measure=True)
    fail(world, "hits_20260831")
    assert "Verified: 4 of 20 rows of `shop.raw.hits_*.n` are null" in evidence()
    assert Observation.objects.exclude(row_count=None).get().row_count == 20


def test_recent_rows_are_sought_only_in_recent_shards(shards, world):
    shards.connect(most_rows=9, tables=[{"name": "*", "time_column": "day"}])
    fail(world, "hits_20260831")
    assert "Verified: 1 of 5 recent rows" in evidence()
    assert queries()[-1].endswith("_TABLE_SUFFIX >= '260829'")


def test_an_excluded_shard_is_not_read_through_the_others(shards, world):
    shards.connect(measure=True, exclude="*.hits_20260828")
    fail(world, "hits_20260831")
    assert "leaves it out" in MeasuredTable.objects.get().problem
    assert not [sql for sql in queries() if "`hits_" in sql]


def test_rows_in_the_streaming_buffer_count_as_a_change(bigquery, world):
    bigquery.create("orders", TWO_DAYS)
    world.send(event("read", at(-1), inputs=[dataset("shop.raw.orders", "bigquery")]))
    bigquery.connect(measure=True)
    bigquery.run("INSERT INTO shop.raw.orders VALUES (1, NULL)")
    for minute in (61, 67, 130):
        world.jump(at(minute))
        world.tick()
    seen = [(row.row_count, row.profile.get("changed")) for row in Observation.objects.order_by("at")]
    assert seen == [(10, True), (11, True), (None, None)]


def test_a_refused_key_breaks_the_connection(bigquery):
    bigquery.knows_key = False
    bigquery.connect(measure=True, tables=["shop.raw.orders"])
    assert Connection.objects.get().error == "invalid_grant: Invalid JWT Signature"


def test_an_outage_breaks_the_connection_until_it_is_over(bigquery):
    bigquery.refusals[""] = 503, "backendError", "The service is currently unavailable."
    bigquery.connect(timeout="1s")
    with pytest.raises(CommandError, match="cannot be used"):
        call_command("connection", "test", "main")
    assert Connection.objects.get().error == "The service is currently unavailable"
    bigquery.refusals.clear()
    call_command("connection", "test", "main")
    assert Connection.objects.get().error == ""


@pytest.mark.parametrize(
    ("reason", "message", "words"),
    [
        ("bytesBilledLimitExceeded", "Query exceeded limit for bytes billed: 10737418240.", "limit for bytes billed"),
        ("stopped", "Job execution was cancelled: Job timed out after 30 sec", "ran past the timeout"),
        ("accessDenied", "Access Denied: Table shop:raw.orders", "permission was denied"),
        ("invalidQuery", "Bad int64 value: Hunter22x", "so it is left out"),
    ],
)
def test_a_failed_query_keeps_its_reason_and_breaks_nothing_else(bigquery, reason, message, words):
    bigquery.refusals["SELECT 2"] = 400, reason, message
    bigquery.connect()
    with session() as own, pytest.raises(NoAnswerError, match=words):
        own.fetch("SELECT 2")
    assert Connection.objects.get().error == ""
