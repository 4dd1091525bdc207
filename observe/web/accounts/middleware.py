from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone
from django_htmx.http import HttpResponseClientRedirect

from observe.common.urls import page_path
from observe.web.common.middleware import Handler


class LoginRequired(LoginRequiredMiddleware):
    """Every page needs a login. The API asks for a token instead."""

    def process_view(
        self, request: HttpRequest, view_func: Callable[..., Any], view_args: Any, view_kwargs: Any
    ) -> HttpResponseBase | None:
        if request.path_info.startswith("/api/v1/"):
            return None
        refusal = super().process_view(request, view_func, view_args, view_kwargs)
        if refusal and "HX-Request" in request.headers:
            # htmx would follow a plain redirect, and put the login form inside the page that was refreshing itself.
            page = urlsplit(request.headers.get("HX-Current-URL") or page_path("overview"))
            return HttpResponseClientRedirect(redirect_to_login(page._replace(scheme="", netloc="").geturl()).url)
        return refusal


def user_time_zone(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        with timezone.override(getattr(request.user, "time_zone", "UTC")):
            return get_response(request)

    return middleware
