"""Adds the values that every template can read."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.utils.functional import SimpleLazyObject

from observe.operations.health import is_starting
from observe.operations.models import Heartbeat
from observe.pipeline.rebuild import progress


def worker_warning(request: HttpRequest) -> dict[str, Any]:
    """Gives templates `worker_warning`, which is empty while all is well. Its query runs only if it is used."""

    def warning() -> str:
        if (beat := Heartbeat.objects.first()) and beat.is_stuck:
            return (
                "The worker is stuck. Events are stored, but these pages are not updated and new failures send no "
                "alerts. Its log may say why."
            )
        if (beat and beat.is_recent) or is_starting():
            return ""
        return (
            "No worker is running. Events are stored, but these pages are not updated and no alerts are sent. "
            "Check that observe worker, observe beat and Redis are running."
        )

    return {"worker_warning": SimpleLazyObject(warning)}


def rebuild_progress(request: HttpRequest) -> dict[str, Any]:
    """Gives templates `rebuild`, which is None unless one is under way. Its query runs only if it is used."""
    return {"rebuild": SimpleLazyObject(progress)}


def signing_in(request: HttpRequest) -> dict[str, Any]:
    """Gives templates the name of the single sign-on provider, if there is one, and whether passwords work."""
    return {"sso_label": settings.SSO.label if settings.SSO else "", "passwords": settings.PASSWORDS}
