"""Where a feature leaves word that something changed. The alerts package decides who hears of it."""

from datetime import timedelta

from django.conf import settings


def delay() -> timedelta:
    return timedelta(seconds=settings.ALERT_DELAY)
