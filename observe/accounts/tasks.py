from django.contrib.sessions.backends.db import SessionStore
from django.utils import timezone

from observe.accounts import throttle
from observe.accounts.models import LoginAttempt, SignInLink
from observe.common.celery import app


@app.task
def clear_expired() -> None:
    now = timezone.now()
    LoginAttempt.objects.filter(at__lt=now - throttle.WINDOW).delete()
    SignInLink.objects.filter(expires_at__lt=now).delete()
    SessionStore.clear_expired()
