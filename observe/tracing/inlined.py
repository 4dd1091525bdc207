"""Follows a check on a model that has no table, such as an ephemeral model of dbt, to the tables that its SQL reads."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from lineage.core.names import DatasetName
from lineage.events.datasets import column_key
from lineage.events.facts import Recipe
from lineage.events.producers.dbt_ephemeral import inlined_id, model_query
from lineage.graph.sql_tables import SqlTable
from lineage.graph.write_lineage import WriteLineage
from lineage.sql.analysis import analyse
from lineage.sql.diff import sql_diff
from lineage.store.bulk import latest, select_ids, select_links
from lineage.store.models import Dataset, Edge, Facet
from lineage.store.rows import datasets_of
from observe.tracing.answer import Candidate, Hop, Ref
from observe.tracing.evidence import Evidence, edits
from observe.tracing.evidence.sql import classify
from observe.tracing.history import History
from observe.tracing.hypotheses import Hypothesis, TableRead
from observe.tracing.orphans import likeness
from observe.tracing.rows import Write
from observe.tracing.steps import Lead, steps

MOST_READERS = 20


class Reader(NamedTuple):
    """A table whose SQL holds the model, with its writes as of the failure and as of the last pass."""

    dataset_id: int
    write: Write
    good_write: Write | None


class InlinedModel(NamedTuple):
    dataset: Ref
    lineage: WriteLineage
    before: WriteLineage | None  # This is set, with `diff`, if the model's SQL has changed since the last pass.
    diff: str | None
    is_current: bool  # The model's SQL has been reported since the last pass.
    built_into: Reader | None  # This table has been built from the changed SQL.

    @property
    def sentence(self) -> str:
        return f"`{self.dataset.name}` is an ephemeral model with no table, so the trace follows its SQL."

    def edit(self, sought: Hypothesis, job: Ref, history: History) -> tuple[Evidence, Candidate] | None:
        """Blames the model's SQL, if that has changed in a way that fits the defect or may have changed unseen."""
        name, good = f"the ephemeral model `{self.dataset.name}`", sought.table.window.good
        if change := self.before and classify(sought, self.before, self.lineage, text_differs=True):
            found = Evidence(change[0], sought, f"The SQL of {name} changed{change[1]}.")
        elif not (self.is_current and self.lineage.inputs):
            unseen = "its SQL is reported only with a model that is built from it"
            why = unseen if self.lineage.inputs else "no table that it reads is known"
            found = Evidence(edits.UNREPORTED, sought, f"Nothing rules out an edit to {name}: {why}.")
        else:
            return None
        reader = self.built_into
        dataset = history.dataset(reader.dataset_id) if reader else self.dataset
        return found, Candidate(
            dataset=dataset,
            column=None if reader else sought.column,
            job=history.job(reader.write.job_id) if reader else job,
            cause="code_change",
            confidence="high" if found.supports_origin else "low",
            summary=f"The SQL of {name} {'was' if change else 'may have been'} edited.",
            evidence=[found.sentence],
            path=[Hop(dataset, None, None, "failed")],
            has_table=reader is not None,
            sql_diff=self.diff,
            good_at=good.start if good else None,
            bad_at=reader.write.at if reader else sought.table.window.last.end,
        )


def follow_models(
    starts: list[Lead], models: Mapping[TableRead, InlinedModel], job: Ref, history: History
) -> tuple[list[Lead], list[tuple[Evidence, Candidate]]]:
    """Moves each start in one of these models to the model's inputs. Also gives the case against each model's SQL."""
    moved, edited = list[Lead](), []
    for sought, step in starts:
        if not (model := models.get(sought.table)):
            moved.append((sought, step))
            continue
        for key, column, defect, further in steps(model.lineage, sought.column, sought.defect, lambda *_: False):
            moved.append((Hypothesis(sought.table._replace(dataset_id=key), column, defect), (*step, *further)))
        edited += [edit] if (edit := model.edit(sought, job, history)) else []
    return moved, edited


def model_id(dataset_id: int, history: History) -> int:
    """Gives the id under which this dataset's readers are listed, if it is an inlined model."""
    return inlined_id(history.dataset(dataset_id).namespace, _model_name(dataset_id, history))


def _model_name(dataset_id: int, history: History) -> str:
    return column_key(history.dataset(dataset_id).name.rpartition(".")[2])


def readers_of(dataset_ids: set[int], history: History) -> dict[int, list[int]]:
    """Finds, for each dataset, the tables whose SQL has held a model of the same name."""
    models = {key: model_id(key, history) for key in dataset_ids}
    links = select_links(Facet, "value", "subject", set(models.values()))
    dataset_of = datasets_of({name for _, name in links})
    return {key: sorted({dataset_of[name] for one, name in links if one == model}) for key, model in models.items()}


def inlined_model(table: TableRead, sql: str, passed_sql: str, history: History) -> InlinedModel | None:
    """Finds the model in the check's own SQL, as it failed and as it last passed, or else in the SQL of a reader."""
    ref, name, catalog = history.dataset(table.dataset_id), _model_name(table.dataset_id, history), history.catalog
    reader = _nearest_reader(table, name, history)
    built = model_query(catalog.sql_of(reader.write.recipe_id), name) if reader else ""
    own, before = model_query(sql, name), model_query(passed_sql, name)
    if not (query := own or built):
        return None
    if reader and reader.good_write and not (own and before):
        before = model_query(catalog.sql_of(reader.good_write.recipe_id), name)
    dialect = catalog.recipe(reader.write.recipe_id).dialect if reader else ""

    def lineage(text: str) -> WriteLineage:
        analysis = analyse(text, dialect)
        catalog.load_tables(inputs := tuple(DatasetName(ref.namespace, read).id for read in analysis.reads))
        return WriteLineage(Recipe(inputs), analysis, SqlTable(table.dataset_id, [], []), catalog.tables)

    rebuilt = reader if reader and reader.write != reader.good_write else None
    diff = sql_diff(before, query, dialect) if before else None
    built_into = rebuilt if diff and not sql_diff(built, query, dialect) else None
    return InlinedModel(ref, lineage(query), lineage(before) if diff else None, diff, bool(own or rebuilt), built_into)


def _nearest_reader(table: TableRead, model: str, history: History) -> Reader | None:
    """Prefers a reader in the model's own schema, since each target of a project has its own readers."""
    if not (readers := history.get(readers_of, table.dataset_id)):
        return None
    history.catalog.load_tables(readers)
    nearness = {key: likeness(history.dataset(key).name, history.dataset(table.dataset_id).name) for key in readers}
    writes = _writes(sorted(readers, key=lambda key: -nearness[key])[:MOST_READERS], table.window.last.end, history)
    holding = [key for key, one in writes.items() if model_query(history.catalog.sql_of(one.recipe_id), model)]
    key = max(holding, key=lambda key: (nearness[key], writes[key].at), default=None)
    if key is None or _is_table(table.dataset_id, writes[key], history):
        return None
    earlier = _writes([key], table.window.good.end, history) if table.window.good else {}
    return Reader(key, writes[key], earlier.get(key))


def _is_table(dataset_id: int, write: Write, history: History) -> bool:
    """Tells a table that only shares the model's name from the model itself, which may once have been a table."""
    if dataset_id in select_ids(Edge, "dataset_id", "job_id", [write.job_id], "NOT writes"):
        return dataset_id in datasets_of(history.catalog.recipe(write.recipe_id).inputs).values()
    return not Dataset.objects.filter(id=dataset_id, reader_count=0, last_written_at=None).exists()


def _writes(tables: list[int], at: datetime, history: History) -> dict[int, Write]:
    found = latest(Write, "dataset_id", [(key, at) for key in tables], 1, "written")
    writes = {key: rows[0] for (key, _), rows in found.items() if rows}
    history.subjects.update(write.run_id for write in writes.values())
    history.catalog.load_recipes(write.recipe_id for write in writes.values())
    return writes
