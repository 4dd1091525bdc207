"""A column that was dropped, or that changed its type. A new column harms nothing."""

from collections.abc import Iterator

from lineage.events.datasets import column_key
from lineage.events.facts import Schema
from lineage.events.schemas import compare
from lineage.store.models.history import STATED
from observe.monitors.wording import column_change
from observe.tracing import weights as w
from observe.tracing.history import History
from observe.tracing.hypotheses import Evidence, Hypothesis, Reading
from observe.tracing.rows import Write
from observe.tracing.state import TableState


def changes(sought: Hypothesis, state: TableState, history: History) -> Iterator[Evidence]:
    good = sought.table.window.good
    if (
        good is None
        or sought.defect == "blocked"
        or (sought.column is None and sought.defect in ("lost", "extra", "stale"))
    ):
        return
    earlier = _schemas(state, state.log.current(good.start), good, history)
    later = _schemas(state, state.write, sought.table.window.last, history)
    # Two readers may spell or prune one schema differently, so only schemas from one source are compared.
    source = next((key for key in later if key in earlier), STATED)
    before, last = earlier.get(source), later.get(source)
    # A change that was undone since may have left its mark downstream, so every version that was read is compared.
    versions = [(history.catalog.schemas.get(write.schema_id or 0), write) for write in state.suspects]
    for after, write in [*versions, (last, None)]:
        if before is None or after is None or after is before or not (differences := compare(before, after)):
            continue
        named = [one for one in differences if one.before is not None and sought.column in (None, column_key(one.name))]
        if named:
            # The run that changed it is the first with the new schema, even if later runs replaced its rows.
            first = write and next(one for one in state.new_writes if one.schema_id == write.schema_id)
            sentence = (
                f"In `{history.dataset(state.dataset_id).name}`, " + "; ".join(map(column_change, named[:3])) + "."
            )
            weight = w.SCHEMA_CHANGED_COLUMN if sought.column else w.SCHEMA_CHANGED_NEARBY
            yield Evidence(weight, sentence, "schema_change", write=first, columns=tuple(differences))
            if sought.column:
                yield Evidence(w.SCHEMA_ALREADY_CHANGED, "")
            return


def _schemas(state: TableState, write: Write | None, reading: Reading, history: History) -> dict[int, Schema]:
    """Gives the latest schema from each catalogue, the best first. A whole one from the writer is the only one."""
    seen = history.schemas_seen[state.dataset_id, reading.end]
    rows = [
        (row.at, row.schema_id, row.catalogue) for row in seen if not state.successor or row.at < state.successor.at
    ]
    rows += [(write.at, write.schema_id, STATED)] if write else []
    schemas = history.catalog.schemas
    reports = [
        (not schemas[key].partial, source == STATED, at, key, source)
        for at, key, source in rows
        if key and key in schemas
    ]
    found: dict[int, Schema] = {}
    for *_, key, source in sorted(reports, reverse=True):
        found.setdefault(source, schemas[key])
    return {STATED: found[STATED]} if STATED in found and not found[STATED].partial else found
