import re
from argparse import ArgumentParser, ArgumentTypeError
from datetime import datetime
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from rich.console import Console
from rich.text import Text

from lineage.events.labels.marks import plain, quoted
from lineage.events.values import moment
from lineage.graph.lookup import find_by_partial_name
from lineage.store.models import Dataset
from observe.incidents.models import Failure, Incident
from observe.incidents.queries import failing_checks, incidents_reaching
from observe.incidents.repair.plan import repair_plan
from observe.incidents.traces import check_trace, failure_at
from observe.incidents.verifications import verification_of
from observe.monitors.queries import anomalies_at
from observe.tracing.answer import Candidate

# Control characters in text from events could otherwise send escape sequences to the terminal.
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Command(BaseCommand):
    help = "Explain where the failures of a dataset began"
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("dataset", metavar="DATASET", help="its name, or the end of it, such as marts.orders")
        parser.add_argument("--namespace", help="where several datasets have that name")
        parser.add_argument("--at", type=parse_time, help="explain what was failing at this ISO 8601 time")

    def handle(self, *args: Any, dataset: str, namespace: str | None, at: datetime | None, **options: Any) -> None:
        table = find_one(dataset, namespace)
        self.console = Console(highlight=False, soft_wrap=True)
        checks, incidents = failing_checks(table, at), dict[int, Incident]()
        for check in checks:
            trace = check_trace(check, at)
            failure = failure_at(check.id, trace.at) if trace.at else None
            if failure and failure.incident:
                incidents[failure.incident.id] = failure.incident
            could_not_run = failure.kind == Failure.Kind.CHECK_ERROR if at and failure else check.status == "error"
            values = f": expected {check.expected}, found {check.actual}" if check.actual and not at else ""
            verb = "could not run" if could_not_run else "failed"
            self.say(f"{plain(quoted(check))} {verb} on {table.name}{values}", "bold red")
            self.explain(trace.candidates)
        if not checks:
            self.say(f"No check {'was' if at else 'is'} failing on {table.name}.")
        for anomaly in anomalies_at(table.id, at):
            self.say(f"Anomaly: {anomaly.sentence}", "bold yellow")
            for found in Incident.objects.filter(failures__anomaly=anomaly.id).exclude(id__in=incidents):
                self.explain([found.origin])
                incidents[found.id] = found
        if not checks and not at:
            for incident in incidents_reaching(table).exclude(id__in=incidents):
                how = "An open incident reaches it" if incident.state == "open" else "It still holds bad rows from"
                self.say(f"{how}: {incident.title}", "bold yellow")
                self.explain([incident.origin])
                incidents[incident.id] = incident
        for incident in incidents.values():
            self.show_repair(incident)

    def show_repair(self, incident: Incident) -> None:
        if verification_of(incident).waiting:
            self.say("The warehouse has yet to answer, so the origin and the repair may change. Ask again.", "yellow")
        plan = repair_plan(incident)
        self.say(f"To repair: {incident.title}", "bold")
        for number, step in enumerate(plan.steps, 1):
            self.say(f"  {number}. {'[done] ' * step.done}{step.action}", "dim" if step.done else "")
        if plan.more_tables:
            self.say(f"  {plan.more_tables:,} more tables lie further downstream.")
        if plan.commands:
            self.say("  Run:" if len(plan.commands) == 1 else "  Run these, each after the last one's work has ended:")
        for command in plan.commands:
            self.say(f"    {command}")

    def explain(self, candidates: list[Candidate]) -> None:
        for best in candidates[:1]:
            self.say(f"  {best.summary} ({best.cause.replace('_', ' ')}, {best.confidence} confidence)", "bold")
            if len(best.path) > 1:
                hops = (".".join(filter(None, (hop.dataset.name, hop.column))) for hop in best.path)
                self.say(f"  Path: {' → '.join(hops)}")
            if best.run_id:
                self.say(f"  Run: {best.run_id}")
            for sentence in (*best.evidence, *filter(None, [best.suggestion])):
                self.say(f"  - {sentence}")
            for line in (best.sql_diff or "").splitlines():
                self.say(f"    {line}", {"+": "green", "-": "red"}.get(line[:1], "dim"))
        likely = [other for other in candidates[1:4] if other.share >= 0.01]
        if others := [f"{other.dataset.name} ({other.share:.0%})" for other in likely if other.dataset]:
            self.say(f"  Other candidates: {', '.join(others)}", "dim")
        self.say("")

    def say(self, line: str, style: str = "") -> None:
        self.console.print(Text(CONTROL.sub("\ufffd", line), style))


def parse_time(text: str) -> datetime:
    if found := moment(text):
        return found
    raise ArgumentTypeError(f"{text!r} is not an ISO 8601 time, such as 2026-09-01T06:30Z")


def find_one(name: str, namespace: str | None) -> Dataset:
    found = find_by_partial_name(name, namespace)
    if not found:
        raise CommandError(f"No event has named a dataset {name}.")
    if len(found) > 1:
        choices = "".join(f"\n  {CONTROL.sub('', f'{row.name} --namespace {row.namespace}')}" for row in found[:20])
        raise CommandError(f"Several datasets match {name}. Choose one:{choices}")
    return found[0]
