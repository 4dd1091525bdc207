"""Posts JSON to any receiver, with a signature that proves who sent it and when."""

import hmac
import secrets
import time

import msgspec

from observe.alerts.channels.base import Channel, RouteField
from observe.alerts.channels.posting import parse_url, post_json
from observe.alerts.content import AlertContent
from observe.alerts.models import Destination, Message


def render(content: AlertContent) -> str:
    body = {
        "type": str(content.kind),
        "title": content.title,
        "summary": content.summary,
        "url": content.url,
        **content.data,
        "facts": dict(content.facts),
        "sections": content.sections,
    }
    return msgspec.json.format(msgspec.json.encode(body, enc_hook=str)).decode()


def send(message: Message, destination: Destination) -> None:
    url, secret = destination.address, destination.options["secret"]
    timestamp = str(int(time.time()))
    signature = hmac.digest(secret.encode(), f"{message.key}.{timestamp}.{message.body}".encode(), "sha256").hex()
    headers = {"X-Observe-Id": message.key, "X-Observe-Timestamp": timestamp, "X-Observe-Signature": f"v1={signature}"}
    post_json(url, message.body, headers)


CHANNEL = Channel(
    name="webhook",
    label="Webhook",
    address=RouteField("webhook", "Webhook", "Gets signed JSON. Redirects are not followed.", parse_url, secret=True),
    options=(RouteField("secret", "Signing secret", secret=True, generate=lambda: secrets.token_hex(24)),),
    render=render,
    send=send,
)
