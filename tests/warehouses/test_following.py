"""The failing rows are followed upstream, among ordinary new rows and harmless changes, to what is new in them."""

import io

import pytest
from django.core.management import call_command

from observe.incidents import actions
from observe.incidents.models import Failure
from observe.warehouses.models import Query
from tests.support.events import assertion, at, checked, event
from tests.warehouses.support import evidence, incident, queries

pytestmark = pytest.mark.slow

MODELS = {
    "sold": "SELECT o.id, o.shop, o.product_id, o.n, p.kind, o.n * p.price AS total, "
    "CASE WHEN p.kind = 'food' THEN 1 WHEN p.kind = 'drink' THEN 2 END AS aisle "
    "FROM orders o LEFT JOIN products p ON p.id = o.product_id",
    "bills": "SELECT s.id, s.shop, s.total, s.aisle, y.paid FROM sold s LEFT JOIN "
    "(SELECT order_id, SUM(paid) AS paid FROM payments GROUP BY order_id) y ON y.order_id = s.id",
}
RECONCILES = "SELECT * FROM bills WHERE COALESCE(paid, 0) <> total"
HAS_AISLE = "SELECT aisle FROM bills WHERE aisle IS NULL"
ONE_BILL = "SELECT id, COUNT(*) AS n FROM bills GROUP BY id HAVING COUNT(*) > 1"


def arrive(shop, day):
    """Each order is paid in two parts, so `payments.order_id` always repeats."""
    ids = range(day * 20 + 1, day * 20 + 21)
    shop.fill("orders", "", [(id, f"s{id % 5}", id % 8, 2 + id % 3) for id in ids])
    shop.fill("payments", "", [(id * 2 + part, id, (2 + id % 3) * (5 + id % 8)) for id in ids for part in (0, 1)])


def play(shop, sql, fault=(), edits=None, models=MODELS, last_sql=None, **terms):
    shop.run(
        "CREATE TABLE orders (id INT, shop VARCHAR(9), product_id INT, n INT)",
        "CREATE TABLE payments (id INT, order_id INT, paid INT)",
    )
    products = [(id, f"p{id}", ("food", "drink")[id % 2], 2 * (5 + id)) for id in range(9)]
    shop.fill("products", "id INT, name VARCHAR(9), kind VARCHAR(9), price INT", products)
    shop.connect(**{"tables": ["orders", "payments", "products"]} | terms)
    for day in range(4):
        arrive(shop, day)
        if is_last := day == 3:
            shop.run("UPDATE products SET name = 'renamed', price = 1 WHERE id = 8", *fault)  # No order has product 8.
        built = models | ((is_last and edits) or {})
        events = [shop.build(name, select, at(minute, day)) for minute, (name, select) in enumerate(built.items(), 1)]
        own = (is_last and last_sql) or sql
        failing = len(shop.run(own))
        assert bool(failing) == is_last
        result = assertion("singular", None, not failing, name="bills_ok", content=own, params={"tool": "dbt"})
        shop.world.jump(at(11, day))
        shop.world.send(*events, event("check", at(10, day), inputs=[checked("bills", result)]))
        if not is_last and terms.get("tables") != []:
            call_command("connection", "measure", "main", stdout=io.StringIO())
    assert not Query.objects.exclude(error="").values_list("error", "sql")
    return incident().origin


def answer(origin):
    return origin.dataset.name, origin.column, origin.cause, origin.is_settled


def test_a_changed_value_in_a_lookup_is_told_from_a_harmless_change_to_the_same_column(any_shop):
    origin = play(any_shop, RECONCILES, ["UPDATE products SET price = 13 WHERE id = 3"])
    assert answer(origin) == ("products", "price", "bad_data", True)
    assert origin.evidence[0] == (
        "Verified: since the data was good, `products.price` was changed in 2 rows, which reaches all 10 failing rows."
    )
    assert [hop.dataset.name for hop in origin.path] == ["products", "sold", "bills"]


def test_a_change_that_reaches_no_failing_row_is_ruled_out(any_shop):
    origin = play(any_shop, RECONCILES, ["UPDATE payments SET paid = paid * 100 WHERE order_id > 75"])
    assert answer(origin) == ("payments", "paid", "bad_data", True)
    assert "10 rows that feed all 5 failing rows, and in none of the 150 others" in evidence()
    assert "No unusual change to `products` reaches the failure." in origin.background


def test_a_renamed_category_is_found_behind_a_case(typed_shop):
    origin = play(typed_shop, HAS_AISLE, ["UPDATE products SET kind = 'beverage' WHERE kind = 'drink'"])
    assert answer(origin) == ("products", "kind", "bad_data", True)


def test_rows_that_one_of_two_related_tables_lost(any_shop):
    origin = play(any_shop, RECONCILES, ["DELETE FROM payments WHERE order_id IN (3, 4, 5)"])
    assert answer(origin) == ("payments", None, "bad_data", True)
    assert "`payments` lost 6 rows, and it lacks 3 keys behind all 3 failing rows, and none of the 77" in evidence()


def test_rows_that_have_not_come_yet_are_likely_and_not_certain(typed_shop):
    origin = play(typed_shop, RECONCILES, ["DELETE FROM payments WHERE order_id > 70"])
    assert (origin.dataset.name, origin.confidence, origin.verified) == ("payments", "medium", False)
    assert "it may instead have begun in `orders`" in evidence()


@pytest.mark.parametrize("tables", [["orders", "payments", "products"], []])
def test_a_key_that_always_repeats_is_no_finding(typed_shop, tables):
    origin = play(typed_shop, ONE_BILL, ["INSERT INTO products VALUES (3, 'twin', 'drink', 16)"], tables=tables)
    assert answer(origin) == ("products", "id", "bad_data", True)
    assert "payments" not in evidence()


def test_an_edit_is_proved_by_the_old_sql_on_the_same_data(any_shop):
    origin = play(any_shop, RECONCILES, edits={"sold": MODELS["sold"].replace("o.n * p.price", "o.n + p.price")})
    assert answer(origin) == ("sold", "total", "code_change", True)
    assert "fails on 80 rows with the new SQL of `sold`, and on none with the old" in evidence()
    assert "+" in origin.sql_diff


def test_a_harmless_edit_on_the_day_of_bad_data_is_cleared(typed_shop):
    edits = {"sold": MODELS["sold"].replace("o.n * p.price", "(o.n + 0) * p.price")}
    origin = play(typed_shop, RECONCILES, ["UPDATE orders SET n = 3 WHERE id IN (63, 66)"], edits)
    assert (origin.dataset.name, origin.cause) != ("sold", "code_change")
    assert "The check gives the same result with the old SQL of `sold`." in origin.background


def test_a_table_that_is_excluded_is_never_read(typed_shop):
    edits = {"sold": MODELS["sold"].replace("o.n * p.price", "o.n + p.price")}
    origin = play(typed_shop, RECONCILES, edits=edits, exclude=["products"], tables=["orders"])
    assert (origin.dataset.name, origin.verified) == ("sold", False)
    assert not [sql for sql in queries() if '"products"' in sql]


def test_an_edited_check_is_proved_by_its_old_sql(typed_shop):
    limit = "SELECT * FROM bills WHERE total > {}"
    origin = play(typed_shop, limit.format(500), last_sql=limit.format(90))
    assert (origin.cause, origin.is_settled) == ("check_change", True)


def test_a_renamed_column_is_blamed_and_not_the_sql_that_no_longer_finds_it(typed_shop):
    edits = {"sold": MODELS["sold"].replace("p.kind,", "NULL AS kind,").replace("p.kind", "CAST(NULL AS TEXT)")}
    origin = play(typed_shop, HAS_AISLE, ["ALTER TABLE products RENAME COLUMN kind TO sort"], edits)
    assert answer(origin) == ("products", "kind", "schema_change", True)


def test_a_job_that_divides_by_zero_is_traced_to_the_zero(typed_shop):
    shop, sql = typed_shop, "CREATE TABLE unit AS SELECT id, total / (n * size) AS price FROM staged"
    shop.fill("orders", "id INT, total INT, n INT, box INT", [(id, 10, 2, id % 4) for id in range(40)])
    shop.fill("boxes", "id INT, size INT", [(id, 5) for id in range(4)])
    shop.connect()
    for day in range(3):
        shop.run("UPDATE boxes SET size = 0 WHERE id = 1") if day == 2 else None
        staged = shop.build("staged", "SELECT o.*, b.size FROM orders o JOIN boxes b ON b.id = o.box", at(1, day))
        state = "FAIL" if day == 2 else "COMPLETE"
        unit = event("unit", at(2, day), state, inputs=["staged"], outputs=["unit"], sql=sql)
        if day == 2:
            unit["run"]["facets"] = {"errorMessage": {"message": "division by zero", "programmingLanguage": "SQL"}}
        shop.world.jump(at(3, day))
        shop.world.send(staged, unit)
    assert answer(incident().origin)[:3] == ("boxes", "size", "bad_data")
    assert "`boxes.size` is 0 in 1 row that feeds all 10 failing rows, and in none of the 3 others" in evidence()


def test_a_trace_keeps_to_the_budget_and_the_alert_still_goes_out(typed_shop):
    origin = play(typed_shop, RECONCILES, ["UPDATE products SET price = 13 WHERE id = 3"], daily_queries=3, tables=[])
    typed_shop.world.wait()
    assert (origin.verified, typed_shop.world.labels()) == (False, ["Error"])
    assert "has used up its budget" in evidence()


def test_the_page_gives_the_sql_and_the_segment_and_an_editor_can_fetch_rows(typed_shop, sign_in):
    fault = ["UPDATE orders SET shop = '<b>', n = 50 WHERE id > 75"]
    play(typed_shop, RECONCILES, fault, show_values=True)
    editor, viewer, address = sign_in("editor"), sign_in("viewer"), incident().get_absolute_url()
    rows = f"/incidents/failures/{Failure.objects.get(kind='check').id}/rows/"
    page = viewer.get(address).text
    assert "SELECT * FROM bills WHERE COALESCE(paid, 0) &lt;&gt; total" in page
    assert "they all have one value of <code>shop</code>, as 5 of the table&#x27;s 80 rows do" in page
    assert (rows in page, rows in editor.get(address).text, viewer.post(rows).status_code) == (False, True, 403)

    reply = editor.post(rows)
    assert (reply.text.count("&lt;b&gt;"), "no-store" in reply["Cache-Control"]) == (5, True)
    typed_shop.world.wait()
    assert "<b>" not in typed_shop.world.text()
    typed_shop.run("DELETE FROM bills WHERE id > 75")
    assert "No row fails the check any more." in editor.post(rows).text
    typed_shop.connect()
    assert "does not have <code>show_values</code>" in editor.post(rows).text


def test_asking_again_does_not_call_a_source_mended_when_its_query_fails(typed_shop):
    play(typed_shop, RECONCILES, ["UPDATE products SET price = 13 WHERE id = 3"])
    typed_shop.run("DROP TABLE products")
    actions.verify(incident(), "ann")
    typed_shop.later(seconds=100)
    assert not any(one.verdict == "absent" for row in Failure.objects.all() for one in row.verification.rechecks)
