"""Wraps the OpenLineage endpoints: it checks the token first, and wakes a worker afterwards."""

from collections.abc import Callable

from django.db import DatabaseError, InterfaceError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt

from lineage.ingest.http import address, misdirected
from lineage.ingest.warnings import refusals
from observe.accounts.tokens import authenticate, expiry_notice
from observe.api.errors import unauthorised, unavailable
from observe.pipeline.tasks import wake

SENDING = ("POST", "PUT", "PATCH")


def ingest(view: Callable[[HttpRequest, str], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    @csrf_exempt
    def guarded(request: HttpRequest) -> HttpResponse:
        try:
            token = authenticate(request)
        except (DatabaseError, InterfaceError):
            return unavailable()
        if token is None:
            expired = expiry_notice(request)
            fault = "had a token that has expired" if expired else "had a token that is wrong or revoked"
            _count(request, fault if "Authorization" in request.headers else "had no token")
            return unauthorised(expired)
        if not token.allows("ingest"):
            _count(request, "had a token that may only read")
            return JsonResponse({"error": "sending events needs a token of scope ingest or admin"}, status=403)
        if request.method != "POST":
            return JsonResponse(
                {"error": f"send events with POST to {address()}"}, status=405, headers={"Allow": "POST"}
            )
        response = view(request, token.name)
        response["Content-Length"] = len(response.content)  # Without it, the reply is sent in chunks.
        wake()
        refusals.write_if_due()
        return response

    return guarded


def _count(request: HttpRequest, reason: str) -> None:
    if request.method in SENDING:
        refusals.add(reason)


def read_only(view: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Makes a health endpoint refuse a misdirected event, which it would otherwise answer with 200."""
    return lambda request: misdirected(request, 405) if request.method in SENDING else view(request)


@csrf_exempt
def no_such_route(request: HttpRequest) -> HttpResponse:
    if request.method in SENDING:
        return misdirected(request, 404)
    if not authenticate(request):
        return unauthorised(expiry_notice(request))
    return JsonResponse({"error": "there is no such route"}, status=404)
