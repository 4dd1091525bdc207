from datetime import timedelta
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.conf import settings
from django.contrib.auth import forms as auth_forms
from django.core.validators import RegexValidator
from django.http import HttpRequest

from observe.accounts import throttle
from observe.accounts.models import Role, Token, User, unused_email

PASSWORD_RULES = "At least 10 characters, and not a common password."


@cache
def time_zones() -> list[tuple[str, str]]:
    names = sorted(name for name in available_timezones() if "/" in name)
    return [(name, name.replace("_", " ")) for name in ["UTC", *names]]


def count_attempt(request: HttpRequest, account: str) -> None:
    if not throttle.allow(request, account):
        raise forms.ValidationError(throttle.REFUSAL, code="throttled")


class LoginForm(auth_forms.AuthenticationForm):
    error_messages = auth_forms.AuthenticationForm.error_messages | {
        "invalid_login": "That name and password do not match an account."
    }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["username"].label = "Username or email"

    def clean(self) -> dict[str, Any]:
        if self.errors or self.request is None:
            return self.cleaned_data
        if not settings.PASSWORDS:
            raise forms.ValidationError("Passwords are switched off here.")
        user = User.named(self.cleaned_data["username"])
        account = self.cleaned_data["username"] = user.username if user else self.cleaned_data["username"]
        count_attempt(self.request, account)
        super().clean()
        throttle.clear_attempts(account)
        return self.cleaned_data


class NewAccountForm(auth_forms.UserCreationForm):  # type: ignore[type-arg]
    username = auth_forms.UsernameField(
        max_length=150,
        validators=[RegexValidator(r"^[\w.-]+\Z", "Use only letters, digits, dots, hyphens and underscores.")],
        help_text="Shown beside your comments and the incidents that you take.",
    )
    time_zone = forms.ChoiceField(choices=time_zones, initial="UTC", required=False)

    class Meta:
        model = User
        fields = ["username", "email", "time_zone"]
        help_texts = {"email": "For password resets. It may be left empty."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["password1"].help_text, self.fields["password2"].help_text = PASSWORD_RULES, ""
        if self.instance.email:  # An invitation fixes the address.
            self.fields["email"].disabled, self.fields["email"].help_text = True, ""

    def clean_email(self) -> str:
        return unused_email(self.cleaned_data["email"])

    def clean_time_zone(self) -> str:
        return self.cleaned_data["time_zone"] or "UTC"


class NewPasswordForm(auth_forms.SetPasswordForm):  # type: ignore[type-arg]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["new_password1"].help_text, self.fields["new_password2"].help_text = PASSWORD_RULES, ""

    def save(self, commit: bool = True) -> Any:
        self.user.links.all().delete()
        throttle.clear_attempts(self.user.username)
        return super().save(commit)


class CurrentPasswordField(forms.CharField):
    """Counts attempts as the login does, so that an open session cannot be used to guess the password."""

    def __init__(self, request: HttpRequest, **options: Any) -> None:
        widget = forms.PasswordInput({"autocomplete": "current-password"})
        super().__init__(label="Current password", strip=False, widget=widget, **options)
        self.request = request

    def validate(self, value: str) -> None:
        super().validate(value)
        if value:
            user = self.request.user
            count_attempt(self.request, user.get_username())
            if not user.check_password(value):
                raise forms.ValidationError("That is not your password.")
            throttle.clear_attempts(user.get_username())


class ChangePasswordForm(NewPasswordForm):
    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.user, request.POST or None)
        self.fields = {"password": CurrentPasswordField(request), **self.fields}


class ProfileForm(forms.Form):
    time_zone = forms.ChoiceField(choices=time_zones, help_text="Pages show times in this zone.")
    email = forms.EmailField(required=False, max_length=254, help_text="For password resets.")

    def __init__(self, request: HttpRequest, user: User) -> None:
        super().__init__(request.POST or None, initial={"time_zone": user.time_zone, "email": user.email})
        self.user = user
        if user.may_use_password:
            self.fields["password"] = CurrentPasswordField(
                request, required=False, help_text="Only to change the address."
            )
        else:
            self.fields["email"].help_text = "For the alerts that you watch, and the weekly report."

    def clean_email(self) -> str:
        # A change needs the password, because whoever controls the address can reset the password.
        if "email" in self.changed_data and "password" in self.fields and not self.data.get("password"):
            raise forms.ValidationError("Give your current password to change the address.")
        return unused_email(self.cleaned_data["email"], self.user)

    def save(self) -> None:
        if "email" in self.changed_data:
            self.user.links.all().delete()
        self.user.time_zone, self.user.email = self.cleaned_data["time_zone"], self.cleaned_data["email"]
        self.user.save(update_fields=["time_zone", "email"])


class ForgottenForm(forms.Form):
    name = forms.CharField(label="Username or email", max_length=254)


class InvitationForm(forms.Form):
    email = forms.EmailField(max_length=254)
    role = forms.ChoiceField(choices=Role.choices, initial=Role.VIEWER)

    def clean_email(self) -> str:
        return unused_email(self.cleaned_data["email"])


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="What will use it, such as airflow-prod.")
    scope = forms.ChoiceField(choices=Token.Scope.choices, initial=Token.Scope.INGEST)
    lifetime = forms.TypedChoiceField(
        label="Expires",
        choices=[("", "Never"), *((days, f"In {days} days") for days in (7, 30, 90, 365))],
        coerce=lambda days: timedelta(days=int(days)),
        empty_value=None,
        required=False,
    )
