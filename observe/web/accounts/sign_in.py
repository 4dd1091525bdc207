"""The pages that need no login: signing in, and following a secret link."""

from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache

from observe.accounts import links, mail, throttle
from observe.accounts.models import SignInLink, User
from observe.web.accounts import forms, unsent
from observe.web.accounts.middleware import LANDING
from observe.web.accounts.sso import SESSION


class Login(LoginView):
    form_class = forms.LoginForm
    template_name = "accounts/login.html"

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(unsent=unsent.from_sign_in(self.request), **context)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_valid(form)
        self.request.session[LANDING] = urlsplit(self.get_success_url()).path
        kept = unsent.from_sign_in(self.request)
        return unsent.keep(self.request, kept) if kept else response

    def form_invalid(self, form: forms.LoginForm) -> HttpResponse:  # type: ignore[override]
        status = 429 if form.has_error("__all__", "throttled") else 200
        return self.render_to_response(self.get_context_data(form=form), status=status)


@login_not_required
def forgotten(request: HttpRequest) -> HttpResponse:
    form = forms.ForgottenForm(request.POST or None)
    if not (settings.PASSWORDS and settings.EMAIL_CONFIGURED) or not form.is_valid():
        return render(request, "accounts/forgotten.html", {"form": form, "can_mail": settings.EMAIL_CONFIGURED})
    name = form.cleaned_data["name"]
    user = User.named(name)
    is_allowed = throttle.allow(request, f"reset {user or name}")
    if is_allowed and user and user.is_active and user.email and user.may_use_password:
        mail.request_reset(user)
    needs = "an email address, and does not use single sign-on" if settings.SSO else "an email address"
    messages.info(request, f"If that account has {needs}, a link to reset its password is on its way.")
    return redirect("login")


@login_not_required
@never_cache
def follow(request: HttpRequest, secret: str) -> HttpResponse:
    """Follows a secret link. A visit does not use the link up, because mail scanners visit links. Its form does."""
    link = links.find(secret)
    if link is None:
        return _expired(request)
    if link.kind == SignInLink.Kind.DEMO:
        login(request, link.user)
        return redirect("overview")
    if link.kind == SignInLink.Kind.RECOVERY:
        return _recover(request, link)
    form: forms.NewPasswordForm | forms.NewAccountForm
    if link.user:
        form = forms.NewPasswordForm(link.user, request.POST or None)
    else:
        form = forms.NewAccountForm(request.POST or None, instance=User(email=link.email, role=link.role))
    if not form.is_valid():
        return render(request, "accounts/link.html", {"form": form, "link": link})
    with transaction.atomic():
        if not links.spend(link):
            return _expired(request)
        user = form.save()
    login(request, user)
    return redirect("connect" if link.kind == SignInLink.Kind.SETUP else "overview")


def _recover(request: HttpRequest, link: SignInLink) -> HttpResponse:
    if request.method != "POST":
        return render(request, "accounts/recovery.html", {"link": link})
    if not links.spend(link):
        return _expired(request)
    login(request, link.user)
    request.session.set_expiry(timezone.now() + SESSION)
    return redirect("overview")


def _expired(request: HttpRequest) -> HttpResponse:
    return render(request, "accounts/expired.html", status=404)
