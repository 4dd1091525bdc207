"""Stores dbt's artifacts as events."""

from collections.abc import Collection, Iterable, Iterator
from datetime import timedelta
from typing import NamedTuple

import msgspec
import zstandard
from django.db import transaction
from django.utils import timezone

from lineage.core.ids import run_key
from lineage.dbt import envelope
from lineage.dbt.files import ArtifactError, Artifacts
from lineage.dbt.freshness import freshness_event
from lineage.dbt.project import BUILT, TESTS, Project
from lineage.dbt.runs import FAILED, RUNNING_COMMANDS, Invocation
from lineage.dbt.statements import Inventory, Statements, exposures_event
from lineage.dbt.tests import known_tests
from lineage.events.producers.dbt_reports import INVENTORY, inventory_id, project_id
from lineage.events.values import EARLIEST, Json, strings
from lineage.ingest import log
from lineage.ingest.acceptance import Accepted, accept, redated
from lineage.secrets.redaction import redact_text
from lineage.store.models import Event, Facet

JOB_NAMESPACE = "dbt"  # This is dbt-ol's default too.


class Options(NamedTuple):
    namespace: str  # This is the warehouse's.
    job_namespace: str = ""
    parent: str = ""  # This is NAMESPACE/JOB/RUN_ID of the run that started dbt.
    sources: Collection[str] = ()  # `dbt source freshness` was asked about these. If there are none, about all.
    only: str = ""  # With "freshness" or "exposures", nothing else is taken.
    job: str = ""  # This replaces the name of the job that reports those.


class Received(NamedTuple):
    project: str
    models: int  # These are the models, seeds and snapshots of the manifest.
    tests: int
    results: int  # This many of them ran or were skipped.
    failed: int
    run_id: str | None
    events: int
    new_events: int
    warnings: list[str]


class _Stored(msgspec.Struct):
    inventory: Inventory = msgspec.field(name=INVENTORY)


def receive_artifacts(artifacts: Artifacts, options: Options, state: Event.State = Event.State.LIVE) -> Received:
    """Stores all of the events or none."""
    if not options.namespace.strip():
        raise ArtifactError("the namespace of the warehouse is missing, as in ?namespace=postgres://db:5432")
    if options.only not in ("", "freshness", "exposures"):
        raise ArtifactError("`only` must be freshness or exposures")
    if options.only == "freshness" and not artifacts.sources:
        raise ArtifactError("sources.json is missing. `dbt source freshness` writes it in target/")
    # Ids are hashed from the namespace, so it must be the one that the stored events will have.
    namespace, parent = redact_text(options.namespace.strip()), envelope.parent(options.parent)
    project = Project(artifacts.manifest, namespace, options.job_namespace or JOB_NAMESPACE)
    invocation = (
        Invocation(project, artifacts.run_results, parent) if artifacts.run_results and not options.only else None
    )
    outcomes = invocation.outcomes if invocation else {}

    def events() -> Iterator[Json | None]:
        if not options.only:
            statements = Statements(project, artifacts.catalog, _inventory(project))
            yield from statements.of_tables(outcomes)
            yield from statements.of_project(_tested_elsewhere(project))
            yield from invocation.events(statements.now.tests) if invocation else ()
        if options.only == "exposures":
            yield exposures_event(project, options.job)
        elif artifacts.sources:
            event = freshness_event(project, artifacts.sources, options.sources, options.job, parent)
            # The file stays in target/, and comes again with later builds that do not say which sources were selected.
            yield event if event and not Event.objects.filter(subject=run_key(event["run"]["runId"])).exists() else None

    accepted = _accept(filter(None, events()), max(file.at for file in artifacts if file) - timezone.now())
    with transaction.atomic():
        new = log.receive(accepted, state)
    warnings = []
    if invocation and invocation.command not in RUNNING_COMMANDS:
        warnings.append(f"run_results.json is from dbt's `{invocation.command[:40]}` command, so it has no results.")
    return Received(
        project.name,
        models=len(project.of_kind(*BUILT)),
        tests=len(project.of_kind(*TESTS)),
        results=len(outcomes),
        failed=sum(outcome.status in FAILED for outcome in outcomes.values()),
        run_id=invocation.id if invocation and outcomes else None,
        events=len(accepted),
        new_events=len(new),
        warnings=warnings,
    )


def _accept(events: Iterable[Json], ahead: timedelta) -> list[Accepted]:
    """If dbt's clock is ahead, all the events move back by the same amount, so each model stays after its parents."""
    accepted = []
    for content in events:
        one = accept(content)
        one = redated(one, max(one.event.at - ahead, EARLIEST)) if ahead > timedelta(0) else one
        if one.event.at <= timezone.now():
            one.text = b""  # Only a correction of its time would need the text again.
        accepted.append(one.slim())
    return accepted


def _inventory(project: Project) -> Inventory:
    """Reads the target's inventory as it was at the time of the manifest, or else the first one after that.

    This reads the event log, because the last artifacts may not have been folded yet.
    """
    stored = Event.objects.filter(subject=run_key(inventory_id(project.namespace, project.name, project.target)))
    before = stored.filter(at__lte=project.manifest.at).order_by("-at", "-id")
    if not (row := before.first() or stored.order_by("at", "id").first()):
        return Inventory()
    try:
        inventory = msgspec.json.decode(zstandard.decompress(row.body), type=_Stored).inventory
    except msgspec.ValidationError:  # Anyone with a token can post an event that claims to be an inventory.
        return Inventory()
    if row.at <= project.manifest.at:
        return inventory
    # A later inventory says what the tests are called, but no test has left since then.
    return Inventory(tests=known_tests(project, inventory.tests))


def _tested_elsewhere(project: Project) -> set[str]:
    others = Facet.objects.filter(subject=project_id(project.namespace, project.name)).exclude(
        name=f"~{project.target}"
    )
    return {name for names in others.values_list("value", flat=True) for name in strings(names)}
