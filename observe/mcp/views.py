"""The address of the MCP server, behind a token of scope read."""

from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, InterfaceError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt

from observe.accounts.tokens import authenticate, expiry_notice
from observe.common.extras import require_extra


@csrf_exempt
def endpoint(request: HttpRequest) -> HttpResponse:
    try:
        token = authenticate(request)
    except (DatabaseError, InterfaceError):
        return JsonResponse({"error": "the database does not answer"}, status=503)
    if not token or not token.allows("read"):
        refusal = {"error": expiry_notice(request) or "this needs a valid token of scope read"}
        return JsonResponse(refusal, status=403 if token else 401, headers={"WWW-Authenticate": "Bearer"})
    if request.method != "POST":  # The server only answers requests, so it offers no stream on GET.
        return JsonResponse({"error": "send MCP requests with POST"}, status=405, headers={"Allow": "POST"})
    try:
        require_extra("mcp", "mcp", "The MCP server")
    except ImproperlyConfigured as error:
        return JsonResponse({"error": str(error)}, status=501)
    from observe.mcp.server import respond

    return respond(request)
