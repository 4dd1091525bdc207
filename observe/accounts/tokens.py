"""API tokens."""

import time
from contextlib import suppress
from datetime import timedelta

from django.db import DatabaseError, InterfaceError
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import get_random_string

from observe.accounts.models import Token, digest
from observe.common.wording import stamp

CACHE_SECONDS = 3

# Only valid tokens are cached, so that requests with made-up ones cannot fill the memory.
_cache: dict[str, tuple[float, Token]] = {}


def create(name: str, scope: str, random: str = "", lifetime: timedelta | None = None) -> str:
    """Makes a token and returns its secret, which cannot be shown again.

    A repeat with the same `random` returns the same token, unless that token has been revoked or has expired.
    """
    secret = "observe_" + (random or get_random_string(40))
    values = {"name": name, "scope": Token.Scope(scope), "ending": secret[-4:], "created_at": timezone.now()}
    values["expires_at"] = timezone.now() + lifetime if lifetime else None
    token, _ = Token.objects.get_or_create(digest=digest(secret), defaults=values)
    return create(name, scope, "", lifetime) if token.revoked_at or token.has_expired else secret


def revoke(token: Token) -> None:
    """Revokes a token. Other processes go on accepting it for up to `CACHE_SECONDS`."""
    Token.objects.filter(id=token.id, revoked_at=None).update(revoked_at=timezone.now())
    _cache.pop(token.digest, None)


def authenticate(request: HttpRequest) -> Token | None:
    """Finds the valid token that a request bears.

    A DatabaseError is passed on so that the caller answers 503, because a producer drops its event on a 401.
    """
    return find(request.META.get("HTTP_AUTHORIZATION", ""))


def find(header: str) -> Token | None:
    if token := cached(header):
        return token
    key = _digest_in(header)
    valid = Token.objects.filter(digest=key, revoked_at=None).exclude(expires_at__lte=timezone.now())
    if token := valid.first() if key else None:
        _cache[key] = (time.monotonic() + CACHE_SECONDS, token)
        _note_use(token)
    return token


def cached(header: str) -> Token | None:
    """Finds the token in an Authorization header if it was valid a moment ago. It makes no query."""
    until, token = _cache.get(_digest_in(header), (0, None))
    return token if time.monotonic() < until and token and not token.has_expired else None


def expiry_notice(request: HttpRequest) -> str:
    """Says when a refused request's token expired, for the reply. It is empty if the refusal had another reason."""
    key = _digest_in(request.META.get("HTTP_AUTHORIZATION", ""))
    expired = Token.objects.filter(digest=key, revoked_at=None, expires_at__lte=timezone.now())
    with suppress(DatabaseError, InterfaceError):  # The refusal stands without its reason.
        if key and (at := expired.values_list("expires_at", flat=True).first()):
            return f"this token expired on {stamp(at)}; ask an admin for a new one"
    return ""


def _digest_in(header: str) -> str:
    scheme, _, secret = header.partition(" ")
    return digest(secret.strip()) if scheme.lower() == "bearer" else ""


def _note_use(token: Token) -> None:
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > timedelta(hours=1):
        with suppress(DatabaseError):  # A full disk must not stop reads.
            Token.objects.filter(id=token.id).update(last_used_at=now)
