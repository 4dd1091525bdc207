from contextlib import closing
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from observe.warehouses.errors import NoAnswerError
from observe.warehouses.models import Connection, Purpose
from observe.warehouses.session import Session


class Command(BaseCommand):
    help = "List, test or remove connections to warehouses. `observe apply` adds them."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("list", help="list the connections, with today's queries")
        actions.add_parser("test", help="connect from here, and run one query").add_argument("name")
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
            self.stdout.write(f"Removed {name}. Take it out of your YAML file too, or `observe apply` adds it again.")
        else:
            self.test(connection)

    def test(self, connection: Connection) -> None:
        try:
            with closing(Session(connection, Purpose.TEST)) as session:
                session.fetch("SELECT 1")
        except NoAnswerError as error:
            raise CommandError(f"The test failed: {error}.") from None
        self.stdout.write(f"{connection.name} answers.")
