"""Secret addresses that create an account, reset a password or open the demo."""

import secrets
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from observe.accounts.hashing import digest
from observe.accounts.models import Role, SignInLink, User
from observe.common.urls import page_url

LIFETIMES = {
    SignInLink.Kind.SETUP: timedelta(days=7),
    SignInLink.Kind.INVITATION: timedelta(days=7),
    SignInLink.Kind.RESET: timedelta(days=1),
    SignInLink.Kind.DEMO: timedelta(days=7),
}


def issue(kind: SignInLink.Kind, **fields: Any) -> str:
    """Makes a link and returns its address, which cannot be shown again."""
    secret = secrets.token_hex(20)
    SignInLink.objects.create(kind=kind, digest=digest(secret), expires_at=timezone.now() + LIFETIMES[kind], **fields)
    return page_url("sign-in-link", secret)


def usable() -> QuerySet[SignInLink]:
    return SignInLink.objects.filter(expires_at__gt=timezone.now()).exclude(user__is_active=False)


def find(secret: str) -> SignInLink | None:
    """Finds a link that still works. Setup links all stop working once there is an admin."""
    link = usable().filter(digest=digest(secret)).first()
    return None if link and link.kind == SignInLink.Kind.SETUP and _has_admin() else link


def spend(link: SignInLink) -> bool:
    """Uses a link up. Returns False if another request used it first."""
    deleted, _ = SignInLink.objects.filter(id=link.id).delete()
    return bool(deleted)


def invite(email: str, role: str) -> str:
    """Issues an invitation. It replaces any earlier one to that address, which may have offered a higher role."""
    SignInLink.objects.filter(kind=SignInLink.Kind.INVITATION, email__iexact=email).delete()
    return issue(SignInLink.Kind.INVITATION, email=email, role=role)


def for_first_admin() -> str | None:
    """Issues a link that creates an admin, unless there is one. Each server that starts until then prints its own."""
    return None if _has_admin() else issue(SignInLink.Kind.SETUP, role=Role.ADMIN)


def _has_admin() -> bool:
    return User.objects.filter(role=Role.ADMIN, is_active=True).exists()
