"""What a figure's earlier days allow of it today.

A band begins with the range of the earlier days, less what their own sampling noise explains. Its margin has two
parts, which add as independent errors do. One grows with that range, so a wild column gets much room and a steady
column gets little. The other is the sampling noise of today's rows, which keeps a small day or a small segment quiet.
"""

from collections.abc import Sequence
from math import asin, atan2, cos, exp, hypot, inf, log, pi, sin, sqrt, tau
from operator import add, sub
from typing import NamedTuple

from observe.monitors.baselines.band import Band, middle
from observe.monitors.baselines.ranges import Values
from observe.monitors.columns.figures import Figure, Value

LUCK = 2.0  # The most extreme of some weeks of days is about this many standard errors out, by chance alone.
NOISE = 4.0  # Today's value may be this many standard errors out.
NOISE_OF_A_FALL = 5.0  # A count that falls to zero does so by chance more often than its standard error suggests.
REACH = 1.5  # The margin is this many times the reach of the earlier days from their middle.
FEW_DAYS = 14  # With this many earlier days, the margin is twice what it is with very many.
FEW_ROWS = 4  # A mean of this many rows gets twice the room for noise, since a single wild row can carry it.
LEAST_ODDS = log(1.3)  # The odds of a share may always change by this ratio.
LEFT = 0.3  # However wild a share is, its margin leaves this much of the way to none or to all.
MOST_HOURS = 2  # However wild a time of day is, its margin is no wider, or it would go round the clock.
RARE = 0.002  # Shares that are smaller than this are all alike.


class Past(NamedTuple):
    """The earlier values of one figure."""

    least: float
    most: float
    middle: float
    low: float  # The range from `low` to `high` is that from `least` to `most`, without sampling noise.
    high: float
    rows: float
    spread: float
    days: int


def past_of(figure: Figure, earlier: Sequence[Value]) -> Past:
    values, rows = [one.value for one in earlier], middle([one.rows for one in earlier])
    if figure.form == "hour":
        angles = [value * tau / 24 for value in values]
        centre = atan2(sum(map(sin, angles)), sum(map(cos, angles))) * 24 / tau % 24
        values = [near(value, centre) for value in values]
    spread, usual = middle([one.spread for one in earlier]), middle(values)
    if min(values) == max(values):
        low = high = usual
    elif figure.is_share:
        low, high = map(_share, _range([angle(value) for value in values], [0.25 / one.rows for one in earlier]))
        pooled = sum(one.value * one.rows for one in earlier) / sum(one.rows for one in earlier)
        low, high = min(low, pooled), max(high, pooled)
        # Where most days have no such row only because they are small, the median would be too low.
        usual = min(max(usual, min(pooled, 1 / rows), low), max(pooled, 1 - 1 / rows), high)
    else:
        low, high = _range(values, [spread**2 / one.rows for one in earlier])
        low, high = min(low, usual), max(high, usual)
    return Past(min(values), max(values), usual, low, high, rows, spread, len(values))


def _range(values: list[float], variances: list[float]) -> tuple[float, float]:
    """Estimates the range that values would have without their sampling noise, whose variances are given.

    A single wild day shows in the first estimate, and many days that each vary a little show in the second.
    """
    errors = [LUCK * sqrt(variance) for variance in variances]
    low, high = min(map(add, values, errors)), max(map(sub, values, errors))
    mean, noise = sum(values) / len(values), sum(variances) / len(values)
    variance = sum((value - mean) ** 2 for value in values) / len(values)
    real = sqrt(1 - noise / variance) if variance > noise else 0
    return min(low, mean + real * (min(values) - mean)), max(high, mean + real * (max(values) - mean))


def band_of(figure: Figure, past: Past, rows: float, tolerance: float, whole: Past | None = None) -> Band:
    """Gives the band for a value of this many rows. A segment is at least as wild as its `whole` column."""
    if figure.form == "plain":
        return Values(0, [past.least], [past.most]).band(0, tolerance)
    down, up = _reaches(figure, past)
    if whole:
        down, up = map(max, (down, up), _reaches(figure, whole))
    # A small day also varies more than sampling explains, as its rows are not independent.
    room = tolerance * REACH * (1 + FEW_DAYS / past.days) * max(past.rows / rows, 1) ** 0.25
    down, up, least = room * max(down, up / 2), room * max(up, down / 2), tolerance * figure.least
    # The earlier days are a sample too, which matters where they were far smaller than today.
    error = tolerance * sqrt(1 / rows + 1 / (past.rows * past.days))
    if figure.form == "hour":
        down, up = (min(one, tolerance * MOST_HOURS) for one in (down, up))
    if not figure.is_share:
        noise = NOISE * error * past.spread * (1 + FEW_ROWS / rows)
        return Band(past.low - hypot(down, least, noise), past.high + hypot(up, least, noise), past.least, past.most)
    bottom, top = past.low, max(past.high, whole.high) if whole and figure.form == "defect" else past.high
    high = min(_of_odds(_odds(top) + up + tolerance * LEAST_ODDS), 1 - (1 - top) * LEFT**tolerance)
    low = max(_of_odds(_odds(bottom) - down - tolerance * LEAST_ODDS), bottom * LEFT**tolerance)
    high = _share(angle(top) + hypot(angle(max(high, top + least)) - angle(top), NOISE * error / 2))
    low = _share(angle(bottom) - hypot(angle(bottom) - angle(min(low, bottom - least)), NOISE_OF_A_FALL * error / 2))
    return Band(0 if figure.form == "defect" else low, high, past.least, past.most)


def _reaches(figure: Figure, past: Past) -> tuple[float, float]:
    """Tells how far the earlier days reach below and above their middle."""
    low, usual, high = map(_odds if figure.is_share else float, (past.low, past.middle, past.high))
    return 0 if figure.form == "defect" else usual - low, high - usual


def excess(figure: Figure, value: float, band: Band, past: Past) -> float:
    """Tells how far a value is from the middle of its past, where 1 is the edge of its band."""
    edge = band.high if value > past.middle else band.low
    value, usual, edge = map(angle if figure.is_share else float, (value, past.middle, edge))
    if figure.form == "defect" and value < usual:
        return 0
    return (value - usual) / (edge - usual) if edge != usual else 0 if value == usual else inf


def near(hour: float, other: float) -> float:
    """Adds or takes away a day, so that a time of day is within 12 hours of another."""
    return (hour - other + 12) % 24 - 12 + other


def angle(share: float) -> float:
    """On this scale, the sampling noise of a share is the same whatever the share."""
    return asin(sqrt(min(max(share, 0), 1)))


def _share(angle: float) -> float:
    return sin(min(max(angle, 0), pi / 2)) ** 2


def _odds(share: float) -> float:
    return log((share + RARE) / (1 - share + RARE))


def _of_odds(odds: float) -> float:
    return (1 + 2 * RARE) / (1 + exp(-min(max(odds, -50), 50))) - RARE
