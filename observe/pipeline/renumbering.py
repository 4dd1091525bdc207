"""Moves what people entered to the ids that this release gives the same datasets, checks and jobs.

Ids are hashed from names, so they change when a release learns that two spellings are one name. This runs when the
rebuild that follows an upgrade begins. It moves the history of those names too, which answers until it is replaced.
"""

from collections.abc import Iterator, Mapping

from django.db.models import QuerySet
from django.utils import timezone

from lineage.core.ids import make_id
from lineage.core.names import DatasetName, name_id, namespace_id, split_partition
from lineage.core.pairs import grouped, grouped_sets
from lineage.events.facts import RunFact
from lineage.fold.earlier import read_stored
from lineage.fold.fold import read_alone
from lineage.fold.merging import pair_id, regroup
from lineage.fold.rows import dataset_row
from lineage.store.bulk import select_ids, select_links, upsert
from lineage.store.models import Alias, Dataset, Event, Job, Name, Observation, Output, Run, Separation, Symlink
from lineage.store.models.history import OBSERVED
from lineage.store.refresh_queue import request_whole_refresh
from lineage.store.rows import datasets_of
from observe.alerts.models import Watch
from observe.checks.models import CheckRule
from observe.incidents.models import Failure
from observe.monitors.models import Anomaly, Feedback, Memory, MonitorRule
from observe.monitors.pruning import move_memories
from observe.monitors.series import anomaly_id
from observe.quality.identity import table_row
from observe.quality.models import Check, CheckTable, KeptCheckId, Override, PartitionOverride, Result
from observe.quality.rows import CheckIdentityRow
from observe.scope.products.models import Member
from observe.slas.models import Sla

Moves = Mapping[int, int]  # This maps each old id that changes to the new one.


def renumber() -> bool:
    """Returns whether any dataset's name has another id now."""
    stored = Name.objects.values_list("id", "namespace", "name")
    spellings = {key: DatasetName(*name) for key, *name in stored.iterator() if name_id(*name) != key}
    names = {key: name.id for key, name in spellings.items()}
    _move_statements()
    for watch in Watch.objects.filter(name_id__isnull=False):
        if watch.name_id in names:
            watch.delete()
            Watch.objects.get_or_create(user_id=watch.user_id, name_id=names[watch.name_id])
    partitions = {key for key, name in spellings.items() if split_partition(*name)[1]}
    checks = _move_checks(names, partitions)
    _move_anomalies(names, checks)
    move_memories({**names, **checks})
    _move_job_failures()
    _move_history(spellings)
    return bool(names)


def _move_history(spellings: Mapping[int, DatasetName]) -> None:
    """Gives each respelled name's rows to its new name. The old name stays as a symlink until the rebuild drops it."""
    for old in Name.objects.in_bulk(list(spellings)).values():
        new = split_partition(*spellings[old.id])[0]
        times = {field: getattr(old, field) for field in (*Name.PREFERENCE, "first_seen", "last_seen")}
        row = {"id": new.id, "dataset_id": new.id, "namespace_id": namespace_id(new.namespace), **new._asdict()}
        upsert(Name, [row | times], least=["first_seen"], greatest=["last_seen"])
        upsert(Dataset, [dataset_row(new.id, *new)])
        link = {"name_id": new.id, "other_id": old.id, "nickname": True, "last_seen": old.last_seen}
        upsert(Symlink, [link | {"id": make_id("respelled", old.id)}])
        moved = {"name_id": new.id, "dataset": datasets_of([new.id])[new.id]}
        for rows in (Output.objects.all(), *map(Observation.objects.filter, OBSERVED)):
            rows.filter(dataset=old.dataset_id, name_id=old.id).update(**moved)
    regroup(spellings)
    request_whole_refresh(set(datasets_of(spellings).values()))


def _move_statements() -> None:
    """Works out the ids of SLAs, rules, checks, members, aliases and separations again, from their typed names."""
    for sla in Sla.objects.filter(on=Sla.On.DATASET):
        if (key := name_id(sla.subject_namespace, sla.subject_name)) != sla.subject:
            Sla.objects.filter(id=sla.id).update(subject=key, due_at=None if sla.paused else timezone.now())
    for rule in MonitorRule.objects.filter(on=MonitorRule.On.DATASET):
        MonitorRule.objects.filter(id=rule.id).update(subject=name_id(rule.subject_namespace, rule.subject_name))
    for check in CheckRule.objects.all():
        if not CheckRule.objects.filter(name_id=check.dataset.id, name=check.name).exclude(id=check.id).exists():
            ids_now = {"name_id": check.dataset.id, "parent_id": check.parent.id if check.parent else None}
            CheckRule.objects.filter(id=check.id).update(**ids_now)
    for member in Member.objects.all():
        if (key := name_id(member.namespace, member.name)) != member.name_id:
            Member.objects.filter(id=member.id).update(name_id=key)
    statements: list[Alias | Separation] = [*Alias.objects.all(), *Separation.objects.all()]
    for pair in statements:
        ids = name_id(pair.namespace, pair.name), name_id(pair.other_namespace, pair.other_name)
        if ids != (pair.name_id, pair.other_id):
            pair.delete()
            pair.id, (pair.name_id, pair.other_id) = pair_id(*ids), ids
            pair.save()


def _move_checks(names: Moves, partitions: set[int]) -> Moves:
    links = select_links(CheckTable, "quality_check_id", "name_id", names)
    tables = grouped_sets((check, table) for table, check in links)
    followed = select_ids(Failure, "subject", "subject", tables) | select_ids(Override, "id", "id", tables)
    followed |= select_ids(Anomaly, "check_id", "check_id", tables) | select_ids(Memory, "source", "source", tables)
    followed -= select_ids(KeptCheckId, "check_id", "check_id", followed)
    moves = {}
    for old in (Check.objects.get(id=key) for key in sorted(followed)):
        wanted = {names[table] for table in tables[old.id]}
        last = Result.objects.filter(quality_check=old).order_by("-at").values_list("run_id", flat=True).first()
        results = (result for run in _read_again(last) for result in run.results if wanted <= set(result.tables))
        result = next((one for one in results if (one.name, one.column) == (old.name, old.column)), None)
        if result is None or (new := make_id("check", *result.identity)) == old.id:
            continue
        moves[old.id] = new
        failures = Failure.objects.filter(subject=old.id)
        # An override of the check on one partition, or on an outdated copy, must not apply to the combined check.
        if tables[old.id] & partitions:
            failures.filter(partition="").update(partition=result.partition)
            _move_to_partition(old, new, result.partition)
        elif not Check.objects.filter(id=new).exists() and not Override.objects.filter(id=new).exists():
            Override.objects.filter(id=old.id).update(id=new)
        failures.update(subject=new)
        _move_results(old, new, result.partition if tables[old.id] & partitions else "", names)
    return moves


def _move_to_partition(old: Check, new: int, partition: str) -> None:
    for override in Override.objects.filter(id=old.id):
        decided = {name: getattr(override, name) for name in ("severity", "retired_by")}
        decided["retired_at"] = (override.retired_at or override.changed_at) if override.retired else None
        upsert(
            PartitionOverride,
            [{"id": make_id(new, partition), "quality_check_id": new, "partition": partition} | decided],
        )
        if override.severity:
            Result.objects.filter(quality_check=old).update(severity=override.severity)
        override.delete()


def _move_results(old: Check, new: int, partition: str, names: Moves) -> None:
    """Gives a check's results to its new id, so that they agree with its failures while the rebuild goes on."""
    upsert(Check, [{field: getattr(old, field) for field in (*CheckIdentityRow._fields, "inferred")} | {"id": new}])
    links = CheckTable.objects.filter(quality_check=old)
    tables = {names.get(link.name_id, link.name_id): link.dataset_id for link in links}
    upsert(CheckTable, [table_row(new, *table) for table in tables.items()])
    results = Result.objects.filter(quality_check=old)
    results.filter(partition="").update(partition=partition)
    results.update(quality_check=new)


def _move_anomalies(names: Moves, checks: Moves) -> None:
    """An anomaly's id is hashed from the name or the check that gave its first value."""
    sources = grouped((dataset, key) for key, dataset in select_links(Name, "dataset_id", "id", names))
    for anomaly in Anomaly.objects.filter(dataset__isnull=False).select_related("monitor"):
        kind, measure, check = anomaly.kind, anomaly.monitor.measure, anomaly.check_id or 0
        moves = [(measure, key, names[key]) for key in sources[anomaly.subject]]
        moves += [(f"check {checks[check]}", check, checks[check])] if check in checks else []
        for new_measure, old, new in moves:
            for at in (at for at in (anomaly.at, anomaly.good_at) if anomaly_id(kind, measure, old, at) == anomaly.id):
                key = anomaly_id(kind, new_measure, new, at)
                if not Feedback.objects.filter(id=key).exists():
                    Feedback.objects.filter(id=anomaly.id).update(id=key)
                Failure.objects.filter(anomaly=anomaly).update(anomaly=key)
                if not Anomaly.objects.filter(id=key).exists():
                    subject = names.get(anomaly.subject, anomaly.subject)
                    Anomaly.objects.filter(id=anomaly.id).update(id=key, subject=subject, dataset=subject)


def _move_job_failures() -> None:
    """A producer's module may now give a job another name than its events do."""
    failures = Failure.objects.filter(kind=Failure.Kind.JOB)
    failed: QuerySet[Job] = Job.objects.filter(id__in=failures.values("subject"))
    for old, last in failed.values_list("id", "last_run_id"):
        jobs = {run.job.id for run in _read_again(last)}
        if len(jobs) == 1 and old not in jobs:
            failures.filter(subject=old).update(subject=jobs.pop())


def _read_again(run_id: int | None) -> Iterator[RunFact]:
    subject = Run.objects.filter(id=run_id or 0).values_list("shared_id", flat=True).first() or run_id or 0
    stored = Event.objects.filter(subject=subject, state=Event.State.FOLDED, superseded=False)
    events = {digest: read_stored(digest, bytes(body)) for digest, body in stored.values_list("digest", "body")}
    return (run for _, run in read_alone(events).attempts)
