"""Decides whether the person whom a provider vouches for may come in, and as which user."""

import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction

from lineage.core.ids import make_id
from lineage.events.values import mapping, string, strings
from lineage.store.bulk import lock
from observe.accounts.access import sign_out_everywhere
from observe.accounts.models import Identity, Role, User
from observe.common.sso_settings import SingleSignOn

Claims = Mapping[str, Any]
LOCK = make_id("lock", "identities")


class SignInError(Exception):
    """Its text is for the person who tried to sign in."""

    def __init__(self, reason: str, status: int = 403) -> None:
        super().__init__(reason)
        self.status = status


def groups_in(claims: Claims, sso: SingleSignOn) -> list[str]:
    """The claim's name may have dots of its own, or be a path such as realm_access.roles."""
    *path, last = sso.groups_claim.split(".")
    found = claims.get(sso.groups_claim, mapping(dict(claims), *path).get(last))
    return [found] if isinstance(found, str) else strings(found)


def admit(claims: Claims, sso: SingleSignOn) -> User:
    """Finds, links or creates the user. Where groups are configured, they decide the role at each sign-in."""
    email, groups = _verified_email(claims), set(groups_in(claims, sso))
    role = next((role for role, names in sso.groups.items() if groups.intersection(names)), None)
    issuer, subject = claims["iss"], str(claims["sub"])
    if not role and email.rpartition("@")[2].lower() not in sso.domains:
        if known := User.objects.filter(identities__issuer=issuer, identities__subject=subject).first():
            sign_out_everywhere(known)
        raise SignInError("Your account is in none of the groups or verified domains that may sign in. Ask an admin.")
    with transaction.atomic():
        lock([LOCK])
        identity = Identity.objects.filter(issuer=issuer, subject=subject).select_related("user").first()
        user = identity.user if identity else _link(claims, email)
        if not user.is_active:
            raise SignInError("Your account here is deactivated. Ask an admin.")
        user.role = (role or Role.VIEWER) if sso.groups else user.role
        user.email = user.email or (email if email and not User.named(email) else "")
        user.save()
        Identity.objects.get_or_create(issuer=issuer, subject=subject, user=user)
    return user


def _link(claims: Claims, email: str) -> User:
    """An address can pass to another person, so an account that has an identity at this issuer takes no second one."""
    user = User.named(email) if email else None
    if not user or user.identities.filter(issuer=claims["iss"]).exists():
        user = User(username=_free_username(claims))
    else:
        # Nobody verified the address on this side. Whoever typed it must not keep a way into the account.
        sign_out_everywhere(user)
        user.identities.all().delete()
    user.set_unusable_password()
    return user


def _verified_email(claims: Claims) -> str:
    email = string(claims.get("email"))
    try:
        validate_email(email)
    except ValidationError:
        return ""
    # Amazon Cognito sends the flag as text.
    return email if claims.get("email_verified") in (True, "true") and email.isascii() and len(email) <= 254 else ""


def _free_username(claims: Claims) -> str:
    wanted = (string(claims.get("preferred_username")) or string(claims.get("email"))).partition("@")[0]
    base = re.sub(r"[^\w.-]+", "-", wanted)[:100] or "user"
    return next(name for number in count(1) if not User.named(name := base if number == 1 else f"{base}-{number}"))
