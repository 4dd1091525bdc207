"""Writes the content of each kind of alert."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

import msgspec
from django.utils.text import capfirst

from lineage.core.pairs import grouped
from lineage.events.labels.marks import capital, words
from observe.alerts.content import AlertContent, Line, Section
from observe.alerts.models import Message
from observe.alerts.routing import AlertScope
from observe.common.durations import roughly
from observe.common.urls import page_url
from observe.common.wording import counted, shorten, stamp
from observe.incidents.effects import effects_of
from observe.incidents.endings import Ending
from observe.incidents.models import Failure, Incident
from observe.incidents.queries import downstream_of
from observe.incidents.repair.plan import RepairPlan, RepairStep, repair_plan
from observe.incidents.timeline import failure_ending, last_of_each
from observe.monitors.models import Anomaly
from observe.quality.models import Check
from observe.scope.environments.models import PRODUCTION
from observe.slas.forecast import Forecast
from observe.slas.models import Sla
from observe.tracing.answer import Candidate
from observe.tracing.wording import listed

Kind = Message.Kind
MOST_LINES = 10  # in a section of an incident's alert
MOST_LONG_LINES = 40  # in a section of a digest, and in a critical path
MOST_STEPS = 5
HEADINGS = {
    Failure.Kind.CHECK: "Failed checks",
    Failure.Kind.CHECK_ERROR: "Checks that could not run",
    Failure.Kind.JOB: "Failed jobs",
    Failure.Kind.SLA: "Missed SLAs",
    Failure.Kind.ANOMALY: "Anomalies",
}
CLOSED = "Closed"  # The label of an ending that is no recovery.
TONES = {"info": "idle", "warning": "warn", "error": "bad", "fatal": "bad"}


def headline(incident: Incident, kind: str, scope: AlertScope, elsewhere: Sequence[Failure] = ()) -> AlertContent:
    """Writes an incident's title, summary and link, which is all that a digest needs. It runs no query.

    A recovery also tells of the failures in `elsewhere`. See `failing_elsewhere`.
    """
    label = scope.severity if kind == Kind.OPENED else kind
    tone, summary = TONES[scope.severity], incident.origin.summary
    if kind == Kind.RESOLVED and incident.ending == Ending.RECOVERED:
        left = counted(incident.unmended_count, "table") if incident.unmended_count else ""
        tone, summary = "warn" if left or elsewhere else "ok", _resolved(incident, left, elsewhere)
    elif kind == Kind.RESOLVED:
        label, tone, summary = CLOSED, "idle", _closing(incident)
    preface = capfirst(incident.closing_reason) if label == CLOSED else ""
    about = {"id": str(incident.id), "state": incident.state, "severity": scope.severity}
    about |= {"ending": incident.ending, "ended_by": incident.ended_by} if kind == Kind.RESOLVED else {}
    return AlertContent(
        kind=kind,
        label=label.capitalize(),
        preface=preface,
        tone=tone,
        title=shorten(incident.title, 300),
        summary=shorten(summary, 1000),
        url=page_url("incident", incident.id),
        action="Open the incident",
        environment=scope.environment,
        data={"incident": about | {"environment": scope.environment}},
    )


def acknowledgement(incident: Incident) -> AlertContent:
    short = headline(incident, Kind.ACKNOWLEDGED, AlertScope(incident.severity))
    return replace(short, summary=f"{incident.acknowledged_by} has acknowledged this incident.")


def _closing(incident: Incident) -> str:
    when = f" on {stamp(incident.resolved_at)}" if incident.resolved_at else ""
    doubt = "" if incident.ending == Ending.WITHDRAWN else " The data may still be bad."
    return f"This incident was closed{when}: {incident.closing_reason}.{doubt}"


def incident_content(
    incident: Incident, kind: str, scope: AlertScope, elsewhere: Sequence[Failure] = ()
) -> AlertContent:
    origin, short = incident.origin, headline(incident, kind, scope)
    table = origin.dataset and f"`{origin.dataset.name}{f'.{origin.column}' if origin.column else ''}`"
    others = f"; what failed belongs to {', '.join(sorted(scope.owners))}" if scope.owners else ""
    cause = "Slow run" if origin.overran else origin.cause.replace("_", " ").capitalize()
    facts = {
        "Environment": not scope.in_production and scope.environment,
        "Origin": table and origin.dataset and f"{table} in {origin.dataset.namespace}",
        "Job": origin.job and words(origin.job),
        "Cause": f"{cause} ({origin.confidence} confidence{', verified' * origin.is_settled})",
        "Owner": ", ".join(incident.owners) or f"None is known for the origin{others}",
        "Assigned to": incident.assignee and str(incident.assignee),
        "Began": stamp(incident.opened_at),
        short.label: kind == Kind.RESOLVED and incident.resolved_at and stamp(incident.resolved_at),
    }
    if kind == Kind.RESOLVED:
        sections = [Section("What had happened", [Line(shorten(origin.summary, 1000))])]
        if incident.ending == Ending.RECOVERED:
            left, names = _left_to_repair(incident)
            sections += [_elsewhere(elsewhere), *left]
            summary = _resolved(incident, listed(names, MOST_STEPS), elsewhere)
            short = replace(short, summary=shorten(summary, 1000), tone="warn" if names or elsewhere else "ok")
        else:
            sections += [_endings(incident), *_failures(incident), _elsewhere(elsewhere)]
        missed = incident.failures.filter(kind=Failure.Kind.SLA, retracted=False).values("subject")
        sections.append(_promises(Sla.objects.filter(id__in=missed).select_related("product").order_by("name")))
    else:
        evidence = [Line(shorten(sentence, 600)) for sentence in origin.evidence]
        sections = [
            _exposures(scope),
            Section.of("Evidence", evidence, MOST_LINES),
            _sql_change(origin),
            *_repair(incident),
            *_failures(incident),
            *_impact(incident, scope),
        ]
    answer = {key: getattr(origin, key) for key in ("dataset", "column", "job", "run_id", "cause", "confidence")}
    return replace(
        short,
        facts=[(label, shorten(value, 400)) for label, value in facts.items() if value],
        sections=[section for section in sections if section.lines],
        data={"incident": short.data["incident"] | {"origin": msgspec.to_builtins(answer)}},
    ).in_zone(_zone_of(incident))


def _zone_of(incident: Incident) -> ZoneInfo:
    """Gives the time zone of the incident's missed SLAs if they share one, and otherwise UTC."""
    missed = incident.failures.filter(kind=Failure.Kind.SLA).values("subject")
    zones = set(Sla.objects.filter(id__in=missed).values_list("zone", flat=True))
    return ZoneInfo(zones.pop() if len(zones) == 1 else "UTC")


def _promises(slas: Iterable[Sla]) -> Section:
    """Links to these SLAs, and to the products that they are on."""
    lines = []
    for sla in slas:
        lines.append(Line(f"`{sla.name}`", sla.promise, page_url("sla", sla.id)))
        if sla.product:
            lines.append(Line(f"`{sla.product.name}`", "Data product", page_url("product", sla.product.id)))
    return Section.of("SLAs", list(dict.fromkeys(lines)), MOST_LINES)


def _endings(incident: Incident) -> Section:
    """Says how each failure ended, and lists those that did not recover first."""
    latest = last_of_each(incident.failures.select_related("dataset").defer("answer"))
    latest = [one for one in latest if not (one.effect_of_id and one.recovered)]
    lines = [
        Line(shorten(failure_ending(one, one.dataset.name if one.dataset else None), 600), stamp(one.ended_at))
        for one in sorted(latest, key=lambda one: one.recovered)
        if one.ended_at
    ]
    return Section.of("How it ended", lines, MOST_LINES)


def _elsewhere(failures: Sequence[Failure]) -> Section:
    lines = [
        Line(_failure_name(one), f"Since {stamp(one.started_at)}", page_url("incident", one.incident_id or 0))
        for one in failures[:MOST_LINES]
    ]
    return Section("Failing in another incident", lines, len(failures) - len(lines))


def _sql_change(origin: Candidate) -> Section:
    """Shows the lines that changed. The page has the whole diff."""
    changed = [line for line in (origin.sql_diff or "").splitlines()[2:] if line.startswith(("+", "-"))]
    code = "\n".join(line[0] + shorten(line[1:], 400) for line in changed[:MOST_LINES])
    job = f" of {shorten(words(origin.job), 200)}" if origin.job and origin.cause != "check_change" else ""
    lines = [Line(f"The SQL{job}", code=code)] if code else []
    return Section("What changed", lines, len(changed[MOST_LINES:]))


def _repair(incident: Incident) -> list[Section]:
    plan = repair_plan(incident)
    return _steps("How to repair it", plan.left, plan)


def _left_to_repair(incident: Incident) -> tuple[list[Section], list[str]]:
    """Lists the tables that are still wrong, and names those with bad rows. A normal load can leave them in place."""
    plan = repair_plan(incident)
    names = [f"`{step.dataset.name}`" for step in plan.steps if step.holds_bad_rows and step.dataset]
    names = names if incident.unmended_count else []  # An anomaly alone does not show that rows are bad.
    is_wrong = names or any(step.keeps_bad_rows for step in plan.left)
    return _steps("Still to repair", plan.left if is_wrong else [], plan), names


def _steps(heading: str, steps: list[RepairStep], plan: RepairPlan) -> list[Section]:
    """Lists the steps that need a person's care, or as many of all as there is room for, and then the commands."""
    if len(steps) > MOST_STEPS and plan.commands:
        shown = [step for step in steps if step is steps[0] or step.keeps_bad_rows is not False or not step.command]
    else:
        shown = steps
    lines = [Line(shorten(step.action, 600)) for step in shown[:MOST_STEPS]]
    text = "Run this:" if len(plan.commands) == 1 else "Run these, each after the last one's work has ended:"
    commands = [Line(text, code="\n".join(plan.commands))] if steps and plan.commands else []
    return [Section(heading, lines, len(steps) - len(lines) + plan.more_tables), Section("Commands", commands)]


def _resolved(incident: Incident, unmended: str, elsewhere: Sequence[Failure]) -> str:
    """`unmended` names or counts the tables that still hold bad rows."""
    lasted = f" after {roughly(incident.resolved_at - incident.opened_at)}" if incident.resolved_at else ""
    text = f"This incident is resolved{lasted}" + (f", but bad rows remain in {unmended}." if unmended else ".")
    return text + (f" {capital(_failure_name(elsewhere[0]))} is failing in another incident." if elsewhere else "")


def _failures(incident: Incident) -> list[Section]:
    """Lists what still fails, in one section for each kind of failure."""
    current = incident.failures.filter(ended_at=None, retracted=False, effect_of=None)
    current = current.defer("answer").order_by("started_at", "name")
    counts, sections = Counter(current.values_list("kind", flat=True)), []
    for kind in (kind for kind in HEADINGS if counts[kind]):
        failures = list(current.filter(kind=kind).prefetch_related("dataset")[:MOST_LINES])
        ids = [failure.subject for failure in failures]
        if kind == Failure.Kind.SLA:
            page, slas = "sla", Sla.objects.filter(id__in=ids).select_related("product")
            details = {sla.id: f"{sla.promise}. {sla.reason}" for sla in slas}
        elif kind == Failure.Kind.ANOMALY:
            anomalies = Anomaly.objects.filter(id__in=[failure.anomaly_id for failure in failures])
            effects = effects_of([one.id for one in anomalies])
            page, details = "monitor", {one.monitor_id: _anomaly_detail(one, effects[one.id]) for one in anomalies}
        elif kind == Failure.Kind.JOB:
            page, details = "job", {failure.subject: f"Since {stamp(failure.started_at)}" for failure in failures}
        else:
            page, details = "check", {check.id: _check_values(check) for check in Check.objects.filter(id__in=ids)}
        room = 1000 if kind == Failure.Kind.SLA else 400  # An SLA's reason names each table that is late.
        lines = [
            Line(_failure_name(each), shorten(details.get(each.subject, ""), room), page_url(page, each.subject))
            for each in failures
        ]
        sections.append(Section(HEADINGS[kind], lines, counts[kind] - len(lines)))
    return sections


def _anomaly_detail(anomaly: Anomaly, effects: list[Anomaly]) -> str:
    tables = {one.dataset_id for one in effects if one.dataset_id and not one.ended_at} - {anomaly.dataset_id}
    return shorten(anomaly.sentence, 350) + f" It also shows in {counted(len(tables), 'other table')}." * bool(tables)


def _failure_name(failure: Failure) -> str:
    table = f" on `{shorten(failure.dataset.name, 200)}`" if failure.dataset else ""
    return shorten(words(failure), 300) + table


def _check_values(check: Check) -> str:
    values = {"Column": check.column, "Expected": check.expected, "Actual": check.actual}
    found = " · ".join(f"{label}: {shorten(value, 120)}" for label, value in values.items() if value)
    return found if check.actual else " · ".join(filter(None, [found, check.message]))


def _exposures(scope: AlertScope) -> Section:
    lines = []
    for exposure, reached in scope.exposures:
        owners = f" Owner: {shorten(', '.join(exposure.owners), 200)}" if exposure.owners else ""
        detail = ("It reads an affected table." if reached else "It will be affected after the next run.") + owners
        lines.append(Line(f"`{shorten(exposure.name, 200)}`", detail, page_url("exposure", exposure.id)))
    only_dashboards = all(each.exposure.kind == "dashboard" for each in scope.exposures)
    return Section.of("Dashboards affected" if only_dashboards else "Exposures affected", lines, MOST_LINES)


def _impact(incident: Incident, scope: AlertScope) -> list[Section]:
    products = [
        Line(f"`{product.name}`", product.owner and f"Owner: {product.owner}", page_url("product", product.id))
        for product in sorted(scope.products, key=str)
    ]
    impacts = downstream_of(incident).order_by("-has_read", "depth", "dataset__sort_name")
    late = incident.origin.cause in ("job_failure", "stale")
    datasets = []
    for id, name, has_read in impacts.values_list("dataset_id", "dataset__name", "has_read")[:MOST_LINES]:
        detail = "" if late else "Has read the bad data" if has_read else "Will read it on its next run"
        datasets.append(Line(f"`{shorten(name, 200)}`", detail, page_url("dataset", id)))
    return [
        Section.of("Data products affected", products, MOST_LINES),
        Section("Impact downstream", datasets, impacts.count() - len(datasets)),
    ]


def _sla_data(sla: Sla, scope: AlertScope) -> dict[str, object]:
    return {"id": str(sla.id), "name": sla.name, "state": sla.state, "environment": scope.environment}


def risk_content(sla: Sla, forecast: Forecast, scope: AlertScope) -> AlertContent:
    verbs = {
        "done": "Ended",
        "running": "Running, should end",
        "failed": "Failed. Run again now, it should end",
        "aborted": "Skipped or cancelled. Run again now, it should end",
        "waiting": "Not started, should end",
    }
    path = []
    for step in forecast.path:
        detail = f"{verbs[step.progress]} {stamp(step.end)}"
        path.append(Line(shorten(words(step.job), 200), detail, page_url("job", step.job.id)))
    facts = {
        "Environment": not scope.in_production and scope.environment,
        "Promise": sla.promise,
        "About": f"`{shorten(sla.about, 200)}`",
        "Deadline": stamp(forecast.deadline),
        "If run again" if forecast.needs_rerun else "Estimate": forecast.estimate and stamp(forecast.estimate),
        "Owner": shorten(sla.owner or ", ".join(sorted(scope.owners | scope.contacts)), 400),
    }
    return AlertContent(
        kind=Kind.AT_RISK,
        label="At risk",
        tone="warn",
        title=f"{sla.name} will probably miss its deadline of {stamp(forecast.deadline)}",
        summary=shorten(forecast.summary, 1000),
        url=page_url("sla", sla.id),
        action="Open the SLA",
        facts=[(label, value) for label, value in facts.items() if value],
        sections=[Section.of("Critical path", path, MOST_LONG_LINES)] * bool(path)
        + [_promises([sla])] * bool(sla.product),
        environment=scope.environment,
        data={"sla": _sla_data(sla, scope) | {"deadline": forecast.deadline, "estimate": forecast.estimate}},
    ).in_zone(ZoneInfo(sla.zone))


def downtime_content(sla: Sla, periods: int, scope: AlertScope) -> AlertContent:
    """Says how often an SLA was missed while the server was down. It is only ever sent as a line of a digest."""
    return AlertContent(
        kind=Kind.DIGEST,
        label="Missed",
        tone="bad",
        title=f"{sla.name} was missed {'once' if periods == 1 else f'{periods:,} times'}",
        summary=f"{sla.promise}. It is {sla.get_state_display().lower()} now.",
        url=page_url("sla", sla.id),
        action="Open the SLA",
        environment=scope.environment,
        data={"sla": _sla_data(sla, scope) | {"missed": periods}},
    )


def digest(contents: list[AlertContent]) -> AlertContent:
    """Combines several alerts into one, with a section for each kind and the most serious first."""
    groups = {
        Kind.DIGEST: ("Missed while the server was down", "{} SLA{} missed during downtime"),
        Kind.OPENED: ("Opened", "{} incident{} opened"),
        Kind.WORSE: ("Worse", "{} incident{} got worse"),
        Kind.AT_RISK: ("At risk", "{} SLA{} at risk"),
        Kind.RESOLVED: ("Resolved", "{} incident{} resolved"),
        CLOSED: ("Closed without a recovery", "{} incident{} closed"),
    }
    by_group = grouped((CLOSED if each.label == CLOSED else each.kind, each.in_utc or each) for each in contents)
    sections, counts = [], []
    for kind, (heading, count) in groups.items():
        if found := sorted(by_group[kind], key=lambda each: each.tone != "bad"):
            lines = [Line(each.placed_title, shorten(each.summary, 240), each.url) for each in found[:MOST_LONG_LINES]]
            sections.append(Section(heading, lines, len(found) - len(lines)))
            counts.append(count.format(f"{len(found):,}", "" if len(found) == 1 else "s"))
    incidents = any("incident" in each.data for each in contents)
    environments = {each.environment for each in contents}
    return AlertContent(
        kind=Kind.DIGEST,
        label="Digest",
        tone=min((each.tone for each in contents), key=["bad", "warn", "idle", "ok"].index),
        title=", ".join(counts),
        summary="This news came at one time, so it shares one message.",
        url=page_url("incidents" if incidents else "slas"),
        action="Open the incidents" if incidents else "Open the SLAs",
        environment=PRODUCTION if PRODUCTION in environments else ", ".join(sorted(environments)),
        sections=sections,
        data={"items": [{"title": each.title, "url": each.url, "type": each.kind} | each.data for each in contents]},
    )


def test_content(by: str) -> AlertContent:
    return AlertContent(
        kind=Kind.TEST,
        label="Test",
        tone="idle",
        title="Alerts from Lineage Observe reach you",
        summary=f"{by} sent this test. Nothing is wrong.",
        url=page_url("alerts"),
        action="Open the alerts",
    )
