"""Answers every refusal with `{"error": reason}`."""

from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI, Schema
from ninja.errors import AuthenticationError, HttpError, ValidationError

from observe.accounts.tokens import expiry_notice
from observe.common.inputs import InputError


class Error(Schema):
    error: str


def unauthorised(reason: str) -> HttpResponse:
    reason = reason or "send a valid token in the header Authorization: Bearer TOKEN"
    return JsonResponse({"error": reason}, status=401, headers={"WWW-Authenticate": "Bearer"})


def unavailable() -> HttpResponse:
    return JsonResponse({"error": "the database cannot be reached; try again"}, status=503)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Replaces Django's refusal, which gives no reason. Django's own texts name settings that users do not have."""
    reason, status = str(exception), 400
    if isinstance(exception, RequestDataTooBig):
        reason, status = f"the body is larger than {settings.DATA_UPLOAD_MAX_MEMORY_SIZE / 2**20:g} MB", 413
    elif isinstance(exception, TooManyFieldsSent):
        reason = f"a request may have at most {settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,} parameters"
    return HttpResponse(reason, status=status, content_type="text/plain; charset=utf-8")


def json_refusals(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Under /api/, rewrites as JSON the refusals that Django, Ninja and the MCP SDK give as text or as a page."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        kind = response.get("Content-Type", "")
        if response.status_code >= 400 and request.path_info.startswith("/api/") and "json" not in kind:
            reason = response.reason_phrase.lower() if "html" in kind else response.text
            response.content = JsonResponse({"error": reason or response.reason_phrase.lower()}).content
            response["Content-Type"], response["Content-Length"] = "application/json", len(response.content)
        return response

    return middleware


def handle_errors(api: NinjaAPI) -> None:
    @api.exception_handler(ValidationError)
    def invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
        reasons = [f"{_field(problem['loc'])}: {problem['msg']}" for problem in error.errors]
        return JsonResponse({"error": "; ".join(reasons)}, status=400)

    @api.exception_handler(InputError)
    def wrong_entry(request: HttpRequest, error: InputError) -> HttpResponse:
        return JsonResponse({"error": ": ".join(filter(None, [error.where, str(error)]))}, status=400)

    @api.exception_handler(HttpError)
    def refused(request: HttpRequest, error: HttpError) -> HttpResponse:
        return JsonResponse({"error": str(error)}, status=error.status_code)

    api.exception_handler(AuthenticationError)(lambda request, error: unauthorised(expiry_notice(request)))
    api.exception_handler(Http404)(lambda request, error: JsonResponse({"error": "not found"}, status=404))
    for kind in (OperationalError, InterfaceError):
        api.exception_handler(kind)(lambda request, error: unavailable())


def _field(place: tuple[str | int, ...]) -> str:
    return next((part for part in reversed(place) if isinstance(part, str)), "body")
