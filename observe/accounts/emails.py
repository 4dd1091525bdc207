"""The rule that no two accounts share an email address."""

from django.core.exceptions import ValidationError

from observe.accounts.models import User


def unused_email(email: str, user: User | None = None) -> str:
    if email and User.named(email) not in (None, user):
        raise ValidationError("Another account has this address.")
    return email
