"""Admins invite people, set their roles and deactivate them."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from observe.accounts import links, mail
from observe.accounts.models import Role, SignInLink, User
from observe.web.accounts import forms
from observe.web.common.paging import paginate
from observe.web.common.roles import role_required


@never_cache
@role_required(Role.ADMIN)
def users(request: HttpRequest) -> HttpResponse:
    form = forms.InvitationForm(request.POST or None)
    if not form.is_valid():
        return _page(request, form=form)
    email, role = form.cleaned_data["email"], form.cleaned_data["role"]
    link = links.invite(email, role)
    sent = mail.send_invitation(email, link, by=str(request.user), role=role)
    return _page(request, link=link, invited=email, sent=sent)


@require_POST
@role_required(Role.ADMIN)
def change(request: HttpRequest, user_id: int) -> HttpResponse:
    user = get_object_or_404(User, id=user_id)
    if user == request.user:
        # This rule also stops the last admin from being removed.
        messages.error(request, "Ask another admin to change your own role or access.")
    elif "active" in request.POST:
        user.is_active = request.POST["active"] == "yes"
        user.save(update_fields=["is_active"])
        user.links.all().delete()
        messages.success(request, f"{user} can {'sign in again' if user.is_active else 'no longer sign in'}.")
    elif request.POST.get("role") in Role.values:
        user.role = request.POST["role"]
        user.save(update_fields=["role"])
        messages.success(request, f"{user} now has the {user.role} role.")
    else:
        raise BadRequest("No such role.")
    return redirect("users")


@require_POST
@never_cache
@role_required(Role.ADMIN)
def reset(request: HttpRequest, user_id: int) -> HttpResponse:
    user = get_object_or_404(User, id=user_id, is_active=True)
    return _page(request, link=links.issue(SignInLink.Kind.RESET, user=user), resets=user)


@require_POST
@role_required(Role.ADMIN)
def withdraw(request: HttpRequest, link_id: int) -> HttpResponse:
    SignInLink.objects.filter(id=link_id, kind=SignInLink.Kind.INVITATION).delete()
    messages.success(request, "The invitation is withdrawn.")
    return redirect("users")


def _page(request: HttpRequest, **context: Any) -> HttpResponse:
    defaults = {
        "form": forms.InvitationForm(),
        "page": paginate(request, User.objects.order_by("-is_active", "username")),
        "invitations": links.usable().filter(kind=SignInLink.Kind.INVITATION).order_by("email"),
        "roles": Role.choices,
    }
    return render(request, "accounts/users.html", defaults | context)
