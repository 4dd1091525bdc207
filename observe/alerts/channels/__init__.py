"""One module for each way of delivering a message."""

from typing import Protocol

from observe.alerts.channels import email, slack, webhook
from observe.alerts.content import AlertContent
from observe.alerts.models import Channel, Message, Route


class AlertChannel(Protocol):
    def render(self, content: AlertContent) -> str:
        """Returns the body of the message, which is stored and sent unchanged at each attempt."""

    def send(self, message: Message, route: Route | None) -> None:
        """Makes one attempt, and raises `DeliveryError` if it fails. It runs in a thread that must not query."""


CHANNELS: dict[str, AlertChannel] = {Channel.EMAIL: email, Channel.SLACK: slack, Channel.WEBHOOK: webhook}
