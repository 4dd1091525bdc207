import json
from contextlib import closing
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from observe.monitors.models import Anomaly
from observe.pipeline.changes.connections import withdraw_values
from observe.pipeline.parallel import process_all, progress_bar
from observe.warehouses.errors import NoAnswerError
from observe.warehouses.models import Connection, Purpose
from observe.warehouses.schedule import measure_now
from observe.warehouses.session import Session

MOST_SHOWN = 20


class Command(BaseCommand):
    help = "List, test, measure or remove connections to warehouses. `observe apply` adds them."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("list", help="list the connections, with today's queries")
        actions.add_parser("test", help="connect from here, and run one query").add_argument("name")
        actions.add_parser("measure", help="measure its tables now, with any unread history").add_argument("name")
        actions.add_parser("remove", help="stop using a connection, and keep what it measured").add_argument("name")

    def handle(self, *args: Any, action: str, name: str = "", **options: Any) -> None:
        if action == "list":
            for each in Connection.objects.order_by("name"):
                spent = f"{each.spent_today:,} of {each.daily_queries:,} queries today"
                self.stdout.write("  ".join(filter(None, [each.name, each.namespace, spent, each.error])))
        elif not (connection := Connection.objects.filter(name=name).first()):
            raise CommandError(f"No connection is named {name!r}. See `observe connection list`.")
        elif action == "remove":
            connection.delete()
            withdraw_values()
            self.stdout.write(f"Removed {name}. Take it out of your YAML file too, or `observe apply` adds it again.")
        elif action == "measure":
            self.measure(connection)
        else:
            self.test(connection)

    def measure(self, connection: Connection) -> None:
        known = set(Anomaly.objects.values_list("id", flat=True))
        with progress_bar() as progress:
            process_all(progress)  # Events that still wait may name tables, or say that a write has ended.
            task = progress.add_task("Measuring", total=None)
            try:
                tables = measure_now(connection, lambda done, total: progress.update(task, completed=done, total=total))
            except NoAnswerError as error:
                raise CommandError(
                    f"Measuring stopped: {error}. What was read is kept, and the same command goes on from there."
                ) from None
            finally:
                process_all(progress)
        for table in tables:
            if table.problem:
                self.stdout.write(f"{table.name}: {table.problem}.")
            if table.suggested:
                terms = json.dumps({"name": table.name, "time_column": table.suggested, "history": "90d"})
                self.stdout.write(f"{table.name} could learn from its own past. Put this first in `tables`: {terms}")
        found = Anomaly.objects.filter(subject__in=connection.measured.values("dataset")).order_by("at", "id")
        new = [anomaly for anomaly in found if anomaly.id not in known]
        for anomaly in new[-MOST_SHOWN:]:
            self.stdout.write(anomaly.sentence)
        measured = sum(bool(table.seen) for table in tables)
        self.stdout.write(f"Measured {measured:,} of {len(tables):,} tables. New anomalies: {len(new):,}.")

    def test(self, connection: Connection) -> None:
        try:
            with closing(Session(connection, Purpose.TEST)) as session:
                session.fetch("SELECT 1")
        except NoAnswerError as error:
            raise CommandError(f"The test failed: {error}.") from None
        self.stdout.write(f"{connection.name} answers.")
