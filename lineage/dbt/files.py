"""Opens dbt's artifacts, and checks that each is what it is said to be.

A manifest can be far larger than any event. So its nodes stay as slices of the text, and are decoded one by one.
"""

import re
from collections.abc import Mapping
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Raw, Struct

from lineage.events.decoding import load
from lineage.events.event import NotAnEventError
from lineage.events.values import Json, mapping, moment, string

MAX_ARTIFACT_BYTES = 512 * 2**20
MOST_NODES = 500_000
# Each file has the name of its published schema, and the version of it that dbt 1.5 writes.
SCHEMAS = {
    "manifest": ("manifest", 9),
    "run_results": ("run-results", 4),
    "catalog": ("catalog", 1),
    "sources": ("sources", 3),
}
SCHEMA_URL = re.compile(r"/([a-z-]+)/v(\d{1,4})\.json$")
BOM = b"\xef\xbb\xbf"
# Python writes NaN and Infinity, which are not JSON. Strings are matched too, so that nothing inside one is replaced.
NOT_A_NUMBER = re.compile(rb'("(?:[^"\\]++|\\.)*+")|NaN|-?Infinity')
FILE_OPENS = re.compile(rb'"(%s)"\s*:\s*(?=\{\s*"metadata")' % "|".join(SCHEMAS).encode())
NULL = Raw(b"null")

T = TypeVar("T")
Nodes = dict[str, Raw] | None


class ArtifactError(NotAnEventError):
    """The message names the file at fault."""


class Metadata(Struct):
    dbt_schema_version: str = ""
    dbt_version: str | None = None
    generated_at: str | None = None
    invocation_id: str | None = None
    project_name: str | None = None
    project_id: str | None = None
    adapter_type: str | None = None


class File(Struct):
    metadata: Metadata | None = None

    @property
    def about(self) -> Metadata:
        return self.metadata or Metadata()

    @property
    def at(self) -> datetime:
        at = moment(self.about.generated_at)
        assert at  # `_open` has checked it.
        return at


class Manifest(File):
    nodes: Nodes = None
    sources: Nodes = None
    macros: Nodes = None
    unit_tests: Nodes = None
    exposures: Nodes = None
    metrics: Nodes = None
    semantic_models: Nodes = None
    saved_queries: Nodes = None
    groups: Nodes = None


class Results(File):
    """`run_results.json` and `sources.json` both have this shape."""

    results: list[Raw] | None = None
    args: Raw = NULL
    elapsed_time: float | None = None


class Catalog(File):
    nodes: Nodes = None
    sources: Nodes = None


class Body(Struct, forbid_unknown_fields=True):
    manifest: Raw = NULL
    run_results: Raw = NULL
    catalog: Raw = NULL
    sources: Raw = NULL


class Artifacts(NamedTuple):
    manifest: Manifest
    run_results: Results | None
    catalog: Catalog | None
    sources: Results | None


F = TypeVar("F", bound=File)


def read_body(body: bytes) -> Artifacts:
    """Reads one JSON object that holds each file under its name."""
    try:
        parts = _decode(body, Body)
    except msgspec.ValidationError as error:
        raise ArtifactError(f"the body must be an object with the keys {', '.join(SCHEMAS)}: {error}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise ArtifactError(f"{_broken_file(body)} is cut short, or is not valid JSON: {error}") from None
    return read_files({name: text for name in SCHEMAS if (text := getattr(parts, name)) != NULL})


def read_files(files: Mapping[str, bytes | Raw]) -> Artifacts:
    if unknown := sorted(files.keys() - SCHEMAS.keys()):
        raise ArtifactError(f"{unknown[0][:60]!r} is not one of dbt's files: {', '.join(SCHEMAS)}")
    if not (manifest := _open(files, "manifest", Manifest)):
        raise ArtifactError("manifest.json is missing. `dbt build` or `dbt parse` writes it in target/")
    if manifest.nodes is None:
        raise ArtifactError("manifest.json has no `nodes`")
    if len(manifest.nodes) + len(manifest.sources or ()) + len(manifest.unit_tests or ()) > MOST_NODES:
        raise ArtifactError(f"manifest.json has more than {MOST_NODES:,} nodes")
    results, freshness = _open(files, "run_results", Results), _open(files, "sources", Results)
    for name, file in (("run_results", results), ("sources", freshness)):
        if file and file.results is None:
            raise ArtifactError(f"{name}.json has no `results`")
    return Artifacts(manifest, results, _open(files, "catalog", Catalog), freshness)


def read_object(text: Raw, file: str) -> Json:
    """Decodes one node or result. Anything but an object counts as an empty one."""
    try:
        return mapping(load(bytes(text)))
    except (ValueError, RecursionError) as error:
        raise ArtifactError(f"{file}.json is not valid JSON: {error}") from None


def _open(files: Mapping[str, bytes | Raw], name: str, kind: type[F]) -> F | None:
    if name not in files:
        return None
    try:
        _check_metadata(name, _decode(files[name], File).about)
        return _decode(files[name], kind)
    except msgspec.ValidationError as error:
        raise ArtifactError(f"{name}.json is not as dbt writes it: {error}") from None
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise ArtifactError(f"{name}.json is cut short, or is not JSON in UTF-8: {error}") from None


def _check_metadata(name: str, about: Metadata) -> None:
    schema, oldest = SCHEMAS[name]
    if not (found := SCHEMA_URL.search(about.dbt_schema_version)):
        raise ArtifactError(f"{name}.json is not a file that dbt wrote: it has no `metadata.dbt_schema_version`")
    if found[1] != schema:
        raise ArtifactError(f"{name}.json is another of dbt's files: its schema is {found[1][:40]}, and not {schema}")
    if int(found[2]) < oldest:
        raise ArtifactError(f"{name}.json is from dbt {string(about.dbt_version)[:20]}. Use dbt 1.5 or later")
    if not moment(about.generated_at):
        raise ArtifactError(f"{name}.json has no time in `metadata.generated_at`")


def _decode(text: bytes | Raw, kind: type[T]) -> T:
    view = memoryview(text)
    view = view[len(BOM) :] if view[: len(BOM)] == BOM else view
    try:
        return msgspec.json.decode(view, type=kind)
    except msgspec.DecodeError as error:
        if "invalid character" not in str(error):
            raise
    return msgspec.json.decode(NOT_A_NUMBER.sub(lambda found: found[1] or b"null", view), type=kind)


def _broken_file(body: bytes) -> str:
    """Finds which of the files in a malformed body is malformed itself."""
    openings = list(FILE_OPENS.finditer(body))
    for opening, following in pairwise([*openings, None]) if len(openings) <= len(SCHEMAS) else ():
        assert opening
        text = body[opening.end() : following.start() if following else None].rstrip()
        try:
            _decode(text.removesuffix(b"," if following else b"}"), File)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            return f"{opening[1].decode()}.json"
    return "the body"
