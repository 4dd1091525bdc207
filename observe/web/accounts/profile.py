"""What users set for themselves."""

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from observe.web.accounts import forms
from observe.web.common.roles import signed_in


def profile(request: HttpRequest) -> HttpResponse:
    form = forms.ProfileForm(request, signed_in(request))
    if form.is_valid():
        form.save()
        messages.success(request, "Your profile is saved.")
        return redirect("profile")
    return render(request, "accounts/profile.html", {"form": form})


def password(request: HttpRequest) -> HttpResponse:
    if not signed_in(request).may_use_password:
        messages.info(request, "You sign in through single sign-on, and have no password here.")
        return redirect("profile")
    form = forms.ChangePasswordForm(request)
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        messages.success(request, "Your password is changed, and your other sessions are signed out.")
        return redirect("profile")
    return render(request, "accounts/password.html", {"form": form})
