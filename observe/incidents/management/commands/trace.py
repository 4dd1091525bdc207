import re
from argparse import ArgumentParser, ArgumentTypeError
from datetime import datetime
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from rich.console import Console
from rich.text import Text

from lineage.events.values import moment
from lineage.graph.lookup import find_dataset, in_namespace
from lineage.sql.flow import same_table
from lineage.store.models import Dataset, Name
from observe.incidents.models import Failure, Incident
from observe.incidents.traces import check_trace
from observe.quality.models import Check
from observe.tracing.answer import Candidate

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # text from events must not steer the terminal


class Command(BaseCommand):
    help = "Explain where the failures of a dataset began"
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("dataset", metavar="DATASET", help="its name, or the end of it, such as marts.orders")
        parser.add_argument("--namespace", help="where several datasets have that name")
        parser.add_argument("--at", type=time, help="explain what was failing at this ISO 8601 time")

    def handle(self, *args: Any, dataset: str, namespace: str | None, at: datetime | None, **options: Any) -> None:
        table = find(dataset, namespace)
        self.console = Console(highlight=False, soft_wrap=True)
        checks = Check.objects.filter(tables__dataset=table).distinct().order_by("name", "id")
        if at:
            failing = Failure.objects.filter(started_at__lte=at).exclude(ended_at__lte=at)
            checks = checks.filter(id__in=failing.values("subject"))
        else:
            checks = checks.filter(status__in=["failed", "error"])
        for check in checks:
            values = f": expected {check.expected}, found {check.actual}" if check.actual and not at else ""
            self.say(
                f"{check.name} {'could not run' if check.status == 'error' else 'failed'} on {table.name}{values}",
                "bold red",
            )
            self.explain(check_trace(check, at).candidates)
        if not checks:
            self.say(f"No check {'was' if at else 'is'} failing on {table.name}.")
        if not checks and not at:
            for incident in Incident.objects.filter(
                impacts__dataset=table, impacts__active=True, impacts__has_read=True
            ):
                self.say(f"An open incident reaches it: {incident.title}", "bold yellow")
                self.explain([incident.origin])

    def explain(self, candidates: list[Candidate]) -> None:
        for best in candidates[:1]:
            self.say(f"  {best.summary} ({best.cause.replace('_', ' ')}, {best.confidence} confidence)", "bold")
            if len(best.path) > 1:
                self.say(
                    "  Path: " + " → ".join(".".join(filter(None, (hop.dataset.name, hop.column))) for hop in best.path)
                )
            if best.run_id:
                self.say(f"  Run: {best.run_id}")
            for sentence in (*best.evidence, *filter(None, [best.suggestion])):
                self.say(f"  - {sentence}")
            for line in (best.sql_diff or "").splitlines():
                self.say(f"    {line}", {"+": "green", "-": "red"}.get(line[:1], "dim"))
        if others := [
            f"{other.dataset.name} ({other.share:.0%})"
            for other in candidates[1:4]
            if other.dataset and other.share >= 0.01
        ]:
            self.say(f"  Other candidates: {', '.join(others)}", "dim")
        self.say("")

    def say(self, line: str, style: str = "") -> None:
        self.console.print(Text(CONTROL.sub("\ufffd", line), style))


def time(text: str) -> datetime:
    if found := moment(text):
        return found
    raise ArgumentTypeError(f"{text!r} is not an ISO 8601 time, such as 2026-09-01T06:30Z")


def find(name: str, namespace: str | None) -> Dataset:
    if namespace is not None and (exact := find_dataset(namespace, name)):
        return exact
    names = Name.objects.filter(name__iendswith=name.rpartition(".")[2])
    if namespace is not None:
        names = names.filter(dataset__in=in_namespace(namespace))
    ids = {row.dataset_id for row in names if row.name == name} or {
        row.dataset_id for row in names if same_table(name, row.name)
    }
    found = list(Dataset.objects.filter(id__in=ids).order_by("namespace", "name"))
    if not found:
        raise CommandError(f"No event has named a dataset {name}.")
    if len(found) > 1:
        choices = "".join(f"\n  {CONTROL.sub('', f'{row.name} --namespace {row.namespace}')}" for row in found[:20])
        raise CommandError(f"Several datasets match {name}. Choose one:{choices}")
    return found[0]
