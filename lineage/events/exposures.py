"""Reads the exposures that an event lists: the dashboards, applications and models that read its tables."""

from msgspec import Struct

from lineage.core.names import name_id
from lineage.events.values import Json, mappings, string, strings

MANIFEST_FACET = "observe_exposures"  # `observe-client dbt-exposures` sends this on a job.
DERIVED_FACET = "exposures"  # The name of each derived facet that lists a table's exposures starts with this.
MOST = 10_000  # This many are read from one facet.


class ExposureFact(Struct, frozen=True, omit_defaults=True):
    name: str
    project: str = ""  # Two dbt projects can each have an exposure of one name.
    kind: str = ""
    url: str = ""
    description: str = ""
    owners: tuple[str, ...] = ()
    tables: tuple[int, ...] = ()  # These are name ids. A dataset's own facet leaves them out.


def read_exposures(facet: Json) -> list[ExposureFact]:
    return [_read(entry) for entry in mappings(facet.get("exposures"))[:MOST] if string(entry.get("name"))]


def _read(entry: Json) -> ExposureFact:
    tables = [(string(one.get("namespace")), string(one.get("name"))) for one in mappings(entry.get("datasets"))]
    return ExposureFact(
        name=string(entry["name"]),
        project=string(entry.get("unique_id")).removeprefix("exposure.").rpartition(".")[0],
        kind=string(entry.get("type")).lower(),
        url=string(entry.get("url")),
        description=string(entry.get("description")),
        owners=tuple(strings(entry.get("owners"))),
        tables=tuple(name_id(*table) for table in tables if all(table)),
    )
