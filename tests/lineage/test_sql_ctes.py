"""sqlglot 27 stores a WITH clause under another key, and these statements then silently give no lineage."""

import pytest

from lineage.sql.analysis import analyse


@pytest.mark.parametrize(
    "sql",
    [
        "WITH paid AS (SELECT amount FROM s.orders) INSERT INTO s.totals (total) SELECT amount FROM paid",
        "INSERT INTO s.totals (total) WITH paid AS (SELECT amount FROM s.orders) SELECT amount FROM paid",
    ],
)
def test_an_insert_is_followed_through_its_cte(sql):
    analysis = analyse(sql)

    assert analysis.reads == ("s.orders",)
    [source] = analysis.flows["s.totals"].named["total"].inputs
    assert (source.table, source.column) == ("s.orders", "amount")
