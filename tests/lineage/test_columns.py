"""Which columns a table has, and which columns feed them."""

import pytest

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


def test_a_dataset_event_states_a_schema_until_the_next_write():
    send(event("load", 1, outputs=[dataset("t", columns=WHOLE)]))
    send({"eventTime": at(2).isoformat(), "dataset": dataset("t", columns=["stated"])})
    assert columns("t") == ["stated"]
    send(event("load", 3, outputs=[dataset("t", columns=WHOLE)]))
    assert columns("t") == ["id", "amount"]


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
