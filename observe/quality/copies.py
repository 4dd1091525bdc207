"""Records which tables are copies of one model. A project makes a copy in each of its targets."""

from lineage.core.ids import make_id
from lineage.core.names import normalise_namespace, schema_of
from lineage.fold.fold import Folded
from lineage.store import drafts
from observe.quality.models import ModelTable


def store_model_tables(folded: Folded) -> None:
    rows: dict[int, dict[str, int]] = {}
    for _, run in folded.attempts:
        for key, output in run.outputs.items() if run.model else ():
            name = output.mention.name
            namespace = normalise_namespace(name.namespace)
            model = make_id("model", namespace, run.model)
            row = rows.setdefault(
                make_id(model, key),
                {"id": make_id(model, key), "name_id": key, "model_id": model, "deferred": False}
                | {"schema_id": make_id("schema", namespace, schema_of(name))},
            )
            row["deferred"] |= run.deferred
    drafts.merge(ModelTable, rows.values(), greatest=["deferred"])
