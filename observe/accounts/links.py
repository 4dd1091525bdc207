"""Secret addresses that create an account, reset a password or open the demo."""

import secrets
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from observe.accounts.hashing import digest
from observe.accounts.models import Link, Role, User

LIFETIMES = {
    Link.Kind.SETUP: timedelta(days=7),
    Link.Kind.INVITATION: timedelta(days=7),
    Link.Kind.RESET: timedelta(days=1),
    Link.Kind.DEMO: timedelta(days=7),
}


def issue(kind: Link.Kind, **fields: Any) -> str:
    """Returns the address, which cannot be shown again."""
    secret = secrets.token_hex(20)
    Link.objects.create(kind=kind, digest=digest(secret), expires_at=timezone.now() + LIFETIMES[kind], **fields)
    return f"{settings.BASE_URL}/login/{secret}/"


def usable() -> QuerySet[Link]:
    return Link.objects.filter(expires_at__gt=timezone.now()).exclude(user__is_active=False)


def find(secret: str) -> Link | None:
    return usable().filter(digest=digest(secret)).first()


def for_first_admin() -> str | None:
    """None once there is an admin. Each server that starts before then prints its own link."""
    if User.objects.filter(role=Role.ADMIN, is_active=True).exists():
        return None
    return issue(Link.Kind.SETUP, role=Role.ADMIN)
