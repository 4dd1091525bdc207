"""Deactivates and reactivates users, and ends their sessions."""

from django.db import transaction
from django.db.models import F, Q

from observe.accounts.models import SignInLink, User


@transaction.atomic
def set_active(user: User, active: bool) -> None:
    """Either change ends the user's sessions and links for good. To repeat it does nothing."""
    if User.objects.filter(id=user.id, is_active=not active).update(is_active=active):
        sign_out_everywhere(user)
    user.refresh_from_db()


@transaction.atomic
def sign_out_everywhere(user: User) -> None:
    User.objects.filter(id=user.id).update(session_generation=F("session_generation") + 1)
    # An admin has seen the links that they made for others, and could come back in through one.
    SignInLink.objects.filter(Q(user=user) | Q(issued_by=user)).delete()
    user.refresh_from_db()
