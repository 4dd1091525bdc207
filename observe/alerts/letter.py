"""What an alert says, before a channel gives it a form. All of it is plain text."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any

from django.conf import settings


def link(path: str) -> str:
    return f"{settings.BASE_URL}{path}"


def stamp(moment: datetime, zone: tzinfo = UTC) -> str:
    local = moment.astimezone(zone)
    return f"{local.day} {local:%b %Y, %H:%M %Z}"


def shorten(text: str, most: int) -> str:
    """On one line, and without characters that cannot be printed."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: most * 2]).split())
    return line if len(line) <= most else line[: most - 1] + "…"


@dataclass(frozen=True)
class Line:
    text: str  # names stand between backticks
    detail: str = ""
    url: str = ""


@dataclass(frozen=True)
class Section:
    heading: str
    lines: list[Line]
    more: int = 0


@dataclass(frozen=True, kw_only=True)
class Letter:
    kind: str
    label: str
    tone: str
    title: str
    summary: str
    url: str
    action: str
    facts: list[tuple[str, str]] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)  # for programs that read the webhook

    @property
    def subject(self) -> str:
        # A mail program would decode "=?…?=" in a name as if it were our own encoding.
        return shorten(f"[{self.label}] {self.title}", 200).replace("`", "").replace("=?", "= ?")
