"""What a connection may do, what it costs, and what it keeps to itself."""

import gzip
import io
import json
import socket
from datetime import timedelta

import pytest
import sqlglot
from django.core.management import CommandError, call_command
from django.utils import timezone

from observe.operations import backup
from observe.operations.apply.sections import apply
from observe.warehouses import driver
from observe.warehouses.errors import NoAnswerError, UnavailableError
from observe.warehouses.models import Connection, Purpose, Query
from observe.warehouses.session import Session
from tests.support.events import NAMESPACE, assertion, at, checked, event
from tests.support.services import free_port
from tests.warehouses.support import evidence, incident, queries, session, verdict

ENDLESS = {
    "postgresql": "SELECT pg_sleep(60)",
    "mariadb": "SELECT COUNT(*) FROM seq_1_to_100000000000 WHERE seq % 7 = 1",
    "duckdb": "SELECT SUM(HASH(n) % 7) FROM range(1000000000000) t(n)",
    "sqlite": "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t) SELECT COUNT(*) FROM t",
}
HOSTILE = ['a"; DROP TABLE created; --', "a'); DROP TABLE created; --", "Mixed Case.%s :x ?", "a\\' OR 1; --`"]


def test_a_session_cannot_write_and_goes_on_after_a_timeout(any_shop):
    any_shop.connect(timeout="1s")
    with session() as own:
        with pytest.raises(NoAnswerError, match="permission was denied"):
            own.fetch("INSERT INTO created VALUES (1)")
        with pytest.raises(NoAnswerError, match="ran past the timeout"):
            own.fetch(ENDLESS[any_shop.engine])
        assert own.fetch("SELECT COUNT(*) FROM created") == [(0,)]
    assert [bool(query.error) for query in Query.objects.order_by("id")] == [True, True, False]


@pytest.mark.parametrize("name", HOSTILE)
@pytest.mark.slow
def test_hostile_names_and_check_text_stay_text(any_shop, name):
    quoted = sqlglot.exp.to_identifier(name, quoted=True).sql("postgres")
    any_shop.fill(quoted, f"{quoted} VARCHAR(99)", [("good",), ("bad",)])
    any_shop.connect(measure=True, tables=["*"])
    value = sqlglot.exp.Literal.string(name).sql()
    failing = [
        assertion("accepted_values", name, False, content=f"SELECT 1 FROM t WHERE {quoted} NOT IN ('good', {value})"),
        assertion("in_set", name, False, expected=json.dumps(["good", name]), content="DROP TABLE created"),
    ]
    any_shop.world.send(event("check", at(-1), inputs=[checked(name, *failing)], sql="DROP TABLE created"))

    assert any_shop.run("SELECT COUNT(*) FROM created") == [(0,)]
    dialect = {"postgresql": "postgres", "mariadb": "mysql"}.get(any_shop.engine, any_shop.engine)
    assert all([type(one) for one in sqlglot.parse(sql, dialect)] == [sqlglot.exp.Select] for sql in queries())
    assert not Query.objects.exclude(error="").exists()
    assert verdict()[1] == ("\\" not in name)


def test_an_error_does_not_carry_a_row_out(make_shop):
    shop = make_shop("duckdb")
    shop.fill("raw", "n TEXT", [("Hunter22x",)])
    shop.run("CREATE VIEW mart AS SELECT CAST(n AS INT) AS n FROM raw")
    shop.connect()
    shop.world.send(event("check", at(-1), inputs=[checked("mart", assertion("not_null", "n", False))]))
    assert "`mart` was not verified, because the warehouse could not compute it" in evidence()
    assert "Hunter22x" not in str(list(Query.objects.values()))


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("postgresql://reader:Hunter22x@127.0.0.1:{port}/Hidden", "refused"),
        ("mysql://reader:Hunter22x@127.0.0.1:{port}/Hidden", "refused"),
        ("postgresql://reader:Hunter22x@x@127.0.0.1:{port}/Hidden", "percent-encoded|refused"),
        ("duckdb:///Hidden/Hunter22x", "exist"),
        ("oracle://reader:Hunter22x@127.0.0.1:{port}/Hidden", "must hold a URL that starts with"),
        ("Hunter22x", "must hold a URL that starts with"),
        ("trino://reader:Hunter22x@127.0.0.1:{port}/Hidden", "install the extra"),
        ("", "SHOP_URL is not set"),
    ],
)
@pytest.mark.slow
def test_a_warehouse_that_cannot_be_used_says_why_and_never_where(
    transactional_db, shop, monkeypatch, sign_in, caplog, url, words
):
    monkeypatch.setenv("SHOP_URL", url.format(port=free_port()))
    shop.connect(measure=True)
    shop.two_sources()
    shop.world.wait(60)
    assert (verdict(), shop.world.labels()) == (("items", False, "low"), ["Error"])
    assert "Nothing was verified, because the connection `main` cannot be used" in evidence()
    with pytest.raises(CommandError, match=words) as refused:
        call_command("connection", "test", "main")

    client, file = sign_in(), io.BytesIO()
    pages = [client.get(one.get_absolute_url()).text for one in (incident(), Connection.objects.get())]
    backup.write(file)
    everything = " ".join([*pages, caplog.text, str(refused.value), gzip.decompress(file.getvalue()).decode()])
    assert "Unavailable" in pages[1]
    assert "Hunter22x" not in everything
    assert "Hidden" not in everything


def test_a_server_that_never_answers_is_given_up(shop, monkeypatch):
    monkeypatch.setattr(driver, "CONNECT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("SHOP_URL", f"mysql://reader@127.0.0.1:{silent.getsockname()[1]}/shop")
        shop.connect()
        with session() as own, pytest.raises(UnavailableError, match="did not answer"):
            own.fetch("SELECT 1")


@pytest.mark.system
def test_a_table_that_may_not_be_read_costs_only_itself(make_shop, postgres, monkeypatch):
    shop = make_shop("postgresql")
    postgres.execute(f"CREATE ROLE {shop.database} LOGIN")
    monkeypatch.setenv("SHOP_URL", shop.url.replace("observe@", f"{shop.database}@"))
    shop.connect()
    shop.two_sources(after=lambda: shop.run(f"GRANT SELECT ON prices TO {shop.database}") or ())
    assert verdict() == ("prices", True, "high")
    assert "`items` was not verified, because permission was denied." in evidence()


def test_the_budget_keeps_a_share_for_verification_and_starts_again_each_day(shop):
    shop.connect(daily_queries=5)
    for purpose, allowed in ((Purpose.MEASURE, 4), (Purpose.VERIFY, 1)):
        with session(purpose) as own:
            assert [own.fetch(f"SELECT {number}") for number in range(allowed)] == [[(n,)] for n in range(allowed)]
            with pytest.raises(UnavailableError, match="used up its budget of 5 queries"):
                own.fetch("SELECT 9")
    shop.world.jump(at(day=1))
    with session() as own:
        own.fetch("SELECT 1")
    assert (Connection.objects.get().spent_today, Query.objects.count()) == (1, 6)


def test_one_worker_at_a_time_has_a_connection_for_each_purpose(shop, monkeypatch):
    shop.connect()
    assert Session(Connection.objects.get(), Purpose.VERIFY).reserve()  # This worker then dies.
    with session(Purpose.MEASURE) as measuring, session(Purpose.VERIFY) as verifying:
        assert (measuring.reserve(), verifying.reserve()) == (True, False)
        began = timezone.now()
        monkeypatch.setattr("time.sleep", lambda _: shop.world.jump(timezone.now() + timedelta(seconds=50)))
        assert verifying.fetch("SELECT 1") == [(1,)]
        assert timezone.now() - began == timedelta(seconds=150)
        assert Connection.objects.get().verifying_until is None


def test_a_large_table_is_skipped(any_shop):
    any_shop.connect(most_rows=39)
    any_shop.two_sources()
    assert "`items` has more than 39 rows, and no time column or partition applies" in evidence()
    assert not [sql for sql in queries() if "IS NULL" in sql]


@pytest.mark.parametrize("by", ["time", "partition"])
def test_a_large_table_is_read_through_a_filter(any_shop, by):
    tables = [{"name": "mart", "time_column": "day", "profile": False}] if by == "time" else []
    any_shop.connect(most_rows=3, tables=tables)
    any_shop.fill("mart", "n INT, day DATE", [(None, f"2026-08-{day}") for day in (29, 30, 30, 31, 31)])
    failed = checked("mart", assertion("not_null", "n", False))
    partition = {"type": "partition", "partitions": [{"dimensions": {"day": "2026-08-31"}}]}
    failed["inputFacets"] |= {"subset": {"inputCondition": partition}} if by == "partition" else {}
    any_shop.world.send(event("check", at(-1), inputs=[failed]))
    assert "Verified: 2 of 2 " in evidence()


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"url_from": "postgresql://reader:Hunter22x@db/shop"}, "and not the URL itself"),
        ({"namespace": "postgres://reader:Hunter22x@db"}, "holds a secret"),
        ({"exclude": "postgres://db:5432"}, "looks like a namespace"),
        ({"url": "x"}, "Unknown key 'url'"),
        ({"daily_queries": "0"}, "whole number from 1"),
        ({"timeout": "1h"}, "at most 10 minutes"),
        ({"measure_every": "10s"}, "at most every 5 minutes"),
        ({"tables": [{"name": "t", "window": "1d"}]}, "needs a time_column"),
    ],
)
def test_wrong_terms_are_refused(db, terms, words):
    (error,) = apply({"connections": [{"name": "main", "namespace": NAMESPACE, "url_from": "URL"} | terms]}).errors
    assert words in str(error)
    assert "Hunter22x" not in str(error)


def test_applying_twice_changes_nothing_and_an_edit_keeps_the_budget(db):
    terms = {"name": "main", "namespace": NAMESPACE, "url_from": "URL", "tables": [{"name": "t", "columns": ["A"]}]}
    actions = [apply({"connections": [terms]}).entries[0].action for _ in range(2)]
    Connection.objects.update(spent=7)
    actions.append(apply({"connections": [terms | {"most_rows": "1,000"}]}).entries[0].action)
    assert actions == ["created", "unchanged", "updated"]
    assert Connection.objects.values_list("spent", "most_rows").get() == (7, 1000)
