"""SQL that would take hours or gigabytes costs a bounded amount, once."""

import itertools
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest

from lineage.graph.catalog import Catalog
from lineage.sql import budget
from lineage.sql.analysis import analyse
from lineage.sql.budget import within_budget
from lineage.sql.comparisons import comparisons
from lineage.sql.diff import sql_diff
from lineage.sql.flow import Analysis, Input
from lineage.store.models import Edge, IngestWarning
from tests.support.events import event, job_type, send

pytestmark = pytest.mark.django_db


def nested_dates(batch=1):
    return f"insert into d.s.t select {'DATE(' * 22}x{')' * 22} as x from d.s.a where batch = {batch} -- run {batch}"


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr(budget, "BASE_CALLS", 50_000)
    yield
    restart()


def restart():
    budget._remembered.clear()
    analyse.cache_clear()


@pytest.fixture
def counted(monkeypatch):
    """Lists the texts on which the whole budget was spent."""
    texts, ask = [], budget._runner.ask

    def note(function, arguments, calls, is_counted):
        answer = ask(function, arguments, calls, is_counted)
        texts.extend(arguments[:1] if is_counted and not answer else ())
        return answer

    monkeypatch.setattr(budget._runner, "ask", note)
    return texts


@pytest.mark.parametrize(("join", "role"), [("join", "inner"), ("inner join", "inner"), ("left outer join", "outer")])
def test_many_joins_with_their_conditions_in_where_get_their_lineage(join, role):
    joins = " ".join(f"{join} t{k}" for k in range(30))
    conditions = " and ".join(f"t{k}.id = a.id" for k in range(30))
    flow = analyse(f"select t29.x from a join b join c on b.id = c.id on a.id = b.id {joins} where {conditions}")
    flow = flow.flows[""]
    assert flow.named["x"].inputs == (Input("t29", "x"),)
    assert flow.tables == {"a": "base", "b": "inner", "c": "inner"} | {f"t{k}": role for k in range(30)}
    assert Input("c", "id", "join") in flow.keys


@pytest.mark.parametrize("first", ["*", "id, n"])
def test_a_chain_of_self_joins_gets_its_lineage(first):
    chain = "".join(f", c{k + 1} as (select * from c{k} x join c{k} y on x.id = y.id)" for k in range(26))
    flow = analyse(f"with c0 as (select {first} from a){chain} select n from c26").flows[""]
    assert (flow.named["n"].inputs, flow.keys) == ((Input("a", "n"),), (Input("a", "id", "join"),))


def test_a_chain_of_subqueries_that_repeat_a_column_gets_its_lineage():
    chain = "".join(f", c{k + 1} as (select (select n, n from c{k}) as n)" for k in range(30))
    flow = analyse(f"with c0 as (select n from a){chain} select n from c30").flows[""]
    assert flow.named["n"].inputs == (Input("a", "n"),)


@pytest.mark.slow
def test_a_model_of_thousands_of_lines_is_within_the_budget(monkeypatch):
    ask = budget._runner.ask
    monkeypatch.setattr(budget._runner, "ask", lambda *request: request[-1] and ask(*request))
    columns = ",\n".join(f"case when x.c{k} is null then y.c{k} else round(x.c{k}, 2) end as c{k}" for k in range(100))
    chain = "".join(f", s{k + 1} as (select {columns} from s{k} x left join b{k} y using (id))" for k in range(30))
    assert len(analyse(f"with s0 as (select * from a){chain} select * from s30").reads) == 31


def test_a_templated_query_pays_the_budget_once_even_across_restarts(counted):
    assert [analyse(nested_dates(batch)) for batch in range(20)] == [Analysis(past_budget=True)] * 20
    restart()
    assert analyse(nested_dates(99)).past_budget
    assert counted == [nested_dates(0)]
    assert analyse("select id from after_it").reads == ("after_it",)


def test_diffs_and_the_limits_of_checks_have_the_budget_too():
    assert "+" + nested_dates(2) in sql_diff(nested_dates(1), nested_dates(2))
    assert sql_diff(nested_dates(), nested_dates().replace(" ", "  ")) is None
    assert comparisons(nested_dates().replace("batch =", "batch >"), "batch").sides == ()


@pytest.mark.parametrize("tool", ["airflow", "dbt"])
def test_past_the_budget_whole_tables_are_followed_and_connect_says_so_until_the_sql_is_mended(admin_client, tool):
    sent = {"inputs": ["d.s.a"], "outputs": ["d.s.t"], "job_facets": job_type(tool, "MODEL")}
    send(event("model", 1, sql=nested_dates(), **sent))
    write, catalog = Edge.objects.get(writes=True), Catalog()
    catalog.load_writes([write.dataset_id], [write.recipe_id])
    lineage = catalog.lineage(write.dataset_id, write.recipe_id)
    assert (lineage.feeds("x"), [table.names for table in lineage.inputs.values()]) == (None, [["d.s.a"]])
    assert "the SQL that writes d.s.t is too costly" in admin_client.get("/connect/problems/").text
    send(event("model", 2, sql="insert into d.s.t select x from d.s.a", **sent))
    assert not IngestWarning.objects.exists()


@pytest.mark.parametrize(
    "code",
    ["len('x' * 2**30)", "'x' * 200_000", pytest.param("sum(range(10**12))", marks=pytest.mark.slow)],
    ids=["memory", "a large answer", "a loop without calls"],
)
def test_the_budget_holds_for_work_that_makes_no_calls(code):
    assert within_budget(eval, object, code) is None


def test_a_runner_that_is_killed_does_not_put_a_query_past_the_budget():
    assert within_budget(len, int, "abc") == 3
    budget._runner._process.kill()
    assert within_budget(len, int, "abcd") == 4


def lengths(text):
    return [within_budget(len, int, text) for _ in range(50)]


def test_threads_and_forked_processes_each_get_their_own_answers():
    assert lengths("a") == [1] * 50
    with multiprocessing.get_context("fork").Pool(1) as processes, ThreadPoolExecutor(3) as threads:
        forked = processes.starmap_async(within_budget, itertools.repeat((len, int, "abcde"), 50))
        assert list(threads.map(lengths, ["a", "ab", "abc"])) == [[size] * 50 for size in (1, 2, 3)]
        assert forked.get(60) == [5] * 50
