"""Finds a run's own events and children, where other tries or jobs were sent under the same run id."""

from django.db.models import Q, QuerySet

from lineage.core.ids import run_key
from lineage.events.values import mapping, string
from lineage.fold.earlier import read_stored
from lineage.secrets.redaction import redact_text
from lineage.store.models import Event, Run

MOST_READ = 2000  # Where runs share an id, this many of the latest events are read to find the run of each.
ERROR_EVENTS = 50  # the number of a run's latest events that its stack trace is looked for in


def subject_of(run: Run) -> int:
    """Gives the id that a run's events are stored under. A step's events are stored under its task's id."""
    task = Run.objects.filter(id=run.parent_id or 0).first() if run.step else run
    return (task.shared_id or task.id) if task else run.parent_id or 0


def _sharing(subject: int) -> QuerySet[Run]:
    return Run.objects.filter(Q(id=subject) | Q(shared_id=subject), step="")


def tries_of(run: Run) -> QuerySet[Run]:
    """Lists a run and its other tries, oldest first. Tries share a run id, or a scheduler has numbered them."""
    if run.step:
        return Run.objects.none()
    tries = _same_id(run)
    if run.parent_id and run.try_number:
        tries |= Run.objects.filter(parent=run.parent_id, job=run.job_id, step="", map_index=run.map_index)
    return tries.order_by("started_at", "id")


def _same_id(run: Run) -> QuerySet[Run]:
    return _sharing(run.shared_id or run.id).filter(job=run.job_id, sent_id__iexact=run.sent_id)


def _during(run: Run, field: str) -> Q:
    """Selects the times from a try's start until the next begins. The first try also has whatever came before it."""
    starts = _same_id(run).order_by("started_at").values_list("started_at", flat=True)
    since = Q(**{f"{field}__gte": run.started_at}) if starts.filter(started_at__lt=run.started_at).exists() else Q()
    following = starts.filter(started_at__gt=run.started_at).first()
    return since & (Q(**{f"{field}__lt": following}) if following else Q())


def children_of(run: Run) -> QuerySet[Run]:
    """Lists a run's children. Where tries share an id, a child belongs to the try during which it started."""
    if run.step:
        return Run.objects.none()
    if (sent := run_key(run.sent_id)) != run.id and not _same_id(run).filter(id=sent).exists():
        # The sent id belongs to a run of another job. Of that run's children, only this job's steps count here.
        return Run.objects.filter(_during(run, "started_at"), parent=sent, job=run.job_id).exclude(step="")
    return Run.objects.filter(_during(run, "started_at"), parent=sent)


def parent_of(run: Run) -> Run | None:
    """Finds a run's parent. If the parent had several tries, it gives the try during which the run started."""
    last = Run.objects.select_related("job").filter(id=run.parent_id or 0).first()
    if not last or last.started_at <= run.started_at:
        return last
    tries = _same_id(last).select_related("job").order_by("started_at")
    return tries.filter(started_at__lte=run.started_at).last() or tries.first()


def events_of(run: Run) -> QuerySet[Event]:
    """Lists the events of a run and of its steps."""
    subject = subject_of(run)
    events = Event.objects.filter(subject=subject)
    if run.step:
        own = [event.id for event in _latest(events) if _run_id(event) == run.sent_id]
        return events.filter(id__in=own)
    events = events.filter(_during(run, "at"))
    others = _sharing(subject).exclude(job=run.job_id, sent_id__iexact=run.sent_id)
    if senders := {(job, run_key(sent)) for job, sent in others.values_list("job", "sent_id").distinct()}:
        return events.filter(id__in=[event.id for event in _latest(events) if _sender(event) not in senders])
    return events


def _latest(events: QuerySet[Event]) -> QuerySet[Event]:
    return events.order_by("-at", "-id")[:MOST_READ]


def _run_id(event: Event) -> str:
    return string(mapping(event.content, "run").get("runId"))


def _sender(event: Event) -> tuple[int, int]:
    """Gives the ids of the job and the run that an event is about. A step's event is about its task."""
    parsed = read_stored(event.digest, event.body)
    sender = parsed.task or parsed
    assert sender.job
    return sender.job.id, run_key(sender.run_id)


def stack_trace(run: Run) -> str:
    """Reads the stack trace that came with a run's error. It is stored only in the run's events."""
    if run.state != Run.State.FAILED and not run.error:
        return ""
    for event in _latest(events_of(run))[:ERROR_EVENTS]:
        sent = mapping(event.content, "run")
        if string(sent.get("runId")) == run.sent_id and (facet := mapping(sent, "facets", "errorMessage")):
            # A rebuild may have yet to redact what an earlier release stored.
            return redact_text(string(facet.get("stackTrace")), "stackTrace")
    return ""
