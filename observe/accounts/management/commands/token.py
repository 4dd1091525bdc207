from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.db.models import Q

from observe.accounts import tokens
from observe.accounts.models import Token
from observe.common.durations import parse_duration


class Command(BaseCommand):
    help = "Create, list or revoke API tokens."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="print a new token, which is not shown again")
        create.add_argument("name")
        create.add_argument("--scope", choices=Token.Scope.values, required=True)
        create.add_argument("--expires", metavar="DURATION", help="such as 90d (default: never)")
        actions.add_parser("list", help="list the tokens that are not revoked")
        actions.add_parser("revoke", help="revoke a token").add_argument("name", help="its name or id")

    def handle(self, *args: Any, action: str, name: str = "", scope: str = "", **options: Any) -> None:
        if action == "create":
            if not (0 < len(name.strip()) <= 100 and name.isprintable()):
                raise CommandError("A token's name has 1 to 100 printable characters.")
            try:
                lifetime = parse_duration(options["expires"]) if options["expires"] is not None else None
            except ValueError as error:
                raise CommandError(str(error)) from None
            self.stdout.write(tokens.create(name.strip(), scope, lifetime=lifetime))
        elif action == "revoke":
            self.revoke(name)
        else:
            self.list()

    def list(self) -> None:
        self.stdout.write(f"{'ID':<5}{'SCOPE':<8}{'ENDS':<6}{'LAST USED':<12}{'EXPIRES':<12}NAME")
        for token in Token.objects.filter(revoked_at=None).order_by("id"):
            used = f"{token.last_used_at:%Y-%m-%d}" if token.last_used_at else "never"
            ends = "expired" if token.has_expired else f"{token.expires_at:%Y-%m-%d}" if token.expires_at else "never"
            self.stdout.write(f"{token.id:<5}{token.scope:<8}{token.ending:<6}{used:<12}{ends:<12}{token.name}")

    def revoke(self, name: str) -> None:
        named = Q(name=name) | Q(id=int(name)) if name.isdecimal() else Q(name=name)
        found = list(Token.objects.filter(named, revoked_at=None))
        if not found:
            raise CommandError(f"No token has the name or id {name!r}. See `observe token list`.")
        if len(found) > 1:
            raise CommandError(f"Several tokens match. Give one of these ids: {', '.join(str(t.id) for t in found)}.")
        tokens.revoke(found[0])
        self.stdout.write(f"Revoked {found[0].name}.")
