"""Which columns a table has, and which columns feed them."""

import pytest

from lineage.events.measurements import Profile, measurement_event
from lineage.events.schemas import schema_changes
from lineage.graph.columns import column_edges
from lineage.graph.versions import schema_versions
from lineage.store.models import Dataset
from tests.support.derived import origin, table
from tests.support.events import NAMESPACE, assertion, at, checked, column_lineage, dataset, event, job_type, send

pytestmark = pytest.mark.django_db

WHOLE = {"id": "bigint", "amount": "double"}


def columns(name):
    return [column["name"] for column in table(name).columns]


def changes(name):
    return [
        (one.name, one.after) for change in schema_changes(schema_versions(table(name), 50)) for one in change.columns
    ]


def feeds(name, namespace=NAMESPACE):
    names = dict(Dataset.objects.values_list("id", "name"))
    edges = column_edges([table(name, namespace).id])
    return {(names[edge.source_id], edge.source_column, edge.target_column) for edge in edges}


@pytest.mark.parametrize(
    "other",
    [
        event("load", 2, "FAIL", outputs=[dataset("t", columns={"id": "text"})]),
        event("load", 2, "START", outputs=[dataset("t", columns={"id": "text"})]),
        event("reader", 2, inputs=[dataset("t", columns={"ID": "NUMBER(38)"})]),
    ],
)
def test_only_a_completed_write_changes_the_schema_of_a_written_table(other):
    send(event("load", 1, outputs=[dataset("t", columns=WHOLE)]), other)
    assert (columns("t"), changes("t")) == (["id", "amount"], [])
    send(event("load", 3, outputs=[dataset("t", columns={"id": "bigint"})]))
    assert (columns("t"), changes("t")) == (["id"], [("amount", None)])


def test_a_source_changes_when_one_reader_sees_it_change_and_not_when_two_readers_differ():
    def read(job, minute, seen):
        return event(job, minute, inputs=[dataset("t", columns=seen)])

    send(read("wide", 1, WHOLE), read("narrow", 2, {"id": "int"}), read("wide", 3, WHOLE))
    assert changes("t") == []
    send(read("wide", 4, {"id": "bigint"}))
    assert changes("t") == [("amount", None)]


PEOPLE = ["id", "email", "country"]


def reads(job, when, seen, **options):
    return event(job, when, inputs=[dataset("t", columns=seen)], **options)


def writes(job, when, seen, **options):
    return event(job, when, outputs=[dataset("t", columns=seen)], **options)


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(("wide", "narrow"), [(reads, reads), (reads, writes), (writes, writes), (writes, reads)])
def test_a_job_that_reports_one_column_takes_none_away_and_hides_no_drop(wide, narrow, backwards):
    def play(*events):
        for one in events[::-1] if backwards else events:
            send(one)

    play(narrow("narrow", 1, ["email"]), wide("wide", 2, PEOPLE), narrow("narrow", 3, ["email"]))
    assert (sorted(columns("t")), changes("t")) == (sorted(PEOPLE), [])
    play(wide("wide", 4, ["id", "email"]), narrow("narrow", 5, ["email"]))
    assert (sorted(columns("t")), changes("t")) == (["email", "id"], [("country", None)])
    play(wide("wide", 6, PEOPLE), narrow("narrow", 7, ["email"]))
    assert (sorted(columns("t")), changes("t")) == (sorted(PEOPLE), [("country", "text"), ("country", None)])


def test_an_update_keeps_the_other_columns_and_a_job_that_replaces_the_table_does_not():
    send(writes("load", 1, PEOPLE), writes("mask", 2, ["email"], sql="update t set email = null"))
    assert (columns("t"), changes("t")) == (PEOPLE, [])
    send(writes("rebuild", 3, ["id", "email"], sql="create or replace table t as select id, email from s"))
    send(reads("cached", 4, PEOPLE))
    assert (columns("t"), changes("t")) == (["id", "email"], [("country", None)])


@pytest.mark.parametrize("report", [reads, writes])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_last_event_of_a_run_gives_its_schema(report, order):
    events = report("job", 1, PEOPLE, run="one", state="START"), report("job", 2, ["id"], run="one")
    for place in order:
        send(events[place])
    assert columns("t") == ["id"]


def test_a_reader_that_no_longer_runs_does_not_keep_a_dropped_column():
    send(reads("retired", 1, PEOPLE), reads("daily", 2, PEOPLE), reads("daily", 3, ["id", "email"]))
    assert columns("t") == ["id", "email"]


def test_a_job_that_stops_using_a_column_removes_it_only_once_the_other_readers_are_silent():
    send(reads("daily", 1, PEOPLE), reads("monthly", 2, PEOPLE), reads("daily", at(day=30), ["id"]))
    assert columns("t") == PEOPLE
    send(reads("daily", at(day=40), ["id"]))
    assert columns("t") == ["id"]


def measured(when, seen):
    return measurement_event(NAMESPACE, "t", when, None, [(name, "text") for name in seen], Profile())


def test_a_column_of_a_retired_writer_stays_until_the_warehouse_is_seen_without_it():
    send(writes("retired", 1, PEOPLE), writes("successor", at(day=30), ["id"]), measured(at(day=30), ["id", "email"]))
    send(writes("successor", at(day=60), ["id"]))
    assert sorted(columns("t")) == sorted(PEOPLE)
    send(measured(at(day=60), ["id", "email"]))
    assert columns("t") == ["id", "email"]


def test_a_reader_of_one_column_leaves_those_that_column_lineage_names():
    output = dataset("t", **column_lineage(id=[("s", "id")], email=[("s", "email")]))
    send(event("load", 1, inputs=["s"], outputs=[output]))
    send(reads("narrow", 2, ["id"]))
    assert (columns("t"), table("t").complete_schema) == (["id", "email"], False)


def test_the_columns_that_trinos_queries_use_add_up():
    for minute, name in enumerate(PEOPLE):
        send(reads(f"query{minute}", minute, {name: ""}, outputs=["z"], job_facets=job_type("TRINO")))
    assert sorted(columns("t")) == sorted(PEOPLE)


@pytest.mark.parametrize("dropped", [False, True])
@pytest.mark.parametrize(("wide", "narrow"), [(reads, reads), (reads, writes), (writes, writes)])
def test_a_trace_blames_a_dropped_column_and_not_a_job_that_reports_one(wide, narrow, dropped):
    for day, passes in enumerate((True, True, False)):
        send(
            wide("wide", at(1, day), PEOPLE if passes or not dropped else ["id", "email"]),
            *([narrow("narrow", at(2, day), ["id"])] if dropped or not passes else []),
            event("audit", at(3, day), inputs=[checked("t", assertion("not_null", "country", passes))]),
        )
    assert origin("country.not_null").cause == ("schema_change" if dropped else "bad_data")


def test_a_dataset_event_states_a_schema_until_a_write_replaces_the_table():
    send(event("load", 1, outputs=[dataset("t", columns=WHOLE)]))
    send({"eventTime": at(2).isoformat(), "dataset": dataset("t", columns=["stated"])})
    assert columns("t") == ["stated"]
    send(writes("load", 3, WHOLE, sql="create or replace table t as select * from s"))
    assert columns("t") == ["id", "amount"]


def test_a_stated_column_outlasts_an_update_but_not_its_writers_drop():
    send(writes("load", 1, PEOPLE), {"eventTime": at(2).isoformat(), "dataset": dataset("t", columns=PEOPLE)})
    send(writes("mask", 3, ["email"]))
    assert columns("t") == PEOPLE
    send(writes("load", 4, ["id", "email"]))
    assert columns("t") == ["id", "email"]


def test_columns_that_only_column_lineage_names_are_listed():
    lineage = column_lineage(branch=[("a", "code")], _0=[("a", "code")])
    send(event("job", inputs=["a"], outputs=[dataset("z", **lineage)]))
    assert (columns("z"), table("z").complete_schema) == (["branch"], False)


@pytest.mark.parametrize(("named", "found"), [("s.right", "d.s.right"), ("RIGHT", "d.s.right"), ("twin", None)])
def test_column_lineage_may_name_an_input_more_loosely_if_only_one_fits(named, found):
    inputs = ["d.s.right", "d.one.twin", "d.two.twin"]
    send(event("job", inputs=inputs, outputs=[dataset("z", **column_lineage(x=[(named, "b")]))]))
    assert feeds("z") == ({(found, "b", "x")} if found else set())


def test_a_cte_is_not_taken_for_the_input_of_the_same_name():
    output = dataset("z", **column_lineage(x=[("orders", "b")]))
    send(event("job", inputs=["d.s.orders"], outputs=[output], sql="with orders as (not sql"))
    assert feeds("z") == set()


@pytest.mark.parametrize("named", ["in/orders/2026.csv", "in/orders/day=1/part-0.parquet", "/in/orders/"])
def test_column_lineage_may_name_a_file_of_an_input(named):
    inputs = [dataset(name, "s3://lake") for name in ("in/orders", "in/users")]
    send(event("job", inputs=inputs, outputs=[dataset("z", **column_lineage("s3://lake", x=[(named, "b")]))]))
    assert feeds("z") == {("in/orders", "b", "x")}


@pytest.mark.parametrize("sql", ["SELECT amount FROM d.orders", "INSERT INTO d.priced SELECT amount FROM d.orders"])
def test_sql_that_leaves_out_an_input_does_not_overrule_column_lineage(sql):
    output = dataset("d.priced", **column_lineage(amount=[("d.orders", "amount"), ("d.rates", "rate")]))
    send(event("job", inputs=["d.orders", "d.rates"], outputs=[output], sql=sql))
    assert feeds("d.priced") == {("d.orders", "amount", "amount"), ("d.rates", "rate", "amount")}


def test_sparks_query_may_be_only_the_start_of_its_work():
    output = dataset("d.priced", **column_lineage(amount=[("d.orders", "cents")]))
    sql = "SELECT amount, cents FROM d.orders"
    send(event("job", inputs=["d.orders"], outputs=[output], sql=sql, job_facets=job_type("SPARK")))
    assert feeds("d.priced") == {("d.orders", "cents", "amount")}


@pytest.mark.parametrize("written", [WHOLE, None])
def test_a_trace_does_not_blame_what_another_reader_leaves_out_of_a_schema(written):
    for day, passes in enumerate((True, True, False)):
        reader, seen = ("wide", WHOLE) if passes else ("narrow", {"id": "bigint"})
        send(
            event("load", at(1, day), outputs=[dataset("t", columns=written)]),
            event(reader, at(2, day), inputs=[dataset("t", columns=seen)]),
            event("audit", at(3, day), inputs=[checked("t", assertion("not_null", "amount", passes))]),
        )
    assert origin("amount.not_null").cause == "bad_data"
