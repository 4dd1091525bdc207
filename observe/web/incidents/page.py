"""The page of one incident: a first screen that answers, and folds that hold the rest."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from lineage.core.ids import run_key
from lineage.store.models import Run
from observe.accounts.models import User
from observe.alerts.holds import incident_holds
from observe.common.wording import counted
from observe.incidents import queries
from observe.incidents.effects import effects_of
from observe.incidents.failing_rows import failing_rows_of
from observe.incidents.models import Failure, Incident, TimelineEntry
from observe.incidents.removals import removal_of_incident
from observe.incidents.repair.plan import RepairPlan, repair_plan
from observe.incidents.silence import is_outage
from observe.incidents.titles import CAUSES
from observe.incidents.verifications import can_verify, verification_of
from observe.monitors.models import Feedback
from observe.quality.models import Check
from observe.tracing.answer import Candidate
from observe.web.common import environments
from observe.web.common.folds import fold
from observe.web.common.paging import paginate
from observe.web.common.roles import signed_in
from observe.web.common.shortcuts import removed
from observe.web.incidents import forms
from observe.web.incidents.diagram import draw_paths, has_path
from observe.web.incidents.failures import links_by_name
from observe.web.incidents.prevention import prevention_card
from observe.web.incidents.reach import Reach, reach_of
from observe.web.incidents.repair import links_of_steps, steps_for_a_person

MOST_DRAWN = 60  # the most failures whose paths are drawn
MOST_FACTS = 3  # on the first screen
MOST_STEPS = 2  # on the first screen
ROWS = 50  # on each page of a fold
RIVAL = 0.5  # Another candidate is named on the first screen if its share is at least this part of the origin's.

Context = dict[str, Any]


def incident(request: HttpRequest, id: int) -> HttpResponse:
    if not (found := queries.find(id)):
        return removed(request, removal_of_incident(id))
    if found.id != id:
        return redirect(found)
    origin, reach, repair = found.origin, reach_of(found), repair_plan(found)
    failures = list(queries.failures_of(found)[:MOST_DRAWN])
    others = queries.other_candidates(found, failures)[:3]
    by_hand = steps_for_a_person(repair)
    context: Context = {
        "incident": found,
        "origin": origin,
        "what_broke": queries.with_what_broke([found])[0][1],
        "still_failing": any(failure.ended_at is None for failure in failures),
        "unmended": queries.unmended_tables([found])[found.id],
        "hold": incident_holds([found], timezone.now()).get(found.id) if found.state == "open" else None,
        # A trace that is unsure ends its evidence with its doubts, which must not be folded away.
        "facts": origin.evidence[:MOST_FACTS] if origin.confidence == "high" else origin.evidence,
        "rival": None if found.stated_origin else _rival(origin, others),
        "reach": reach,
        "repair": repair,
        "first_steps": by_hand[:MOST_STEPS],
        "more_by_hand": len(by_hand[MOST_STEPS:]),
        "marked": any(step.done_by for step in repair.steps),
        "people": User.objects.filter(is_active=True).order_by("username"),
        "origin_name": forms.name_to_type(origin.dataset) if origin.dataset else "",
        "causes": CAUSES.items(),
        "mutes": forms.MUTE_HOURS,
        **_path(request, origin, failures),
        **_evidence(request, found, origin, others),
        **_failures(request, found),
        **_steps(request, repair),
        **_affected(request, found, reach),
        **_prevention(request, found, origin),
        **_timeline(request, found),
    }
    shown_steps = [*context["first_steps"], *context.get("steps", ())]
    context["links"] = links_of_steps(shown_steps) | links_by_name([origin, *others], failures)
    return render(request, "incidents/incident.html", context)


def _rival(origin: Candidate, others: Sequence[Candidate]) -> Candidate | None:
    best = max(others, key=lambda other: other.share, default=None)
    return best if best and best.share >= RIVAL * origin.share else None


def _counts(*pairs: tuple[int, str]) -> str:
    """Gives words such as "3 tables, 1 exposure", and leaves out whatever there is none of."""
    return ", ".join(counted(number, noun) for number, noun in pairs if number)


def _path(request: HttpRequest, origin: Candidate, failures: Sequence[Failure]) -> Context:
    shown_in = len({failure.dataset_id for failure in failures if failure.dataset_id})
    contents = "A diagram"
    if shown_in:
        contents += f", to {counted(shown_in, 'table')} where it showed"
    path = fold(request, "path", "Path from the origin", contents if has_path(origin) else "", len(failures))
    return {"path_fold": path, "drawing": draw_paths(origin, failures) if path.contents and path.is_drawn else None}


def _evidence(request: HttpRequest, found: Incident, origin: Candidate, others: Sequence[Candidate]) -> Context:
    run = Run.objects.filter(id=run_key(origin.run_id)).first() if origin.run_id else None
    error = run.error if run and origin.cause == "job_failure" else ""
    extras = {"the change to the SQL": origin.sql_diff, "the change to the schema": origin.schema_diff}
    held = [name for name, value in (extras | {"the run's error": error}).items() if value]
    contents = ", ".join([counted(len(origin.evidence) + len(origin.background), "fact"), *held])
    verification, may_ask = verification_of(found), can_verify(found)
    asked = _counts((len(verification.asked), "question")) or "Nothing yet" * may_ask
    return {
        "evidence_fold": fold(request, "evidence", "All the evidence", contents),
        "run": run,
        "error": error,
        "queries_fold": fold(request, "queries", "Asked of the warehouse", asked),
        "verification": verification,
        "can_verify": may_ask,
        "candidates_fold": fold(request, "candidates", "Other candidates", _counts((len(others), "other origin"))),
        "others": others,
    }


def _failures(request: HttpRequest, found: Incident) -> Context:
    rows = queries.failures_of(found).filter(effect_of=None)
    counts = rows.aggregate(all=Count("id"), ongoing=Count("id", Q(ended_at=None)))
    total, ongoing = counts["all"], counts["ongoing"]
    contents = _counts((total, "failure")) + (f", {total - ongoing:,} of them over" if 0 < ongoing < total else "")
    broken = fold(request, "failures", "What is broken" if ongoing else "What broke", contents, total)
    if not broken.is_drawn:
        return {"failures_fold": broken}
    page = paginate(request, rows.select_related("anomaly").defer("answer"), 25, "failures")
    checks = Check.objects.in_bulk([failure.subject for failure in page])
    effects = effects_of([failure.anomaly_id for failure in page if failure.anomaly_id])
    failing = failing_rows_of(list(page))
    return {
        "failures_fold": broken,
        "page": page,
        "failures": [(one, checks.get(one.subject), effects.get(one.anomaly_id), failing.get(one.id)) for one in page],
        "anomalies": found.failures.filter(kind=Failure.Kind.ANOMALY).aggregate(
            ongoing=Count("id", filter=Q(ended_at=None, effect_of=None)),
            marked=Count("id", filter=Q(anomaly__in=Feedback.objects.values("id"))),
        ),
    }


def _steps(request: HttpRequest, plan: RepairPlan) -> Context:
    total = counted(len(plan.steps), "step")
    contents = f"{len(plan.left):,} of {total} left" if plan.left else f"{total}, done"
    steps = fold(request, "repair", "The repair, step by step", contents if plan.steps else "", len(plan.steps))
    return {"repair_fold": steps} | ({"steps": paginate(request, plan.steps, ROWS, "steps")} if steps.is_drawn else {})


def _affected(request: HttpRequest, found: Incident, reach: Reach) -> Context:
    rows = [(reach.downstream, "table"), (len(reach.exposures), "exposure")]
    contents = _counts(*rows, (len(reach.products), "data product"), (len(reach.slas), "SLA"))
    affected = fold(request, "affected", "Everything downstream", contents, sum(number for number, _ in rows))
    if not affected.is_drawn:
        return {"affected_fold": affected}
    nearest_first = queries.downstream_of(found).order_by("-has_read", "depth", "dataset__sort_name", "id")
    return {
        "affected_fold": affected,
        "is_outage": is_outage(found.origin),
        "impacts": paginate(request, environments.labelled(request, nearest_first), ROWS, "impact"),
        "exposures": paginate(request, reach.exposures, ROWS, "exposures"),
    }


def _prevention(request: HttpRequest, found: Incident, origin: Candidate) -> Context:
    card = prevention_card(request, found)
    if offer := card["offer"]:
        contents = "1 check, " + ("added" if offer.added else "in place" if offer.caught_by else "ready to add")
    else:
        contents = "Add a check" if origin.suggestion and card["can_add"] and signed_in(request).is_editor else ""
    return {"prevention_fold": fold(request, "prevention", "How to catch it sooner", contents), "prevention": card}


def _timeline(request: HttpRequest, found: Incident) -> Context:
    newest_first = queries.timeline_of(found).reverse()
    entries = paginate(request, newest_first, 20, "timeline")
    comments = newest_first.filter(kind=TimelineEntry.Kind.COMMENT)
    said = comments.count()
    contents = _counts((entries.paginator.count - said, "event"), (said, "comment")) or "Nothing yet"
    return {
        "timeline_fold": fold(request, "timeline", "Timeline and comments", contents),
        "entries": entries,
        "last_comment": comments.first(),
        "former_ids": found.absorbed.values_list("id", flat=True),
    }
