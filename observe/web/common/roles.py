from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from observe.accounts.models import Role, User

P = ParamSpec("P")
R = TypeVar("R")
View = Callable[Concatenate[HttpRequest, P], R]


def signed_in(request: HttpRequest) -> User:
    """Gives the user of a request to a page that needs a login."""
    if not isinstance(request.user, User):
        raise PermissionDenied
    return request.user


def role_required(role: str) -> Callable[[View[P, R]], View[P, R]]:
    """Answers 403 to a user below that role."""
    needed = Role(role)

    def decorate(view: View[P, R]) -> View[P, R]:
        @wraps(view)
        def guarded(request: HttpRequest, /, *args: P.args, **kwargs: P.kwargs) -> R:
            if not signed_in(request).has_role(needed):
                raise PermissionDenied(f"This needs the {needed} role.")
            return view(request, *args, **kwargs)

        return guarded

    return decorate
