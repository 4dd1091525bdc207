"""Gathers what routes and watchers are matched against, for many incidents or SLAs at once."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from django.db.models import QuerySet

from lineage.store.bulk import select_ids
from lineage.store.models import Dataset, Edge, Job
from lineage.store.rows import datasets_of
from observe.alerts.environments import incident_environments
from observe.alerts.routing import AlertScope
from observe.catalog.exposures.queries import affected_by
from observe.incidents.models import Failure, Impact, Incident
from observe.incidents.silence import blockers_behind
from observe.quality.terms import Severity
from observe.scope.environments.queries import with_environment
from observe.scope.naming import names_of
from observe.scope.products.models import products_by_dataset
from observe.slas.models import Sla

# Maps the id of each incident or SLA to the ids of the datasets, the jobs or the SLAs that it involves.
Related = dict[int, set[int | None]]


def incident_scopes(incidents: Collection[Incident], with_ended: bool = False) -> dict[int, AlertScope]:
    scopes = {incident.id: AlertScope(incident.severity, owners=set(incident.owners)) for incident in incidents}
    datasets, jobs, slas = (defaultdict[int, set[int | None]](set) for _ in range(3))
    for incident in incidents:
        datasets[incident.id].add(incident.dataset_id)
        jobs[incident.id].add(incident.job_id)
    failures = Failure.objects.filter(incident_id__in=scopes, retracted=False)
    failures = failures if with_ended else failures.filter(ended_at=None)
    for id, kind, subject, dataset_id in failures.values_list("incident_id", "kind", "subject", "dataset_id"):
        scopes[id].kinds.add(kind)
        datasets[id].add(dataset_id)
        if kind not in (Failure.Kind.CHECK, Failure.Kind.ANOMALY) and not scopes[id].at_least(Severity.ERROR):
            scopes[id].severity = Severity.ERROR
        if kind == Failure.Kind.SLA:
            slas[id].add(subject)
        elif kind == Failure.Kind.JOB:
            jobs[id].add(subject)
    for id, blocker in blockers_behind(incidents):  # An outage reaches the owners of whatever its misses wait for.
        datasets[id].add(int(blocker.dataset.id) if blocker.dataset else None)
        jobs[id].add(int(blocker.job.id) if blocker.job else None)
    impacts = Impact.objects.filter(incident_id__in=scopes).exclude(dataset__dropped=True)
    for id, dataset_id in impacts.values_list("incident_id", "dataset_id"):
        scopes[id].dataset_ids.add(dataset_id)
    for id, exposures in affected_by(scopes).items():
        scopes[id].exposures = exposures
        scopes[id].contacts.update(owner for each in exposures for owner in each.exposure.owners)
    _fill(scopes, datasets, jobs, slas)
    # The environments are worked out afresh, because an alert may be sent before the stored ones are up to date.
    for id, environments in incident_environments(scopes).items():
        scopes[id].environment, scopes[id].failing_in = environments
    if with_anomalies := [id for id, scope in scopes.items() if Failure.Kind.ANOMALY in scope.kinds]:
        promised = _with_slas()
        for id in with_anomalies:
            scopes[id].has_sla = not promised.isdisjoint(scopes[id].dataset_ids | jobs[id])
    return scopes


def _with_slas() -> set[int]:
    """Lists the datasets and jobs that have an SLA, and the datasets that those jobs or their tasks write."""
    subjects = set(filter(None, Sla.objects.filter(paused=False).values_list("subject", flat=True)))
    jobs = subjects | select_ids(Job, "id", "parent_id", subjects)
    return {*jobs, *datasets_of(subjects).values(), *select_ids(Edge, "dataset_id", "job_id", jobs, "writes")}


def sla_scopes(sla_ids: Collection[int]) -> dict[int, AlertScope]:
    scopes = {id: AlertScope(kinds={Failure.Kind.SLA}) for id in sla_ids}
    _fill(scopes, defaultdict(set), defaultdict(set), {id: {id} for id in sla_ids})
    rows: QuerySet[Any] = Sla.objects.filter(id__in=scopes)
    for id, environment in with_environment(rows).values_list("id", "environment"):
        scopes[id].environment = environment
    return scopes


def _all_ids(related: Related) -> set[int]:
    return {id for ids in related.values() for id in ids if id is not None}


def _fill(scopes: dict[int, AlertScope], datasets: Related, jobs: Related, slas: Related) -> None:
    """Adds to each scope the owners, tags, names and products of what is related to it."""
    known_slas = Sla.objects.select_related("product").prefetch_related("product__members").in_bulk(_all_ids(slas))
    resolved = datasets_of({name_id for sla in known_slas.values() for name_id in sla.dataset_names()})
    for id, sla_ids in slas.items():
        for sla in (known_slas[sla_id] for sla_id in sla_ids if sla_id in known_slas):
            scopes[id].sla_ids.add(sla.id)
            scopes[id].contacts.add(sla.owner)
            scopes[id].owners.update(filter(None, [sla.owner, sla.product.owner if sla.product else None]))
            if sla.on == Sla.On.JOB:
                jobs[id].add(sla.subject)
            # The names come from the SLA itself, since no event may have named its datasets yet.
            for name_id, name in sla.dataset_names().items():
                scopes[id].names.append(name)
                datasets[id].add(resolved.get(name_id, name_id))

    known_datasets = Dataset.objects.only("namespace", "owners", "tags").in_bulk(_all_ids(datasets))
    names = names_of(known_datasets)
    known_jobs = Job.objects.only("namespace", "owners", "tags").in_bulk(_all_ids(jobs))
    products = products_by_dataset()
    for id, scope in scopes.items():
        tables = [known_datasets[each] for each in datasets[id] if each in known_datasets]
        things: list[Dataset | Job] = [*tables, *(known_jobs[each] for each in jobs[id] if each in known_jobs)]
        for thing in things:
            scope.namespaces.add(thing.namespace)
            scope.owners.update(thing.owners)
            scope.tags.update(thing.tags)
        scope.names += [name for table in tables for name in names[table.id]]
        scope.namespaces.update(namespace for namespace, _ in scope.names)
        scope.dataset_ids.update(each for each in datasets[id] if each is not None)
        scope.products.update(product for each in scope.dataset_ids for product in products.get(each, ()))
        scope.contacts = {product.owner for product in scope.products} | scope.contacts
        scope.contacts.discard("")
