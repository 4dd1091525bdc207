"""The two steps of signing in through the provider."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache

from observe.accounts.sso.users import SignInError, account_name, admit
from observe.web.accounts import unsent
from observe.web.accounts.middleware import LANDING

SESSION = timedelta(hours=12)  # A user who was removed at the provider stays signed in for at most this long.
NEXT = "sso_next"
View = Callable[[HttpRequest], HttpResponse]


def _step(view: View) -> View:
    @login_not_required
    @never_cache
    @wraps(view)
    def guarded(request: HttpRequest) -> HttpResponse:
        if not settings.SSO:
            raise Http404
        try:
            return view(request)
        except SignInError as error:
            return _refused(request, error)

    return guarded


def _refused(request: HttpRequest, error: SignInError, account: str = "") -> HttpResponse:
    context = {"reason": str(error), "account": account, "next": request.session.get(NEXT, "/")}
    context["can_switch"] = error.status == 403
    return render(request, "accounts/sso_refused.html", context, status=error.status)


@_step
def begin(request: HttpRequest) -> HttpResponse:
    from observe.accounts.sso import provider  # It imports Authlib, which is optional.

    assert settings.SSO
    wanted = request.GET.get("next", "")
    request.session[NEXT] = wanted if wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None) else "/"
    return provider.begin(request, settings.SSO, "switch" in request.GET)


@_step
def callback(request: HttpRequest) -> HttpResponse:
    from observe.accounts.sso import provider

    assert settings.SSO
    wanted = request.session.get(NEXT, "/")
    claims, is_complete = provider.finish(request, settings.SSO)
    try:
        login(request, admit(claims, settings.SSO, is_complete))
    except SignInError as error:
        return _refused(request, error, account_name(claims))
    request.session.set_expiry(timezone.now() + SESSION)
    request.session[LANDING] = urlsplit(wanted).path
    kept = unsent.from_sign_in(request)
    return unsent.keep(request, kept) if kept else redirect(wanted)
