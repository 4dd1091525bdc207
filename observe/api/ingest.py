"""Puts the token check before the OpenLineage endpoints, and wakes a worker after them."""

from collections.abc import Callable

from django.db import DatabaseError, InterfaceError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt

from observe.accounts.tokens import authenticate
from observe.api.errors import unauthorised, unavailable
from observe.pipeline.tasks import wake


def ingest(view: Callable[[HttpRequest, str], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    @csrf_exempt
    def guarded(request: HttpRequest) -> HttpResponse:
        try:
            token = authenticate(request)
        except (DatabaseError, InterfaceError):
            return unavailable()
        if token is None:
            return unauthorised()
        if not token.allows("ingest"):
            return JsonResponse({"error": "sending events needs a token of scope ingest or admin"}, status=403)
        if request.method != "POST":
            return JsonResponse({"error": "send events with POST"}, status=405, headers={"Allow": "POST"})
        response = view(request, token.name)
        response["Content-Length"] = len(response.content)  # Without it, the reply is sent in chunks.
        wake()
        return response

    return guarded


@csrf_exempt
def no_such_route(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"error": "there is no such route"}, status=404) if authenticate(request) else unauthorised()
