"""One module for each way of delivering a message."""

from typing import Protocol

from observe.alerts.channels import email, slack, webhook
from observe.alerts.content import AlertContent
from observe.alerts.models import Channel, Message, Route


class Carrier(Protocol):
    def render(self, content: AlertContent) -> str: ...

    def send(self, message: Message, route: Route | None) -> None:
        """Raises `Undelivered`. Runs in a thread that has no database connection."""


CHANNELS: dict[str, Carrier] = {Channel.EMAIL: email, Channel.SLACK: slack, Channel.WEBHOOK: webhook}
