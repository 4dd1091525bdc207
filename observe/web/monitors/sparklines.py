"""Draws a figure's history as a small SVG, which needs no script and stretches to any width."""

from collections.abc import Container, Sequence
from datetime import datetime
from typing import NamedTuple

from django.utils.html import format_html
from django.utils.safestring import SafeString

from lineage.store.bulk import row_of
from observe.monitors.models import Measurement

WIDTH, HEIGHT = 300, 40
CALM = 0.25  # The height stands for at least this share of the values' size, so that noise does not look like a change.
LEAST_SHARE = 0.05  # For a share, it also stands for at least this much.


@row_of(Measurement)
class ChartedRow(NamedTuple):
    at: datetime
    value: float
    unit: str
    figure: str


def sparkline(
    points: Sequence[tuple[datetime, float]], unusual: Container[datetime], unit: str, label: str
) -> SafeString:
    """`points` are oldest first. Those at the `unusual` times get a mark."""
    values, start = [value for _, value in points], points[0][0]
    low, high = min(values), max(values)
    span = max(high - low, CALM * max(-low, high), LEAST_SHARE if unit == "share" else 0) or 1
    bottom = (low + high - span) / 2
    bottom = max(bottom, 0) if low >= 0 else bottom
    seconds = (points[-1][0] - start).total_seconds()
    places = {
        at: f"{WIDTH * (at - start).total_seconds() / seconds if seconds else WIDTH:.0f} "
        f"{HEIGHT * (1 - (value - bottom) / span):.1f}"
        for at, value in points
    }
    # A line of no length with round ends is a dot that keeps its shape when the picture is stretched.
    return format_html(
        '<svg class="spark" viewBox="0 0 {} {}" preserveAspectRatio="none" role="img" aria-label="{}">'
        '<path d="M{}"/><path class="last" d="M{}h0"/><path class="odd" d="{}"/></svg>',
        WIDTH,
        HEIGHT,
        label,
        " ".join(places.values()),
        places[points[-1][0]],
        "".join(f"M{place}h0" for at, place in places.items() if at in unusual),
    )
