"""Turns the latest facets, and what people declared, into statements."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

import msgspec

from lineage.core.ids import make_id
from lineage.core.names import name_id
from lineage.events.exposures import DERIVED_FACET, MANIFEST_FACET, ExposureFact, read_exposures
from lineage.events.values import EARLIEST, mapping
from lineage.fold.columns import FacetRow
from lineage.store.bulk import delete, insert, select, select_ids
from lineage.store.encoding import Row
from lineage.store.models import Name
from observe.catalog.exposures.models import Declaration, Statement

Source = Statement.Source


def exposure_id(project: str, name: str) -> int:
    return make_id("exposure", project.lower(), name.lower())


def refresh_exposures(ids: Collection[int]) -> None:
    """The caller holds the refresh requests of these datasets and jobs."""
    subjects = {*ids, *select_ids(Name, "id", "dataset_id", ids)}
    facets = select(
        FacetRow, "subject", subjects, "(name LIKE %s OR name LIKE %s)", f"{MANIFEST_FACET}%", f"~{DERIVED_FACET}%"
    )
    delete(Statement, "subject", {facet.subject for facet in facets})
    insert(Statement, [row for facet in facets for row in _of_facet(facet)])


def restate(declarations: Iterable[Declaration]) -> None:
    for each in declarations:
        tables = tuple(name_id(*table) for table in each.datasets)
        fact = ExposureFact(each.name, each.project, each.kind, each.url, each.description, tuple(each.owners), tables)
        delete(Statement, "subject", [each.id])
        insert(Statement, _described(fact, Source.PERSON, each.id, EARLIEST))


def _of_facet(facet: FacetRow) -> Iterator[Row]:
    if facet.name.startswith(MANIFEST_FACET):
        for fact in read_exposures(mapping(facet.value)):
            yield from _described(fact, Source.MANIFEST, facet.subject, facet.at)
    else:
        for fact in msgspec.convert(facet.value, list[ExposureFact]):
            yield _row(fact, Source.RUN, facet.subject, facet.at, facet.subject)


def _described(fact: ExposureFact, source: Source, subject: int, at: datetime) -> list[Row]:
    """Makes a row for each table, and one for the description, which counts in whatever environment the tables are."""
    bare = ExposureFact(fact.name, fact.project)
    return [_row(fact, source, subject, at, None), *(_row(bare, source, subject, at, key) for key in fact.tables)]


def _row(fact: ExposureFact, source: Source, subject: int, at: datetime, table: int | None) -> Row:
    values = {key: getattr(fact, key) for key in ("project", "name", "kind", "url", "description", "owners")}
    key = exposure_id(fact.project, fact.name)
    return values | {"source": source.value, "subject": subject, "at": at, "exposure_id": key, "name_id": table}
