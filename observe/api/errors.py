"""Answers every refusal with `{"error": reason}`."""

from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI, Schema
from ninja.errors import AuthenticationError, HttpError, ValidationError


class Error(Schema):
    error: str


def unauthorised() -> HttpResponse:
    reason = "send a valid token in the header Authorization: Bearer TOKEN"
    return JsonResponse({"error": reason}, status=401, headers={"WWW-Authenticate": "Bearer"})


def unavailable() -> HttpResponse:
    return JsonResponse({"error": "the database cannot be reached; try again"}, status=503)


def handle_errors(api: NinjaAPI) -> None:
    def invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
        reasons = [f"{_field(problem['loc'])}: {problem['msg']}" for problem in error.errors]
        return JsonResponse({"error": "; ".join(reasons)}, status=400)

    def refused(request: HttpRequest, error: HttpError) -> HttpResponse:
        return JsonResponse({"error": str(error)}, status=error.status_code)

    api.exception_handler(ValidationError)(invalid)
    api.exception_handler(HttpError)(refused)
    api.exception_handler(AuthenticationError)(lambda request, error: unauthorised())
    api.exception_handler(Http404)(lambda request, error: JsonResponse({"error": "not found"}, status=404))
    for kind in (OperationalError, InterfaceError):
        api.exception_handler(kind)(lambda request, error: unavailable())


def _field(place: tuple[str | int, ...]) -> str:
    return next((part for part in reversed(place) if isinstance(part, str)), "body")
