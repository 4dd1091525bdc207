"""Emails that carry a link. They bypass the outbox, which would store the secret."""

import logging

from django.conf import settings
from django.core.mail import send_mail
from django.template.loader import render_to_string

logger = logging.getLogger(__name__)


def send_invitation(address: str, link: str, by: str, role: str) -> bool:
    return _send(address, "You are invited to Lineage Observe", "invitation", link=link, by=by, role=role)


def send_reset(address: str, link: str, username: str) -> bool:
    return _send(address, "Reset your Lineage Observe password", "reset", link=link, username=username)


def _send(address: str, subject: str, template: str, **context: str) -> bool:
    if not settings.EMAIL_CONFIGURED:
        return False
    try:
        send_mail(subject, render_to_string(f"accounts/mail/{template}.txt", context), None, [address])
    except OSError as error:
        logger.warning("Could not send the %s email: %s", template, error)
        return False
    return True
