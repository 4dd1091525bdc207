"""Queries settle where a defect began, and never say more than they show."""

import pytest
from django.core.management import call_command

from observe.incidents import actions
from observe.incidents.models import Incident, Verification
from observe.incidents.repair.plan import repair_plan
from observe.incidents.traces import check_trace
from observe.quality.models import Check
from tests.support.derived import table
from tests.support.events import assertion, at, checked, event
from tests.warehouses.support import LINES, evidence, incident, queries, verdict

RANGE = assertion("min", "total", expected=">=0")


def as_dbt(kind, column, name, failing):
    return assertion(kind, column, name=name, expected="0", actual=str(failing), params={"tool": "dbt"})


def test_without_a_connection_the_trace_is_thin(shop):
    shop.two_sources()
    assert verdict() == ("items", False, "low")
    assert not Verification.objects.exists()


def test_the_command_and_the_page_say_when_the_warehouse_has_yet_to_answer(shop, capsys, sign_in):
    def warnings():
        call_command("trace", "totals")
        texts = capsys.readouterr().out, client.get(incident().get_absolute_url()).text
        return ["The warehouse has yet to answer" in text for text in texts]

    shop.two_sources()
    shop.connect()
    client = sign_in()
    assert warnings() == [False, False]
    actions.verify(incident(), "editor")
    assert warnings() == [True, True]
    shop.world.wait(60)
    assert warnings() == [False, False]


def test_the_first_email_has_the_verified_origin(any_shop):
    any_shop.connect()
    any_shop.two_sources()
    any_shop.world.wait(60)

    assert verdict() == ("prices", True, "high")
    assert "Verified: prices.n is null in 4 rows that feed all 4 failing rows, and in none of the 36 others." in (
        " ".join(any_shop.world.text().replace("`", "").split())
    )
    assert (len(any_shop.world.mail()), incident().origin.suggestion) == (1, None)
    assert incident().origin.findings[0].sql in queries()


@pytest.mark.parametrize("name", ["items", "prices"])
def test_a_negative_result_is_followed_to_a_negative_input(typed_shop, name):
    typed_shop.connect()
    typed_shop.two_sources(f"UPDATE {name} SET n = -7 WHERE id = 1", RANGE)
    assert verdict() == (name, True, "high")
    assert f"`{name}.n` is below 0 in 1 row that feeds the failing row, and in none of the 39 others" in evidence()


def test_a_limit_does_not_pass_through_arithmetic(shop):
    shop.connect()
    shop.fill("payments", "cents INT", [(2500,), (9900,)])
    models, fault = {"paid": "SELECT cents / 100 AS amount FROM payments"}, ["INSERT INTO payments VALUES (9000000)"]
    shop.days(models, assertion("max", "amount", expected="<=500"), fault, ["payments"])
    assert verdict()[:2] == ("payments", False)
    assert [one.text for one in incident().origin.findings if one.column == "cents"] == [
        "`payments.cents` runs from 2,500 to 9,000,000, with nothing earlier to compare"
    ]


def test_a_defect_in_both_sources_settles_nothing(shop):
    shop.connect()
    shop.two_sources(["UPDATE items SET n = NULL WHERE id = 1", "UPDATE prices SET n = NULL WHERE id = 2"])
    assert verdict()[1:] == (True, "low")
    assert "Verified" not in evidence()


def test_a_table_whose_inputs_are_clean_is_the_origin(shop):
    shop.connect()
    shop.two_sources((), after=lambda: shop.run("UPDATE totals SET total = NULL WHERE id = 1") or ())
    assert verdict() == ("totals", True, "high")


def test_old_nulls_above_a_changed_filter_do_not_take_the_blame(shop):
    shop.connect()
    shop.fill("raw", "amount INT, status TEXT", [(1, "paid"), (None, "void")])
    models = {"staged": "SELECT amount FROM raw WHERE status = 'paid'", "mart": "SELECT amount FROM staged"}
    shop.days(models, assertion("not_null", "amount"), loaded=["raw"], edits={"staged": "SELECT amount FROM raw"})
    assert (verdict()[:2], incident().origin.cause) == (("staged", True), "code_change")


@pytest.mark.parametrize(
    ("sql", "state"), [(None, "COMPLETE"), ("UPDATE prices SET n = 2", "COMPLETE"), (None, "START")]
)
def test_a_table_that_was_rewritten_proves_nothing_by_being_clean(shop, sql, state):
    def reload():
        shop.run("UPDATE prices SET n = 2")
        return [event("reload", at(5, 2), state, outputs=["prices"], sql=sql)]

    shop.connect()
    shop.two_sources(after=reload)
    assert verdict()[:2] == ("prices", False)
    assert "`prices.n` are null, but it has been written since the version that was read" in evidence()


def test_rows_that_were_only_appended_since_still_clear_a_table(shop):
    shop.connect()
    more = [event("more", at(5, 2), outputs=["items"], sql="INSERT INTO items SELECT 99, 1")]
    shop.two_sources((), after=lambda: shop.run("UPDATE totals SET total = NULL WHERE id = 1") or more)
    assert verdict() == ("totals", True, "high")
    assert "none of the 40 rows of `items.n` are null" in evidence()


def test_a_clean_source_that_no_job_reports_is_not_cleared_for_certain(shop):
    shop.connect()
    shop.two_sources(loaded=(), after=lambda: shop.run("UPDATE prices SET n = 2") or ())
    assert verdict()[2] != "high"
    assert "no job reports when it changes" in evidence()


def test_duplicates_are_found_in_the_table_that_is_joined(any_shop):
    any_shop.connect()
    any_shop.two_sources("INSERT INTO prices VALUES (1, 3), (2, 3)", assertion("unique", "id"))
    assert verdict() == ("prices", True, "high")
    assert "`prices.id` is repeated in 4 rows that feed both failing rows, and in none of the 38 others" in evidence()


@pytest.mark.parametrize(
    ("check", "value", "words"),
    [
        (
            as_dbt("accepted_values", "kind", "accepted_values_mart_kind__new__used", 1),
            "'x', 1",
            "other than new, used",
        ),
        (as_dbt("between", "n", "between_mart_n__50__1", 1), "'new', 900", "below 1 or above 50"),
        (assertion("in_set", "kind", expected='value_set=["new", "used"]'), "'x', 1", "other than new, used"),
        (assertion("range", "n", content="SUM(CASE WHEN n NOT BETWEEN -5 AND 9.5 THEN 1 END)"), "'new', 10", "9.5"),
    ],
    ids=["dbt's set", "dbt's range", "expected", "SQL"],
)
@pytest.mark.slow
def test_a_checks_limits_are_followed_through_copies(any_shop, check, value, words):
    any_shop.connect()
    for name in ("east", "west"):
        any_shop.fill(name, "kind VARCHAR(9), n INT", [("new", 1), ("used", 2)])
    models = {"mart": "SELECT kind, n FROM east UNION ALL SELECT kind, n FROM west"}
    any_shop.days(models, check, [f"INSERT INTO west VALUES ({value})"], ["east", "west"])
    assert verdict() == ("west", True, "high")
    assert words in evidence()


def test_values_that_dbt_has_respelled_in_a_name_are_not_trusted(shop):
    shop.connect()
    shop.fill("raw", "kind TEXT", [("brand new",), ("used",)])
    check = as_dbt("accepted_values", "kind", "accepted_values_mart_kind__brand_new__used", 1)
    shop.days({"mart": "SELECT kind FROM raw"}, check, ["INSERT INTO raw VALUES ('x')"], ["raw"])
    assert (verdict()[:2], incident().origin.findings) == (("raw", False), [])


@pytest.mark.parametrize("lost_in", ["users", "staged"])
def test_missing_keys_are_followed_up_the_table_that_is_looked_up(any_shop, lost_in):
    any_shop.connect()
    any_shop.fill("orders", "user_id INT", [(1,), (2,), (3,)])
    any_shop.fill("users", "id INT, region INT", [(1, 7), (2, 7), (3, 7)])
    models = {
        "staged": "SELECT id AS user_id, region FROM users",
        "mart": "SELECT s.region FROM orders o LEFT JOIN staged s ON s.user_id = o.user_id",
    }
    lose = {"users": "DELETE FROM users WHERE id = 3", "staged": "DELETE FROM staged WHERE user_id = 3"}[lost_in]

    def after():
        any_shop.run(lose, "DELETE FROM staged WHERE user_id = 3", "UPDATE mart SET region = NULL")
        return ()

    any_shop.days(models, assertion("not_null", "region"), loaded=["orders", "users"], after=after)
    assert verdict()[:2] == (lost_in, True)
    assert "lacks 1 key that `orders.user_id` refers to" in evidence()


def test_a_relationships_test_finds_its_other_table_and_key(shop):
    shop.connect()
    shop.fill("orders", "buyer INT", [(1,), (2,)])
    shop.fill("raw", "id INT", [(1,), (2,)])
    models = {"users": "SELECT id AS user_key FROM raw", "mart": "SELECT buyer FROM orders"}
    check = as_dbt("relationships", "buyer", "relationships_mart_buyer__user_key__ref_users_", 1)
    shop.days(models, check, ["DELETE FROM raw WHERE id = 2"], ["orders", "raw"])
    assert verdict() == ("raw", True, "medium")
    assert "`raw.id` lacks 1 key that `mart.buyer` refers to" in evidence()


def test_old_rows_are_followed_to_the_source_that_stopped(typed_shop):
    typed_shop.connect()
    typed_shop.fill("raw", "seen DATE", [("2026-08-31",), ("2026-09-01",)])
    models = {"staged": "SELECT seen AS day FROM raw", "mart": "SELECT day FROM staged"}
    typed_shop.days(models, assertion("freshness", "day"), loaded=["raw"])
    assert verdict() == ("raw", True, "high")
    assert "the latest `raw.seen` is 1 Sep 2026, 00:00 UTC" in evidence()


def test_lost_rows_are_counted_against_the_days_before(any_shop):
    any_shop.connect(tables=[{"name": "mart", "time_column": "day", "profile": False}])
    days = [f"2026-08-{day}" for day in range(24, 32)]
    any_shop.fill("raw", "seen DATE", [(day,) for day in days for _ in range(20)])
    fault = ["INSERT INTO raw VALUES ('2026-09-01')"]
    any_shop.days({"mart": "SELECT seen AS day FROM raw"}, assertion("row_count", expected=">=20"), fault, ["raw"])
    assert verdict()[:2] == ("raw", True)
    assert "`raw` has 1 recent row, against 20 in the 7 spans before" in evidence()


def test_a_long_chain_is_settled_in_a_few_queries(shop):
    shop.connect()
    shop.fill("t0", "n INT", [(1,), (2,)])
    models = {f"t{n}": f"SELECT n FROM t{n - 1}" for n in range(1, 10)}
    spoil = [f"UPDATE t{n} SET n = NULL" for n in range(6, 10)]
    shop.days(models, assertion("not_null", "n"), loaded=["t0"], after=lambda: shop.run(*spoil) or ())
    assert verdict() == ("t6", True, "high")
    assert len(incident().origin.findings) <= 5


def test_an_edited_check_is_not_verified(shop):
    shop.connect()
    shop.fill("mart", "n INT", [(5,)])
    results = [assertion("min", "n", day < 2, expected=">=1" if day < 2 else ">=9", actual="5") for day in range(3)]
    shop.world.jump(at(day=3))
    shop.world.send(*(event("check", at(day=day), inputs=[checked("mart", one)]) for day, one in enumerate(results)))
    assert (incident().origin.cause, queries()) == ("check_change", [])


def test_verify_again_confirms_a_repair_and_keeps_the_origin(shop, sign_in):
    shop.connect()
    shop.two_sources()
    editor, address = sign_in("editor"), incident().get_absolute_url()
    assert sign_in("viewer").post(f"{address}verify/").status_code == 403

    def press():
        for _ in range(2):
            editor.post(f"{address}verify/")
        shop.later(seconds=100)
        return list(incident().entries.filter(kind="verified").order_by("id").values_list("author", "text"))[-2:]

    assert press() == [
        ("editor", "Asked the warehouse again."),
        (
            "",
            "The warehouse now says: `prices.n` is null in 4 rows that feed all 4 failing rows, "
            "and in none of the 36 others.",
        ),
    ]
    assert not repair_plan(incident()).steps[0].done
    shop.run("UPDATE prices SET n = 2")
    assert "`prices` no longer accounts for the failing rows" in press()[-1][1]
    assert (verdict(), [step.done for step in repair_plan(incident()).steps]) == (
        ("prices", True, "high"),
        [True, False],
    )
    assert "Gone" in editor.get(address).text
    shop.run("UPDATE prices SET n = NULL")
    press()
    assert not repair_plan(incident()).steps[0].done
    assert shop.world.labels() == ["Error"]


def test_an_imported_incident_is_verified_only_on_request_and_never_alerts(shop, api):
    shop.world.send = shop.world.load
    shop.two_sources()
    address = f"/api/v1/incidents/{incident().id}/verify"
    assert api().post(address).status_code == 400
    shop.connect()
    assert queries() == []
    assert api().post(address).status_code == 200
    shop.later(seconds=100)
    shop.later(seconds=100)
    assert (verdict(), shop.world.mail()) == (("prices", True, "high"), [])


def test_findings_outlast_a_rebuild_a_second_failure_and_the_connection(shop, api):
    shop.connect()
    shop.two_sources()
    call_command("connection", "remove", "main")
    call_command("rebuild")
    shop.world.live(event("check", at(30, 2), inputs=[checked("totals", assertion("not_null", "total", False))]))
    assert verdict() == ("prices", True, "high")
    assert check_trace(Check.objects.get()).candidates[0].verified
    first, second = api("read").get(f"/api/v1/checks/{Check.objects.get().id}/trace").json()["candidates"][:2]
    assert (first["verified"], second["verified"], "IS NULL" in first["findings"][0]["sql"]) == (True, False, True)


def test_two_failures_behind_one_source_stay_one_incident_and_share_their_queries(shop):
    def second_mart():
        check = [checked("others", assertion("not_null", "total", False))]
        return [shop.build("others", LINES, at(4, 2)), event("check", at(9, 2), inputs=check)]

    shop.connect()
    shop.two_sources(after=second_mart)
    assert (verdict(), incident().failures.count()) == (("prices", True, "high"), 2)
    assert len(queries()) == len(set(queries()))


def test_an_origin_that_a_person_states_still_comes_first(shop):
    shop.connect()
    shop.two_sources()
    items = table("items")
    actions.state_origin(incident(), items, "bad_data", "", "ann")
    actions.verify(Incident.objects.get(), "ann")
    shop.later(seconds=5)
    assert verdict() == ("items", False, "high")


def test_a_boolean_in_the_sql_of_a_check_is_an_allowed_value(typed_shop):
    typed_shop.fill("flags", "paid BOOLEAN", [(True,), (True,), (False,)])
    typed_shop.connect()
    failed = assertion("accepted_values", "paid", False, content="SELECT 1 FROM flags WHERE paid NOT IN (true)")
    typed_shop.world.send(event("check", at(-1), inputs=[checked("flags", failed)]))
    assert "Verified: 1 of 3 rows of `flags.paid` is other than True" in evidence()
    assert "IN (TRUE)" in queries()[-1]


@pytest.mark.parametrize(("minutes", "origin"), [(6, ("prices", True, "high")), (30, ("items", False, "low"))])
def test_a_warehouse_that_is_starting_is_asked_again_for_a_while(shop, monkeypatch, minutes, origin):
    monkeypatch.setenv("SHOP_URL", f"{shop.url}.gone")
    shop.connect()
    shop.two_sources()
    for _ in range(minutes // 3):
        shop.later(minutes=3)
    assert shop.world.labels() == ["Error"]
    monkeypatch.setenv("SHOP_URL", shop.url)
    shop.later(minutes=3)
    assert (verdict(), Verification.objects.get().due_at) == (origin, None)
    assert ("cannot be used" in evidence()) == (minutes == 30)
