"""A seed whose file or settings were edited. Each build loads a seed whole, so only its checksum shows a change."""

from lineage.store.bulk import select_ids
from lineage.store.models import Facet
from observe.common.wording import stamp
from observe.tracing.evidence import STRONG, Detector, Evidence, Found, Kind
from observe.tracing.history import History
from observe.tracing.hypotheses import Hypothesis
from observe.tracing.rows import Write
from observe.tracing.state import TableState

EDITED = Kind("seeds.edited", "bad_data", STRONG, act="An edit to")
UNCHANGED = Kind("seeds.unchanged", "clean", STRONG)


def edits(sought: Hypothesis, state: TableState, history: History) -> Found:
    def file(write: Write) -> list[str]:
        code = state.log.catalog.recipe(write.recipe_id).code
        return [checksum for part, checksum in code.items() if part.startswith("seed ") and checksum]

    if sought.defect in ("blocked", "stale") or not (state.good_writes and state.suspects):
        return
    good, read = state.good_writes[-1], list(state.suspects)[-1]
    if not (file(good) and file(read)):
        return
    name = history.dataset(state.dataset_id).name
    if file(good) == file(read):
        yield Evidence(UNCHANGED, sought, f"The seed `{name}` has not changed.")
    else:
        first = next(write for write in state.new_writes if file(write) == file(read))
        sentence = f"The seed `{name}` was edited, and that version was first loaded on {stamp(first.at)}."
        yield Evidence(EDITED, sought, sentence, write=first, between=(good.at, first.at))


def unlisted(dataset_ids: set[int], history: History) -> dict[int, bool]:
    """Tells which tables no event describes. dbt-ol describes a model's sources, and leaves its seeds to its SQL."""
    described = select_ids(Facet, "subject", "subject", dataset_ids)
    return {key: key not in described for key in dataset_ids}


DETECTOR = Detector([edits])
