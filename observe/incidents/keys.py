"""Gives each traced failure the key of its origin. Only failures with one key can share an incident."""

from django.db.models import Q
from msgspec.structs import replace

from lineage.core.ids import make_id
from lineage.core.names import DatasetName, schema_of
from lineage.events.values import LATEST
from lineage.graph.lookup import find_dataset
from lineage.store.bulk import select_ids, update
from lineage.store.models import Run
from observe.incidents.models import Failure
from observe.incidents.silence import is_outage, outage_key
from observe.quality.queries import SEVERITY_RANK
from observe.tracing.answer import Candidate


def requeue_followers(moved: list[tuple[Failure, int | None]], settled: set[int]) -> None:
    """Queues the failures that take their key from a failed job or check, when that job's or check's key changes.

    An outage can explain any open miss, so all of those are queued when a monitor finds one.
    """
    jobs = [(leader, old) for leader, old in moved if leader.kind == Failure.Kind.JOB]
    of_jobs = {key for leader, old in jobs for key in (old, _job_key(leader.subject, leader.partition)) if key}
    followers = select_ids(Failure, "id", "key", of_jobs, "ended_at IS NULL AND kind <> 'job'")
    followers |= select_ids(Failure, "id", "key", {old for _, old in moved if old}, "ended_at IS NULL AND kind = 'sla'")
    if any(leader.kind == Failure.Kind.ANOMALY and is_outage(leader.origin) for leader, _ in moved):
        followers.update(Failure.objects.filter(kind=Failure.Kind.SLA, ended_at=None).values_list("id", flat=True))
    update(Failure, [{"id": key, "due": True} for key in followers - settled])


def key_of(failure: Failure) -> int:
    origin = failure.origin
    if origin is None:
        return make_id("untraced", failure.subject)
    if failure.kind == Failure.Kind.SLA or failure.keeps_trace:
        origin = _with_current_dataset(origin)
    if failure.kind == Failure.Kind.SLA and (outage := outage_key(failure)):
        return outage
    if origin.producer:
        return make_id("producer", origin.producer)
    if failure.kind != Failure.Kind.JOB and (leader := _leader(failure, origin)):
        return leader
    own_job = failure.kind == Failure.Kind.JOB and origin.job and int(origin.job.id) == failure.subject
    if origin.job and (own_job or origin.cause in ("job_failure", "stale") or not origin.dataset):
        return _job_key(int(origin.job.id), _target(origin))
    if not origin.dataset:
        return make_id("untraced", failure.subject)
    table = int(origin.dataset.id)
    return make_id("check", table) if origin.cause == "check_change" else dataset_key(table)


def dataset_key(dataset_id: int) -> int:
    return make_id("dataset", dataset_id)


def _with_current_dataset(origin: Candidate) -> Candidate:
    """Where a failure is never traced again, the dataset that it names may have been given another id since."""
    if not origin.dataset or not (found := find_dataset(origin.dataset.namespace, origin.dataset.name)):
        return origin
    return replace(origin, dataset=replace(origin.dataset, id=str(found.id)))


def _job_key(job_id: int, target: str) -> int:
    return make_id("job", job_id, target) if target else make_id("job", job_id)


def _target(origin: Candidate) -> str:
    """Gives the target that the origin is in, if its job builds in several targets."""
    if not (origin.job and origin.dataset):
        return ""
    runs = Run.objects.filter(job=int(origin.job.id), step="").order_by("-at", "-id")
    has_targets = runs.values_list("target", flat=True).first()
    return schema_of(DatasetName(origin.dataset.namespace, origin.dataset.name)) if has_targets else ""


def _leader(failure: Failure, origin: Candidate) -> int | None:
    """Finds the key of the failed job that this failure blames or, for a missed SLA, of the checks that block it."""
    sought = []
    if origin.job and origin.cause == "job_failure":
        sought.append(Q(kind=Failure.Kind.JOB, subject=int(origin.job.id), partition__in=["", _target(origin)]))
    if origin.dataset and failure.kind == Failure.Kind.SLA and origin.cause not in ("job_failure", "stale"):
        sought.append(Q(kind__in=[Failure.Kind.CHECK, Failure.Kind.CHECK_ERROR], dataset=int(origin.dataset.id)))
    if not sought:
        return None
    current = Failure.objects.filter(
        Q(ended_at=None) | Q(ended_at__gte=origin.bad_at or failure.started_at),
        started_at__lte=failure.ended_at or LATEST,
        key__isnull=False,
        retracted=False,
    )
    for condition in sought:
        if leader := current.filter(condition).order_by(SEVERITY_RANK.desc(), "-started_at", "id").first():
            return leader.key
    return None
