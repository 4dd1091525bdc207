"""Reads the numbers in a check result: what it measured, and what it allows. Charts and traces both read them here."""

import math
import re
from typing import Literal, NamedTuple

Side = Literal["low", "high"]
Sign = Literal[">", ">=", "<", "<="]

LONGEST = 200  # Longer text is a list or a query, and holds no single number.
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
# Airflow sends Python's text for a row, such as "(20,)" or "(Decimal('1.5'),)".
LONE_NUMBER = re.compile(rf"(?:[\w.]+: )?[\s(\[]*(?:Decimal\(')?({NUMBER})(?:'\))?[\s,)\]%]*", re.IGNORECASE)
OFFENDING_ROWS = re.compile(r"(\d{1,18}) unexpected(?: of \d+)?")

# A number that runs on into a date or a unit is not a limit on the plain value.
LIMIT = rf"({NUMBER})(?=\s*(?:$|[,;)\]%(]|(?:and|percent)\b))"
RANGE = re.compile(rf"(?:between |^\[|^)({NUMBER})(?: and | to |, ?(?=[^,]*\]$)){LIMIT}")
COMPARISONS: dict[str, tuple[Sign, ...]] = {
    r">=|min_value\W*|at least|geq_to|greater than or equal": (">=",),
    r"<=|max_value\W*|at most|leq_to|less than or equal": ("<=",),
    r">|greater[ _]than": (">",),
    r"<|less[ _]than": ("<",),
    r"(?<= )==?|^==?|\bvalue=|equal_to|must be": (">=", "<="),
}
COMPARISON = re.compile("(?<![<!])(?:" + "|".join(f"({words})" for words in COMPARISONS) + rf")\s*{LIMIT}")
OPPOSITES: dict[Sign, Sign] = {">": "<=", ">=": "<", "<": ">=", "<=": ">"}


class Bound(NamedTuple):
    """One comparison that a value must satisfy."""

    sign: Sign
    limit: float

    @property
    def side(self) -> Side:
        """The side on which a value breaks this bound."""
        return "low" if self.sign[0] == ">" else "high"

    def holds(self, value: float) -> bool:
        return "=" in self.sign if value == self.limit else (value > self.limit) == (self.side == "low")


def number(actual: str) -> float | None:
    found = len(actual) <= LONGEST and (OFFENDING_ROWS.fullmatch(actual) or LONE_NUMBER.fullmatch(actual))
    return float(found[1]) if found and math.isfinite(float(found[1])) else None


def counts_offending_rows(actual: str) -> bool:
    """Tells whether the value is a count of bad rows, such as "7 unexpected of 100"."""
    return bool(OFFENDING_ROWS.fullmatch(actual))


def is_true_or_false(expected: str) -> bool:
    """Tells whether the check reports only a 1 for "true", which measures nothing."""
    return "truthy" in expected


def reports_ratio(check_name: str) -> bool:
    """Airflow's interval check reports the ratio of a measure to its earlier value, and not the measure."""
    return check_name.startswith("interval_")


def bounds(expected: str, actual: str = "") -> list[Bound]:
    """Lists the bounds on `actual`. The list is empty where the text cannot be read as such."""
    if counts_offending_rows(actual) and not counts_offending_rows(expected):
        return []  # These limits are on the value in each row, and not on the count of rows.
    if (exact := number(expected)) is not None:
        return [Bound(">=", exact), Bound("<=", exact)]
    text = expected.strip().lower() if len(expected) <= LONGEST else ""
    # Soda's "fail when > 10" states what fails, where every other form states what passes.
    states_failure = "when " in text
    if between := RANGE.search(text):
        inside_passes = states_failure == ("not between" in text)
        found = [Bound(">=", float(between[1])), Bound("<=", float(between[2]))] if inside_passes else []
    else:
        found = [bound for match in COMPARISON.finditer(text) for bound in _compared(match, states_failure)]
    return found if all(math.isfinite(bound.limit) for bound in found) else []


def breach(value: float, limits: list[Bound]) -> Side | None:
    return next((bound.side for bound in limits if not bound.holds(value)), None)


def _compared(match: re.Match[str], states_failure: bool) -> list[Bound]:
    *words, limit = match.groups()
    signs = next(signs for word, signs in zip(words, COMPARISONS.values(), strict=True) if word)
    if states_failure:
        signs = (OPPOSITES[signs[0]],) if len(signs) == 1 else ()
    return [Bound(sign, float(limit)) for sign in signs]
