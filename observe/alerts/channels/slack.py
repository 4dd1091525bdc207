"""Slack's incoming webhooks."""

import json
from html import escape
from typing import Any

from observe.alerts.channels.posting import post_json
from observe.alerts.content import AlertContent, Section
from observe.alerts.models import Message, Route
from observe.common.wording import shorten

MOST_LINES = 10


def _plain(text: str) -> dict[str, Any]:
    """In a plain_text block, nothing that an event says can become a mention, a link or a format."""
    return {"type": "plain_text", "text": text.replace("`", "")[:2000], "emoji": False}


def _bullets(section: Section) -> str:
    lines = [
        f"• {shorten(': '.join(filter(None, [line.text, line.detail])), 180)}" + (f"\n{line.code}" if line.code else "")
        for line in section.lines[:MOST_LINES]
    ]
    more = section.more + len(section.lines) - len(lines)
    return "\n".join([section.heading, *lines, *([f"and {more:,} more"] if more else [])])


def render(content: AlertContent) -> str:
    facts = [_plain(f"{label}: {value}") for label, value in content.facts]
    blocks = [
        {"type": "header", "text": _plain(shorten(content.subject, 150))},
        {"type": "section", "text": _plain(content.summary)} | ({"fields": facts} if facts else {}),
        *({"type": "section", "text": _plain(_bullets(section))} for section in content.sections),
        {"type": "section", "text": {"type": "mrkdwn", "text": f"<{content.url}|{content.action}>"}},
    ]
    return json.dumps({"text": escape(content.subject, quote=False), "mrkdwn": False, "blocks": blocks}, indent=2)


def send(message: Message, route: Route | None) -> None:
    post_json(route.slack if route else "", message.body, {})
