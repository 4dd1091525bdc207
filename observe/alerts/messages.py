"""Turns an alert's content into the message that a sender will deliver."""

import uuid
from urllib.parse import urlsplit

from django.conf import settings
from django.utils import timezone

from observe.alerts.channels import CHANNELS
from observe.alerts.channels.email import plain_text
from observe.alerts.content import AlertContent
from observe.alerts.models import Channel, Message
from observe.alerts.routing import NOBODY, Audience, Recipient
from observe.alerts.writing import test_content

NO_SERVER = "No mail server is set (EMAIL_URL)."
NO_RECIPIENT = "No route takes this alert, and OBSERVE_ALERT_EMAILS is not set."


def build_message(content: AlertContent, recipient: Recipient, label: str, thread: str = "") -> Message:
    host = (urlsplit(settings.BASE_URL).hostname or "").encode("idna").decode()
    key, now = f"{uuid.uuid4().hex}@{host.replace(':', '.')[-40:].strip('.')}", timezone.now()
    # A message that cannot be sent now is not queued, so that setting a mail server later releases nothing old.
    no_server = recipient.channel == Channel.EMAIL and not settings.EMAIL_CONFIGURED
    error = NO_SERVER if no_server else NO_RECIPIENT if recipient == NOBODY else ""
    return Message(
        key=key,
        thread=thread or key,
        kind=content.kind,
        incident_id=int(content.data["incident"]["id"]) if "incident" in content.data else None,
        channel=recipient.channel,
        address=recipient.address,
        label=label,
        subject=content.subject,
        text=plain_text(content),
        body=CHANNELS[recipient.channel].render(content),
        created_at=now,
        state=Message.State.UNSENT if error else Message.State.WAITING,
        next_attempt_at=None if error else now,
        error=error,
    )


def send_test(recipients: set[Recipient], by: str) -> list[Message]:
    audience, content = Audience(), test_content(by)
    return Message.objects.bulk_create(
        build_message(content, each, audience.label(each)) for each in sorted(recipients)
    )
