"""Changes what users may do, and ends the sessions and links that could undo the change or have expired."""

from datetime import timedelta

from django.contrib.sessions.backends.db import SessionStore
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from observe.accounts import throttle
from observe.accounts.models import LoginAttempt, Role, SignInLink, User

FAILED_MAIL_KEPT = timedelta(days=7)  # A link whose email failed is kept this long past its expiry, for admins to see.


@transaction.atomic
def set_role(user: User, role: str) -> None:
    User.objects.filter(id=user.id).update(role=role)
    if role != Role.ADMIN:
        _end_admin_links(user)
    user.role = role


@transaction.atomic
def set_active(user: User, active: bool) -> None:
    """Deactivating and reactivating both end the user's sessions and links for good. A repeat does nothing."""
    if User.objects.filter(id=user.id, is_active=not active).update(is_active=active):
        sign_out_everywhere(user)
    user.refresh_from_db()


@transaction.atomic
def sign_out_everywhere(user: User) -> None:
    User.objects.filter(id=user.id).update(session_generation=F("session_generation") + 1)
    user.links.all().delete()
    _end_admin_links(user)
    user.refresh_from_db()


def _end_admin_links(user: User) -> None:
    """Deletes the links that this user issued as an admin, since any of them would let the user back in."""
    SignInLink.objects.filter(issued_by=user).delete()
    if user.is_admin:  # Unused links for the first admin would work again once no admin is left.
        SignInLink.objects.filter(kind=SignInLink.Kind.SETUP).delete()


def clear_expired() -> None:
    now = timezone.now()
    LoginAttempt.objects.filter(at__lt=now - throttle.WINDOW).delete()
    SignInLink.objects.filter(expires_at__lt=now, mail_error="").delete()
    SignInLink.objects.filter(expires_at__lt=now - FAILED_MAIL_KEPT).delete()
    SignInLink.objects.filter(expires_at__lt=now).update(mail_due_at=None)
    SessionStore.clear_expired()
