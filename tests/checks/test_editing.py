import pytest

from lineage.store.models import Dataset
from observe.checks.models import CheckRule
from observe.operations.apply.sections import apply
from observe.quality.models import Check, Result
from tests.checks.support import ORDERS, add, load, open_shop, scans, statuses
from tests.support.world import table

ROUTE, JSON = "/api/v1/check-rules", "application/json"
OWN_SQL = {"sql": "SELECT * FROM orders WHERE amount < 0"}


@pytest.fixture
def page(shop):
    load(open_shop(shop))
    return f"/datasets/{Dataset.objects.get(name='orders').id}/"


@pytest.mark.parametrize(
    ("terms", "where", "says"),
    [
        ({"column": "a"}, "", "Give exactly one of"),
        ({"column": "a", "not_null": "no"}, "", "Give exactly one of"),
        ({"column": "a", "not_null": True, "min": 0}, "", "Give exactly one of"),
        ({"min": 0}, ".column", "is missing"),
        ({"columns": ["a", "b"], "not_null": True}, ".columns", "Only a unique check"),
        ({"column": "a", "min": 2, "max": 1}, ".max", "below the lower limit"),
        ({"column": "a", "min": "nan"}, ".min", "A limit must lie"),
        ({"column": "a", "one_of": ["x\\"]}, ".one_of[0]", "backslash"),
        ({"column": "a", "one_of": list(range(201))}, ".one_of", "at most 200"),
        ({"column": "a", "unique": True, "tolerance": "0.02"}, ".tolerance", "not a percentage"),
        ({"min_rows": 1, "tolerance": "2%"}, ".tolerance", "Only a check of each row"),
        ({"min_rows": 1, "window": "1d"}, ".time_column", "needs a time column"),
    ],
)
def test_a_wrong_entry_is_refused_at_its_key(db, terms, where, says):
    (error,) = apply({"checks": [{"name": "x", "dataset": ORDERS} | terms]}).errors

    assert (error.where, says in str(error)) == (f"checks[0]{where}", True)


def test_applying_a_file_again_runs_only_what_changed(shop):
    open_shop(shop)
    entry = {"name": "low", "dataset": ORDERS, "column": "amount", "min": "0", "tolerance": "0%"}
    actions = []
    for each in (entry, entry, entry | {"min": "1"}):
        actions += [one.action for one in apply({"checks": [each]}).entries]
        shop.later(minutes=1)

    assert (actions, scans(), Check.objects.get().recent) == (["created", "unchanged", "updated"], 2, "pf")
    assert "described twice" in str(apply({"checks": [entry, entry]}).errors[0])
    assert not apply({"checks": [entry, entry | {"dataset": table("customers")}]}).errors


def test_an_admin_token_tries_adds_changes_runs_and_removes_a_check(shop, api):
    open_shop(shop)
    admin, body = api(), {"dataset": ORDERS, "column": "line", "one_of": [1]}

    tried = admin.post(f"{ROUTE}/try", body, JSON).json()
    assert (tried["status"], tried["actual"], CheckRule.objects.count()) == ("failed", "1 unexpected of 4", 0)
    made = admin.post(ROUTE, body, JSON).json()
    assert (made["name"], made["waiting"], admin.post(ROUTE, body, JSON).status_code) == ("line-known", True, 400)
    shop.later(minutes=1)
    assert admin.get(f"/api/v1/checks/{made['check_id']}").json()["status"] == "failed"
    assert [one["id"] for one in admin.get(ROUTE, ORDERS).json()["items"]] == [made["id"]]

    admin.put(f"{ROUTE}/{made['id']}", body | {"name": "lines", "one_of": [1, 2]}, JSON)
    shop.later(minutes=1)
    assert statuses() == {"line-known": "retired", "lines": "passed"}
    assert admin.post(f"{ROUTE}/{made['id']}/run").status_code == 202
    shop.later(minutes=1)
    assert Check.objects.get(name="lines").recent == "pp"
    assert [admin.delete(f"{ROUTE}/{made['id']}").status_code for _ in range(2)] == [204, 404]
    assert api("read").post(f"{ROUTE}/try", body, JSON).status_code == 403


def test_sql_comes_from_no_token_and_no_page(shop, page, api, sign_in):
    add(shop, own=OWN_SQL)
    admin, editor, id = api(), sign_in("editor"), CheckRule.objects.get().id
    other = {"dataset": ORDERS, "name": "other", "sql": "SELECT 1"}

    assert [admin.post(route, other, JSON).status_code for route in (ROUTE, f"{ROUTE}/try")] == [400, 400]
    assert (
        "only `observe apply`" in admin.put(f"{ROUTE}/{id}", {"dataset": ORDERS, "min_rows": 1}, JSON).json()["error"]
    )
    for address in (f"{page}checks/new/", f"{page}checks/{id}/"):
        assert editor.post(address, {"name": "other", "sql": "SELECT 1", "severity": "error"}).status_code == 200
    assert list(CheckRule.objects.values("name", "sql")) == [{"name": "own"} | OWN_SQL]


def test_an_editor_tries_adds_edits_runs_and_removes_a_check(shop, page, sign_in):
    editor, typed = sign_in("editor"), {"column": "amount", "min": "1", "severity": "error"}

    tried = editor.post(f"{page}checks/new/", typed | {"try": ""}).text
    assert ("1 unexpected of 4" in tried, CheckRule.objects.count(), Result.objects.count()) == (True, 0, 0)
    assert "Waiting" in editor.post(f"{page}checks/new/", typed, follow=True).text
    assert "Another check of this table" in editor.post(f"{page}checks/new/", typed).text
    shop.later(minutes=1)
    assert statuses() == {"amount-not-too-low": "failed"}

    address = f"{page}checks/{CheckRule.objects.get().id}/"
    editor.post(address, typed | {"name": "amount-not-too-low", "min": "0"})
    shop.later(minutes=1)
    assert 'name="min" value="0"' in editor.get(address).text
    editor.post(f"{page}checks/run/")
    shop.later(minutes=1)
    assert Check.objects.get().recent == "fpp"

    assert [editor.post(f"{address}delete/").status_code for _ in range(2)] == [302, 302]
    shop.world.tick()
    assert statuses() == {"amount-not-too-low": "retired"}


def test_a_viewer_sees_the_checks_and_changes_none(shop, page, sign_in):
    add(shop, filled={"column": "amount", "not_null": True})
    viewer, id = sign_in(), CheckRule.objects.get().id

    text = viewer.get(f"{page}?tab=checks").text

    assert ("0 unexpected of 4" in text, "Add a check" in text) == (True, False)
    assert {viewer.post(f"{page}checks/{end}/").status_code for end in ("new", "run", id, f"{id}/delete")} == {403}
