import pytest

from observe.quality.models import Check
from observe.tracing.trace import trace_check
from tests.support.chain import (
    COLUMNS,
    MART,
    MART_SQL,
    MIDDLE,
    MIDDLE_SQL,
    REBUILT_MART_SQL,
    REBUILT_MIDDLE_SQL,
    SOURCE,
    build_mart,
    build_middle,
    builds,
    check,
    days,
    load,
    not_null,
)
from tests.support.derived import open_incidents, origin
from tests.support.events import assertion, at, checked, dataset, event, lifecycle, parent, recording, send
from tests.support.warehouse import FAULTS, Warehouse

pytestmark = pytest.mark.django_db

FAILS = check(MART, 2, not_null(success=False))


def blamed(name="total.not_null"):
    found = origin(name, dataset__name=MART)
    return found.dataset.name, found.cause


def row_count(day, rows, floor=400):
    return check(MART, day, assertion("row_count", None, rows >= floor, expected=f">={floor}", actual=str(rows)))


def test_where_nothing_changed_the_source_is_blamed_and_a_check_is_suggested():
    send(*days(True, True, False))
    found = origin("total.not_null")
    assert [(hop.dataset.name, hop.column) for hop in found.path] == [
        (SOURCE, "amount"),
        (MIDDLE, "total"),
        (MART, "total"),
    ]
    assert (found.cause, found.job.name, found.suggestion) == (
        "bad_data",
        "load",
        f"A not-null check on `{SOURCE}.amount` would settle it.",
    )


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("amount * 2", "nullif(amount, 0) * 2"), (MIDDLE, "code_change")),
        (("SELECT id, amount * 2,", "select id, -- doubled\n 2 * (amount),"), (SOURCE, "bad_data")),
        ((", note FROM", ", upper(note) FROM"), (SOURCE, "bad_data")),
        (("WHERE", "WHERE id > 0 AND"), (SOURCE, "bad_data")),
    ],
    ids=["the column", "layout", "another column", "a tighter filter"],
)
def test_sql_counts_only_where_it_touches_the_path(edit, expected):
    send(*days(True, True), load(2), build_middle(2, sql=MIDDLE_SQL.replace(*edit)), build_mart(2), FAILS)
    assert blamed() == expected
    assert ("+INSERT INTO" in (origin("total.not_null").sql_diff or "")) == (expected[1] == "code_change")


@pytest.mark.parametrize("column", ["total", "filters_used"])
def test_an_edit_to_a_column_counts_in_a_full_refresh_whatever_the_column_is_called(column):
    for day, expression in enumerate(["amount", "amount", "nullif(amount, 0)"]):
        table = dataset(MART) | {"facets": lifecycle("OVERWRITE") if day == 2 else {}}
        build = event(
            "build", at(10, day), inputs=[SOURCE], outputs=[table], sql=f"SELECT {expression} AS {column} FROM a.source"
        )
        send(load(day), build, check(MART, day, not_null(column, day < 2)))
    assert blamed(f"{column}.not_null") == (MART, "code_change")


def test_an_input_is_cleared_in_the_words_of_its_check_and_not_of_a_harmless_edit():
    def at_most(table, day, passes):
        return check(
            table, day, assertion("max", "total", passes, expected="<=500"), minute=15 if table == MIDDLE else 30
        )

    for day in range(2):
        middle = build_middle(day, sql=MIDDLE_SQL.replace("amount * 2", "round(amount * 2)" if day else "amount * 2"))
        mart = build_mart(day, sql=MART_SQL.replace("id, total, note FROM", f"id, total * {1 + day * 99}, note FROM"))
        send(load(day), middle, at_most(MIDDLE, day, True), mart, at_most(MART, day, not day))
    assert origin("total.max", dataset__name=MART).background == [
        f"`total.max` passed on the version of `{MIDDLE}` that was read."
    ]


def test_a_date_that_was_fixed_is_code_when_it_changes():
    for day, since in enumerate(["2020-01-01"] * 4 + ["2026-09-01"]):
        send(
            load(day),
            build_middle(day, sql=MIDDLE_SQL.replace("= '{day}'", f">= '{since}'")),
            build_mart(day),
            row_count(day, 9 if day == 4 else 500),
        )
    assert blamed("row_count") == (MIDDLE, "code_change")


def test_a_dropped_column_is_a_schema_change_and_a_new_one_is_nothing():
    def day(number, columns, passes):
        rebuilds = build_middle(number, sql=REBUILT_MIDDLE_SQL), build_mart(number, sql=REBUILT_MART_SQL)
        return load(number, columns=columns), *rebuilds, check(MART, number, not_null(success=passes))

    send(*day(0, COLUMNS, True), *day(1, COLUMNS, True), *day(2, COLUMNS | {"extra": "int"}, False))
    assert blamed() == (SOURCE, "bad_data")
    send(*day(3, {"id": "integer", "note": "text"}, False))
    assert blamed() == (SOURCE, "schema_change")
    assert [(one.name, one.after) for one in origin("total.not_null").schema_diff] == [("amount", None)]


def test_a_source_repaired_since_is_still_to_blame():
    send(*days(True, True), *builds(2), load(2, minute=25), check(SOURCE, 2, not_null("amount"), minute=26), FAILS)
    assert blamed() == (SOURCE, "bad_data")


def test_a_source_that_passed_when_it_was_read_is_cleared_whatever_came_later():
    send(*days(True, True), *builds(2), check(SOURCE, 2, not_null("amount"), minute=5), FAILS)
    send(load(2, minute=25), check(SOURCE, 2, not_null("amount", False), minute=26))
    assert blamed()[0] != SOURCE


def test_an_unrelated_pass_clears_nothing():
    send(
        *days(True, True), *builds(2), check(SOURCE, 2, assertion("unique", "amount"), not_null("id"), minute=5), FAILS
    )
    assert blamed() == (SOURCE, "bad_data")


@pytest.mark.parametrize(("run", "cleared"), [("today", True), ("another", False)])
def test_a_table_that_no_job_writes_is_cleared_only_in_the_same_pipeline_run(run, cleared):
    for day in range(3):
        send(
            build_middle(day, parent=parent("dag", "today" if day == 2 else f"day {day}")),
            build_mart(day),
            check(MART, day, not_null(success=day < 2)),
        )
    send(check(SOURCE, 2, not_null("amount"), minute=5, parent=parent("dag", run)))
    assert (blamed()[0] != SOURCE) == cleared


def test_a_view_passes_on_what_its_table_holds_when_it_is_read():
    view = event(
        "define",
        at(day=-30),
        inputs=[SOURCE],
        outputs=[MIDDLE],
        sql="CREATE VIEW b.middle AS SELECT id, amount AS total FROM a.source",
    )
    send(
        view,
        *(
            one
            for day in range(3)
            for one in (load(day, run=f"load {day}"), build_mart(day), check(MART, day, not_null(success=day < 2)))
        ),
    )
    assert (origin("total.not_null").dataset.name, origin("total.not_null").run_id) == (SOURCE, "load 2")


def test_an_unusual_row_count_is_told_with_its_numbers():
    for day, rows in enumerate([480, 560, 500, 62]):
        send(load(day, rows=rows), *builds(day)[1:], row_count(day, rows))
    found = origin("row_count")
    assert "`load` wrote 62 rows to `db.a.source`; it usually writes 480 to 560." in found.evidence
    assert found.confidence == "high"


@pytest.mark.parametrize(("rows", "cause"), [(505, "check_change"), (50, "bad_data")])
def test_an_edited_threshold_is_the_cause_only_if_the_old_one_would_have_passed(rows, cause):
    send(*builds(0), row_count(0, 500), *builds(1), row_count(1, 510), *builds(2), row_count(2, rows, floor=900))
    assert blamed("row_count")[1] == cause


def test_a_retry_that_succeeded_is_no_evidence():
    send(*days(True, True), load(2), build_middle(2, 5, state="FAIL"), *builds(2)[1:], FAILS)
    assert blamed() == (SOURCE, "bad_data")


def test_two_equally_likely_sources_are_called_thin_until_another_check_tells_them_apart():
    def day_of(day):
        sql = "SELECT a.x + b.y AS total FROM d.s.a a JOIN d.s.b b USING (id)"
        loads = [event(f"load {name}", at(0, day), outputs=[f"d.s.{name}"]) for name in "ab"]
        copy = event("copy", at(5, day), inputs=["d.s.b"], outputs=["d.s.copy"], sql="SELECT y FROM d.s.b")
        return [
            *loads,
            copy,
            event("add", at(5, day), inputs=["d.s.a", "d.s.b"], outputs=[MART], sql=sql),
            check(MART, day, not_null(success=not day)),
        ]

    send(*day_of(0), *day_of(1))
    assert origin("total.not_null").confidence == "low"
    assert "The evidence is thin" in origin("total.not_null").evidence[-1]
    send(check("d.s.copy", 0, not_null("y")), check("d.s.copy", 1, not_null("y", False), minute=40))
    assert blamed() == ("d.s.b", "bad_data")
    assert len(open_incidents()) == 1


def test_a_job_that_fails_on_a_dropped_column_is_traced_to_the_table_that_lost_it():
    error = {"message": "no such column: amount"}
    send(*builds(0), load(1, columns=["id", "note"]), build_middle(1, state="FAIL", errorMessage=error))
    found = open_incidents()[0].origin
    assert (found.dataset.name, found.column, found.cause, found.confidence) == (
        SOURCE,
        "amount",
        "schema_change",
        "high",
    )


def test_a_trace_through_a_long_lived_cycle_ends_and_is_the_same_each_time():
    for day in range(30):
        send(
            event("ab", at(1, day), inputs=["a", "c"], outputs=["b"]),
            event("bc", at(1, day), inputs=["b", "c"], outputs=["c"]),
        )
    send(event("check", at(5, 29), inputs=[checked("b", not_null(success=False))]))
    first, second = (trace_check(Check.objects.get()) for _ in range(2))
    assert first == second
    assert [found.dataset.name for found in first.candidates] == ["a", "b", "c"]


def test_a_check_that_never_failed_has_no_candidates():
    send(event("check", inputs=[checked("t", not_null()), dataset("other")]))
    assert trace_check(Check.objects.get()).candidates == []


# With no check on either source, nothing can tell these from a fault in the other table of their join.
AMBIGUOUS = {"negative prices", "null join keys"}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow
def test_each_kind_of_fault_is_one_incident_at_its_origin(fault):
    send(*Warehouse(fault, seed=1).events)
    (incident,) = open_incidents()
    ranked = [(found.dataset.name, found.cause) for found in incident.failures.first().trace.candidates]
    assert FAULTS[fault][:2] in ranked[: 3 if fault in AMBIGUOUS else 1]


@pytest.mark.parametrize("mode", ["dbt-run-test", "dbt-structured-run-test"])
def test_a_dbt_relationships_test_leads_to_the_table_that_it_refers_to(mode):
    name = "relationships_stg_subscriptions_account_id__account_id__ref_stg_accounts_"
    events = recording(f"{mode}/02_healthy")
    for table in (table for one in events for table in one.get("inputs", ())):
        for facets in (table.get("facets", {}), table.get("inputFacets", {})):
            for result in facets.get("dataQualityAssertions", {}).get("assertions", ()):
                if result["name"] == name:
                    result.update(success=False, actual="12")
    send(*recording(f"{mode}/01_healthy"), *events)
    ranked = trace_check(Check.objects.get(name=name)).candidates
    assert [found.dataset.name for found in ranked[:2]] == ["billing.raw.accounts", "billing.raw.subscriptions"]
