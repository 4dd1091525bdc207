"""Derives an incident's state, title and origin from its failures, and leaves notices of its changes."""

import msgspec
from django.db.models import ProtectedError
from django.utils import timezone

from lineage.events.labels.marks import capital
from lineage.events.values import EARLIEST, LATEST
from lineage.store.models import Dataset, Job
from observe.incidents.edits import edited_too
from observe.incidents.effects import mark_effects
from observe.incidents.endings import Ending, ending_sentence
from observe.incidents.models import Failure, Incident, Removal, TimelineEntry
from observe.incidents.outbox.models import Notice
from observe.incidents.outbox.notices import leave_notice
from observe.incidents.removals import note_removed
from observe.incidents.timeline import last_of_each, sync_timeline
from observe.incidents.titles import origin_phrase, title
from observe.quality.terms import severity_rank
from observe.tracing.answer import Candidate
from observe.tracing.wording import listed


def update(incident: Incident, members: list[Failure]) -> None:
    """Derives an incident from its members and from what people have said, and saves it."""
    was = None if incident._state.adding else incident.origin
    ongoing = [failure for failure in members if failure.ended_at is None and failure.id not in incident.dismissed]
    incident.key = members[0].key or 0
    best = _best_answer(_last_stretch(incident, members))
    if others := [f"`{one.dataset.name}`" for one in edited_too(best, members) if one.dataset]:
        best.evidence.insert(1, f"In the same run, the SQL of {listed(others)} changed in the same way.")
    incident.answer = msgspec.to_builtins(best)
    origin = incident.origin
    mark_effects(members, origin)
    incident.dataset_id = int(origin.dataset.id) if origin.dataset else None
    incident.job_id = int(origin.job.id) if origin.job else None
    incident.owners = _owners(Dataset, incident.dataset_id) or _owners(Job, incident.job_id)
    incident.title = title(ongoing or members, origin)
    incident.severity = max((failure.severity for failure in ongoing or members), key=severity_rank)
    incident.opened_at = min(failure.started_at for failure in members)
    if ongoing:
        if incident.state == Incident.State.RESOLVED:
            incident.acknowledged_at, incident.acknowledged_by = None, ""
        incident.state, incident.resolved_at = Incident.State.OPEN, None
        incident.ending = incident.ended_by = ""
    else:
        _end(incident, members)
    incident.outdate_impact()
    incident.save()
    sync_timeline(incident, members)
    if was and not incident.stated_origin and (was.dataset, was.cause) != (origin.dataset, origin.cause):
        text = f"New evidence moved the origin from {origin_phrase(was)} to {origin_phrase(origin)}."
        incident.entries.create(at=timezone.now(), kind=TimelineEntry.Kind.ORIGIN, text=text)


def _end(incident: Incident, members: list[Failure]) -> None:
    """Ends an incident as recovered only if every failure recovered. Otherwise it takes the last other ending."""
    by_hand = (incident.state, incident.ending) == (Incident.State.RESOLVED, Ending.BY_HAND)
    if by_hand and any(failure.id in incident.dismissed for failure in members):
        return
    ends = [failure.ended_at for failure in members if failure.ended_at]
    others = [failure for failure in last_of_each(members) if not failure.recovered]
    if len(ends) < len(members):  # A person closed the incident, and some of its failures still go on.
        closings = incident.entries.filter(kind=TimelineEntry.Kind.CLOSED).exclude(author="")
        at, by = closings.order_by("at").values_list("at", "author").last() or (timezone.now(), "")
        incident.ending, incident.ended_by = Ending.BY_HAND, by
        ends.append(at)
    elif others:
        incident.ending, incident.ended_by = others[-1].ending, others[-1].ended_by
    else:
        incident.ending, incident.ended_by = Ending.RECOVERED, ""
    incident.state, incident.resolved_at = Incident.State.RESOLVED, max(ends)


def _last_stretch(incident: Incident, members: list[Failure]) -> list[Failure]:
    """Lists the failures since the incident last opened. Those that have recovered count, so its origin stays put."""
    stretch: list[Failure] = []
    until = EARLIEST
    for failure in sorted(members, key=lambda one: (one.started_at, one.id)):
        stretch = stretch if failure.started_at <= until else []
        stretch.append(failure)
        is_dismissed = failure.id in incident.dismissed
        until = max(until, failure.ended_at or (failure.last_at if is_dismissed else LATEST))
    return stretch


def _best_answer(members: list[Failure]) -> Candidate:
    """Picks the surest of the failures' origins. A tie goes to an origin that names a run, then to the longest path."""
    first_run = min((one.started_at for one in members if one.kind == Failure.Kind.JOB), default=EARLIEST)

    def merit(failure: Failure, origin: Candidate) -> tuple[object, ...]:
        # A failure that only blames a failed run knows less than the job's own trace, unless that is of a later run.
        follows = failure.kind == Failure.Kind.SLA or (
            origin.cause == "job_failure"
            and failure.kind != Failure.Kind.JOB
            and (origin.bad_at or LATEST) >= first_run
        )
        return (
            not follows,
            ("low", "medium", "high").index(origin.confidence),
            any(finding.is_proof for finding in origin.findings[:1]),
            origin.verified,
            origin.run_id is not None,
            failure.kind != Failure.Kind.ANOMALY,
            len(origin.path),
            origin.share,
            -failure.id,
        )

    answers = [(merit(failure, origin), origin) for failure in members if (origin := failure.origin)]
    if answers:
        return max(answers, key=lambda answer: answer[0])[1]
    summary = f"{capital(members[0].in_sentence)} failed, and its origin could not be traced."
    return Candidate(dataset=None, cause="bad_data", confidence="low", summary=summary, evidence=[summary])


def _owners(model: type[Dataset | Job], key: int | None) -> list[str]:
    return (key and model.objects.filter(id=key).values_list("owners", flat=True).first()) or []


def worked_on(incident: Incident) -> bool:
    return incident.entries.exclude(author="").exists()


def withdraw(incident: Incident, alerts: bool) -> None:
    """Deletes an incident whose failures never happened, or closes it if it has been mailed or worked on."""
    if not worked_on(incident) and not incident.absorbed.exists():
        key = incident.id
        try:
            incident.delete()
        except ProtectedError:
            pass
        else:
            note_removed(Removal.Reason.WITHDRAWN, [key])
            return
    was_open = incident.state == Incident.State.OPEN
    if was_open:
        incident.state, incident.resolved_at = Incident.State.RESOLVED, timezone.now()
        incident.outdate_impact()
    incident.ending, incident.ended_by = Ending.WITHDRAWN, ""
    incident.save()
    incident.entries.create(at=timezone.now(), kind=TimelineEntry.Kind.CLOSED, text=ending_sentence(incident.ending))
    if was_open:
        (notice if alerts else notice_quiet_ending)(incident)


def notice(incident: Incident) -> None:
    """After the alert delay, the incident will be compared with what each recipient has been told."""
    leave_notice(Notice.Topic.INCIDENT, incident.id, "muted" if incident.muted else incident.state)


def notice_quiet_ending(incident: Incident) -> None:
    """Notes that an import or a rebuild has ended the incident. That mails nobody, but its pages are closed.

    Its recipients are also recorded as knowing that it has ended. Otherwise the next failure would alert nobody.
    """
    leave_notice(Notice.Topic.ENDED_SILENTLY, incident.id, "")
