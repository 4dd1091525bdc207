"""Limits guesses at passwords. The count is in the database, so it holds across processes and restarts."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Count, Q
from django.http import HttpRequest
from django.utils import timezone

from observe.accounts.models import LoginAttempt, digest

WINDOW = timedelta(minutes=15)
# The tightest limit is for one account from one address, so that a stranger cannot easily lock someone out.
LIMITS = {"for_both": 5, "for_account": 30, "for_address": 50}
REFUSAL = "Too many attempts. Try again in 15 minutes."


def allow(request: HttpRequest, account: str) -> bool:
    """Counts the attempt before the password is checked, so that parallel guesses cannot outrun the limit."""
    now = timezone.now()
    attempt = LoginAttempt.objects.create(account=digest(account.lower()), address=_address(request), at=now)
    same_account, same_address = Q(account=attempt.account), Q(address=attempt.address)
    counts = LoginAttempt.objects.filter(at__gt=now - WINDOW).aggregate(
        for_both=Count("id", filter=same_account & same_address),
        for_account=Count("id", filter=same_account),
        for_address=Count("id", filter=same_address),
    )
    if any(counts[name] > limit for name, limit in LIMITS.items()):
        attempt.delete()
        return False
    return True


def clear_attempts(account: str) -> None:
    LoginAttempt.objects.filter(account=digest(account.lower())).delete()


def _address(request: HttpRequest) -> str:
    """Behind a proxy, takes the address that the proxy added. The client can forge the ones before it."""
    forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip() if settings.BEHIND_TLS else ""
    return (forwarded or str(request.META["REMOTE_ADDR"]))[:64]
