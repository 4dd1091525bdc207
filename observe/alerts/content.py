"""What an alert says, before a channel gives it a form. All of it is plain text."""

from dataclasses import dataclass, field
from typing import Any

from observe.common.wording import shorten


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
class AlertContent:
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
