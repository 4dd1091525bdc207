"""Checks a request's bearer token and its scope."""

from django.http import HttpRequest
from ninja.errors import HttpError
from ninja.security import HttpBearer

from observe.accounts.models import Token
from observe.accounts.tokens import authenticate


class Bearer(HttpBearer):
    def __init__(self, scope: str) -> None:
        super().__init__()
        self.scope = scope

    def authenticate(self, request: HttpRequest, token: str) -> Token | None:
        found = authenticate(request)
        if found and not found.allows(self.scope):
            raise HttpError(403, f"this needs a token of scope {self.scope}")
        return found


reader, admin = Bearer("read"), Bearer("admin")


def actor(request: HttpRequest) -> str:
    """Names the request's token, as the author of a change."""
    return f"token {request.auth.name}"  # type: ignore[attr-defined]
