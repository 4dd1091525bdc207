"""Puts times and untrusted text into words, for pages, alerts and the command line."""

from datetime import UTC, datetime, tzinfo


def stamp(moment: datetime, zone: tzinfo = UTC) -> str:
    local = moment.astimezone(zone)
    return f"{local.day} {local:%b %Y, %H:%M %Z}"


def shorten(text: str, most: int) -> str:
    """On one line, and without characters that cannot be printed."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: most * 2]).split())
    return line if len(line) <= most else line[: most - 1] + "…"
