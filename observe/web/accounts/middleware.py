from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.urls import is_valid_path
from django.utils import timezone
from django_htmx.http import HttpResponseClientRedirect

from lineage.ingest.http import misdirected
from observe.common.urls import page_path
from observe.web.common.middleware import Handler

READING = ("GET", "HEAD", "OPTIONS")


class LoginRequired(LoginRequiredMiddleware):
    """Every page needs a login. The API asks for a token instead.

    Only a request that reads is ever redirected. A producer that follows a redirect gets the sign-in page with status
    200, and takes its event for stored.
    """

    def process_request(self, request: HttpRequest) -> HttpResponseBase | None:
        path = request.path_info
        in_api = path.startswith("/api/v1/") and path != "/api/v1/"
        if request.method in READING or in_api or (is_valid_path(path) and _is_form(request)):
            return None
        # Django would turn a 404 into a redirect if the path lacks only its last slash.
        return misdirected(request, 405 if is_valid_path(path) or is_valid_path(f"{path}/") else 404)

    def process_view(
        self, request: HttpRequest, view_func: Callable[..., Any], view_args: Any, view_kwargs: Any
    ) -> HttpResponseBase | None:
        if request.path_info.startswith("/api/v1/"):
            return None
        refusal = super().process_view(request, view_func, view_args, view_kwargs)
        if refusal and "HX-Request" in request.headers:
            # htmx would follow a plain redirect, and put the login form inside the page that was refreshing itself.
            sign_in = _sign_in_link(request.headers.get("HX-Current-URL"))
            return HttpResponseClientRedirect(sign_in, status=200 if request.method in READING else 403)
        if refusal and request.method not in READING:
            context = {"sign_in": _sign_in_link(request.headers.get("Referer"))}
            return render(request, "accounts/signed_out.html", context, status=403)
        return refusal

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        if response.status_code == 405 and request.method == "POST" and request.path_info.startswith("/api/v1/"):
            refusal = misdirected(request, 405)
            refusal["Allow"] = response["Allow"]
            return refusal
        return response


def _is_form(request: HttpRequest) -> bool:
    if request.method != "POST":
        return False
    if request.content_type == "application/x-www-form-urlencoded":
        return not request.body.lstrip().startswith((b"{", b"["))  # curl gives any body this type by default.
    return request.content_type == "multipart/form-data" or "HX-Request" in request.headers


def _sign_in_link(page_url: str | None) -> str:
    page = urlsplit(page_url or page_path("overview"))
    return redirect_to_login(page._replace(scheme="", netloc="").geturl()).url


def user_time_zone(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        with timezone.override(getattr(request.user, "time_zone", "UTC")):
            return get_response(request)

    return middleware
