"""JSON for any receiver, signed so that it can tell who sent it and when."""

import hmac
import time

import msgspec

from observe.alerts.channels.posting import post_json
from observe.alerts.letter import Letter
from observe.alerts.models import Message, Route


def render(letter: Letter) -> str:
    content = {
        "type": str(letter.kind),
        "title": letter.title,
        "summary": letter.summary,
        "url": letter.url,
        **letter.data,
        "facts": dict(letter.facts),
        "sections": letter.sections,
    }
    return msgspec.json.format(msgspec.json.encode(content, enc_hook=str)).decode()


def send(message: Message, route: Route | None) -> None:
    url, secret = (route.webhook, route.secret) if route else ("", "")
    timestamp = str(int(time.time()))
    signature = hmac.digest(secret.encode(), f"{message.key}.{timestamp}.{message.body}".encode(), "sha256").hex()
    headers = {"X-Observe-Id": message.key, "X-Observe-Timestamp": timestamp, "X-Observe-Signature": f"v1={signature}"}
    post_json(url, message.body, headers)
