"""Decides whether the person whom a provider vouches for may come in, and as which user."""

import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from django.db import transaction

from lineage.core.ids import make_id
from lineage.events.values import mapping, string, strings
from lineage.store.bulk import lock
from observe.accounts.access import set_role, sign_out_everywhere
from observe.accounts.models import Identity, Role, User
from observe.common.delivery import is_email
from observe.common.sso_settings import SingleSignOn
from observe.common.wording import shorten

Claims = Mapping[str, Any]
LOCK = make_id("lock", "identities")
GOOGLE = ("https://accounts.google.com", "accounts.google.com")
TRUE = (True, "true", "1")  # Some providers, such as Amazon Cognito, send a flag as text.
UNREACHABLE = "The provider cannot be reached. Try again in a moment."
TOO_MANY_GROUPS = (
    "The provider left your groups out, as Entra ID does past 200, so your role is not known. "
    "Ask an admin to have it send only the groups that are assigned to this application."
)


class SignInError(Exception):
    """Its text is for the person who tried to sign in."""

    def __init__(self, reason: str, status: int = 403) -> None:
        super().__init__(reason)
        self.status = status


def groups_in(claims: Claims, sso: SingleSignOn) -> list[str]:
    """Reads the user's groups. The claim's name may contain dots, or be a path such as realm_access.roles."""
    *path, last = sso.groups_claim.split(".")
    found = claims.get(sso.groups_claim, mapping(dict(claims), *path).get(last))
    return [found] if isinstance(found, str) else strings(found)


def verified_flag(claims: Claims) -> object:
    """Entra ID sends `xms_edov` in place of `email_verified`. Returns None if the provider sent neither."""
    return claims.get("email_verified", claims.get("xms_edov"))


def account_name(claims: Claims) -> str:
    """Names the account at the provider in the way that its owner is most likely to know it."""
    names = (string(claims.get(key)) for key in ("email", "preferred_username", "name"))
    return shorten(next(filter(None, names), str(claims["sub"])), 254)


def admit(claims: Claims, sso: SingleSignOn, is_complete: bool = True) -> User:
    """Finds, links or creates the user. Where groups are configured, they decide the role at each sign-in.

    The claims are incomplete if UserInfo gave no answer. Nobody then loses access, a role or their earlier account.
    """
    email, groups = _address(claims), set(groups_in(claims, sso))
    verified = email if _is_verified(email, claims, sso) else ""
    role = next((role for role, names in sso.groups.items() if groups.intersection(names)), None)
    may_enter, lacks_groups = role or _domain(verified) in sso.domains, sso.groups and not groups
    issuer, subject = claims["iss"], str(claims["sub"])
    linked = User.objects.filter(identities__issuer=issuer, identities__subject=subject)
    if lacks_groups and sso.groups_claim in mapping(claims.get("_claim_names")):
        raise SignInError(TOO_MANY_GROUPS)
    if not is_complete:
        known = linked.first()
        would_lose = (lacks_groups and known.is_editor) if known else (not verified and User.named(email))
        if would_lose or not may_enter:
            raise SignInError(UNREACHABLE, status=502)
    if not may_enter:
        if known := linked.first():
            sign_out_everywhere(known)
        reasons = [
            "Your account is in none of the groups or verified domains that may sign in.",
            f"The provider sent no groups in the claim {sso.groups_claim}." if lacks_groups else "",
            "The provider does not vouch for your address." if sso.domains and not verified else "",
        ]
        raise SignInError(" ".join([*filter(None, reasons), "Ask an admin."]))
    with transaction.atomic():
        lock([LOCK])
        user = linked.first() or _link(claims, verified)
        if not user.is_active:
            raise SignInError("Your account here is deactivated. Ask an admin.")
        # An address with no verified flag is accepted, because an address typed into a profile is unverified too.
        if not user.email and claims.get("email_verified", True) in TRUE and not User.named(email):
            user.email = email
        user.save()
        if sso.groups:
            set_role(user, role or Role.VIEWER)
        Identity.objects.get_or_create(issuer=issuer, subject=subject, user=user)
    return user


def _link(claims: Claims, email: str) -> User:
    """Finds the local user with this verified address, or else makes a new user.

    An address can pass to another person, so a user who already has an identity at this issuer is never linked.
    """
    user = User.named(email) if email else None
    if not user or user.identities.filter(issuer=claims["iss"]).exists():
        user = User(username=_free_username(claims))
    else:
        # The local account's address was never verified, so whoever typed it must lose every way into the account.
        sign_out_everywhere(user)
        user.identities.all().delete()
    user.set_unusable_password()
    return user


def _address(claims: Claims) -> str:
    email = string(claims.get("email"))
    return email if is_email(email) and email.isascii() and len(email) <= 254 else ""


def _is_verified(email: str, claims: Claims, sso: SingleSignOn) -> bool:
    """Tells whether the provider vouches for the address.

    A personal Google account can use a company's address, even after its owner has left. Only an account that the
    company manages has the `hd` claim.
    """
    is_managed = string(claims.get("hd")).lower() in (_domain(email), *sso.domains) or _domain(email) == "gmail.com"
    return verified_flag(claims) in TRUE and (is_managed or claims["iss"] not in GOOGLE)


def _domain(email: str) -> str:
    return email.rpartition("@")[2].lower()


def _free_username(claims: Claims) -> str:
    wanted = (string(claims.get("preferred_username")) or string(claims.get("email"))).partition("@")[0]
    base = re.sub(r"[^\w.-]+", "-", wanted)[:100] or "user"
    return next(name for number in count(1) if not User.named(name := base if number == 1 else f"{base}-{number}"))
