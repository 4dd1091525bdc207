from collections.abc import Callable

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponseBadRequest, HttpResponseBase
from django.urls import resolve

Handler = Callable[[HttpRequest], HttpResponseBase]

MACHINE_PATHS = ("/api/v1/lineage", "/healthz", "/readyz", "/metrics")

# Plotly sets inline styles and exports images through data: and blob: addresses. It needs no eval.
POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


def skip_page_middleware(get_response: Handler) -> Handler:
    """Sends producers and probes straight to their view, with no session, HTTPS redirect or check of the host."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if not request.path_info.startswith(MACHINE_PATHS):
            return get_response(request)
        match = request.resolver_match = resolve(request.path_info)
        response: HttpResponseBase = match.func(request, *match.args, **match.kwargs)
        return response

    return middleware


def explain_unknown_host(get_response: Handler) -> Handler:
    """Replaces Django's refusal, which gives no reason and logs the name of a setting that users do not have."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        try:
            request.get_host()
        except DisallowedHost:
            reason = "This server does not know that host name. Set OBSERVE_BASE_URL to the address that people open."
            return HttpResponseBadRequest(reason, content_type="text/plain")
        return get_response(request)

    return middleware


def content_security_policy(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return middleware
