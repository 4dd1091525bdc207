from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError, CommandParser
from django.core.validators import validate_email

from observe.accounts import links
from observe.accounts.access import set_role, sign_out_everywhere
from observe.accounts.models import Role, SignInLink, User, unused_email


class Command(BaseCommand):
    help = "List users, or print a link that invites one, resets a password or signs one in."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        invite = actions.add_parser("invite", help="print a link that creates an account")
        invite.add_argument("name", metavar="email")
        invite.add_argument("--role", choices=Role.values, default=Role.VIEWER)
        reset = actions.add_parser("reset", help="print a link that sets a new password")
        reset.add_argument("name", help="a username or email address")
        recover = actions.add_parser("sign-in", help="print a link that signs a user in, whatever else is broken")
        recover.add_argument("name", help="a username or email address")
        recover.add_argument("--role", choices=Role.values, help="give them this role first")
        unlink = actions.add_parser("unlink", help="forget a user's identity at the single sign-on provider")
        unlink.add_argument("name", help="a username or email address")
        actions.add_parser("list", help="list users and their roles")

    def handle(self, *args: Any, action: str, name: str = "", role: str = "", **options: Any) -> None:
        if action == "invite":
            if not settings.PASSWORDS:
                raise CommandError("Passwords are switched off, so people come in through the provider.")
            try:
                validate_email(email := name.strip())
                self.stdout.write(links.invite(unused_email(email), role))
            except ValidationError as error:
                raise CommandError(error.messages[0]) from None
        elif action != "list":
            self.stdout.write(self.act(action, name, role))
        else:
            for user in User.objects.order_by("username"):
                self.stdout.write(
                    f"{user.username:<24}{user.role if user.is_active else 'deactivated':<13}{user.email}"
                )

    def act(self, action: str, name: str, role: str | None) -> str:
        user = User.named(name)
        if not (user and user.is_active):
            raise CommandError(f"No active user is called {name!r}. See `observe user list`.")
        if action == "unlink":
            user.identities.all().delete()
            sign_out_everywhere(user)
            return f"{user} is no longer linked to the provider."
        if action == "sign-in":
            set_role(user, role or user.role)
            return links.issue(SignInLink.Kind.RECOVERY, user=user)
        if not user.may_use_password:
            raise CommandError(
                f"{user} has no password here. `observe user sign-in {user}` prints a link that signs in."
            )
        return links.issue(SignInLink.Kind.RESET, user=user)
