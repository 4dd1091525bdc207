"""Finds a column in which all the failing rows of one table have the same value, although most other rows do not."""

from lineage.sql.rebuilt.templates import slot
from observe.tracing.following.failing import Failing
from observe.tracing.following.inquiry import Inquiry
from observe.tracing.following.needs import Part

MOST_COLUMNS = 30
CHANCE = 0.01  # Rows that are picked at random must share the value less often than this.


def shared_segment(failing: Failing, inquiry: Inquiry) -> str:
    """Gives a clause that names the column and no value, or nothing."""
    if len(failing.starts) != 1 or failing.rows < 2:
        return ""
    key, needs = failing.starts[0].dataset_id, failing.starts[0].needs
    table, shown = inquiry.tables[key], {name.lower(): name for name in failing.query.columns}
    columns = [one for one in shown if table.has(one, ["text", "date"]) and needs.get(one) is not Part.VALUE]
    own = {one: inquiry.text(inquiry.quoted(shown[one])) for one in columns[:MOST_COLUMNS]}
    rows = inquiry.step(failing.sql(inquiry), "failing")
    distinct = inquiry.counts([f"COUNT(DISTINCT {text})" for text in own.values()], rows) if own else []
    if not (shared := [column for column, count in zip(own, distinct, strict=True) if count == 1]):
        return ""
    values = ", ".join(f"MIN({own[column]}) AS v{place}" for place, column in enumerate(shared))
    texts = [inquiry.text(inquiry.term(slot(column), key)) for column in shared]
    alike = [f"COUNT(CASE WHEN {text} = s.v{place} THEN 1 END)" for place, text in enumerate(texts)]
    source = f"{inquiry.source(key)} t CROSS JOIN (SELECT {values} FROM {rows}) s"
    total, *counts = inquiry.counts(["COUNT(*)", *alike], source)
    count, column = min(zip(counts, shared, strict=True))
    if count > total / 2 or (count / (total or 1)) ** (failing.rows - 1) >= CHANCE:
        return ""
    return f"they all have one value of `{column}`, as {count:,} of the table's {total:,} rows do"
