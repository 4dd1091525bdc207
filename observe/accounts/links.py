"""Secret addresses that create an account, reset a password or open the demo."""

import secrets
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from observe.accounts.models import Identity, Role, SignInLink, User, digest
from observe.common.urls import page_url

LIFETIMES = {
    SignInLink.Kind.SETUP: timedelta(days=7),
    SignInLink.Kind.INVITATION: timedelta(days=7),
    SignInLink.Kind.RESET: timedelta(days=1),
    SignInLink.Kind.DEMO: timedelta(days=7),
    SignInLink.Kind.RECOVERY: timedelta(minutes=15),
}


def new_secret() -> str:
    return secrets.token_hex(20)


def address_of(secret: str) -> str:
    return page_url("sign-in-link", secret)


def issue(kind: SignInLink.Kind, secret: str = "", **fields: Any) -> str:
    """Makes a link and returns its address, which cannot be shown again. A repeated secret makes no second link."""
    secret, values = secret or new_secret(), {"kind": kind, "expires_at": timezone.now() + LIFETIMES[kind]}
    SignInLink.objects.get_or_create(digest=digest(secret), defaults=values | fields)
    return address_of(secret)


def usable() -> QuerySet[SignInLink]:
    """Selects the links that work: a link's issuer must still be an admin, and any password it sets be allowed."""
    by_admin = Q(issued_by=None) | Q(issued_by__role=Role.ADMIN, issued_by__is_active=True)
    rows = SignInLink.objects.filter(by_admin, expires_at__gt=timezone.now()).exclude(user__is_active=False)
    rows = rows.exclude(kind=SignInLink.Kind.RESET, user__in=Identity.objects.values("user"))
    return rows if settings.PASSWORDS else rows.exclude(kind__in=[SignInLink.Kind.INVITATION, SignInLink.Kind.RESET])


def find(secret: str) -> SignInLink | None:
    """Finds a link that still works. Setup links all stop working once there is an admin."""
    link = usable().filter(Q(digest=digest(secret)) | Q(mail_digest=digest(secret))).first()
    return None if link and link.kind == SignInLink.Kind.SETUP and _has_admin() else link


def spend(link: SignInLink) -> bool:
    """Uses a link up. Returns False if another request used it first."""
    deleted, _ = SignInLink.objects.filter(id=link.id).delete()
    return bool(deleted)


def invite(email: str, role: str, by: User | None = None, secret: str = "") -> str:
    """Issues an invitation. It replaces any earlier one to that address, which may have offered a higher role."""
    SignInLink.objects.filter(kind=SignInLink.Kind.INVITATION, email__iexact=email).exclude(
        digest=digest(secret)
    ).delete()
    return issue(SignInLink.Kind.INVITATION, secret, email=email, role=role, issued_by=by)


def for_first_admin() -> str | None:
    """Issues a link that creates an admin, unless there is one. Each server that starts until then prints its own."""
    return None if _has_admin() else issue(SignInLink.Kind.SETUP, role=Role.ADMIN)


def _has_admin() -> bool:
    return User.objects.filter(role=Role.ADMIN, is_active=True).exists()
