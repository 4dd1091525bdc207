from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError, CommandParser
from django.core.validators import validate_email

from observe.accounts import links
from observe.accounts.emails import unused_email
from observe.accounts.models import Role, SignInLink, User


class Command(BaseCommand):
    help = "List users, or print a link that invites one or resets a password."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        invite = actions.add_parser("invite", help="print a link that creates an account")
        invite.add_argument("name", metavar="email")
        invite.add_argument("--role", choices=Role.values, default=Role.VIEWER)
        reset = actions.add_parser("reset", help="print a link that sets a new password")
        reset.add_argument("name", help="a username or email address")
        actions.add_parser("list", help="list users and their roles")

    def handle(self, *args: Any, action: str, name: str = "", role: str = "", **options: Any) -> None:
        if action == "invite":
            try:
                validate_email(email := name.strip())
                self.stdout.write(links.invite(unused_email(email), role))
            except ValidationError as error:
                raise CommandError(error.messages[0]) from None
        elif action == "reset":
            user = User.named(name)
            if not (user and user.is_active):
                raise CommandError(f"No active user is called {name!r}. See `observe user list`.")
            self.stdout.write(links.issue(SignInLink.Kind.RESET, user=user))
        else:
            for user in User.objects.order_by("username"):
                self.stdout.write(
                    f"{user.username:<24}{user.role if user.is_active else 'deactivated':<13}{user.email}"
                )
