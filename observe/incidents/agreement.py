"""Decides which failures of about the same time should agree on an origin that is not the first choice of each.

One fault is likelier than two. So an unsure failure follows a sure one whose origin it suspects, and unsure failures
settle on the suspect that explains them best together. Each decision rests only on the failures' own traces, so the
order in which they arrive does not matter.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from itertools import accumulate
from math import log1p
from typing import NamedTuple

from lineage.core.pairs import grouped, grouped_sets
from observe.incidents.grouping import ANOMALY_WINDOW
from observe.tracing.answer import ANY_COLUMN, DATA_CAUSES, ROWS, Candidate, Suspect
from observe.tracing.scoring import SCORER, Scorer
from observe.tracing.state import HORIZON

Place = tuple[str, bool, str]  # This is a suspect without its odds.


class Stance(NamedTuple):
    """A failure, with what its own trace says."""

    id: int
    is_anomaly: bool
    started_at: datetime
    ended_at: datetime  # This is `LATEST` while the failure goes on.
    origin: Candidate
    suspects: list[Suspect]


class Claim(NamedTuple):
    """What a failure that others may follow says of its origin's table."""

    is_sure: bool
    in_code: bool
    column: str | None
    whole_rows: bool
    started_at: datetime
    ended_at: datetime

    def explains(self, stance: Stance, suspect: Suspect) -> bool:
        window = ANOMALY_WINDOW if stance.is_anomaly else HORIZON
        if abs(stance.started_at - self.started_at) > window or stance.started_at > self.ended_at:
            return False
        if stance.is_anomaly:
            fits = self.whole_rows or self.column is None or suspect.column in (self.column, ANY_COLUMN)
            return fits and (self.is_sure or stance.origin.confidence == "low")
        fits = suspect.column in (self.column, ANY_COLUMN) or (suspect.column == ROWS and self.whole_rows)
        return self.is_sure and self.in_code == suspect.in_code and (fits or not (self.column or self.whole_rows))


class Agreement:
    def __init__(self, stances: Collection[Stance], scorer: Scorer = SCORER) -> None:
        self._sure_odds, self._unsure_odds = scorer.least_odds("sure"), scorer.least_odds("unsure")
        self._claims = grouped_sets(claim for one in stances for claim in _claim(one))
        self._leaders = {one.id: self._followed(one) for one in stances}
        # A failure that follows another is accounted for, and no longer speaks for its other suspects.
        voters = [one for one in stances if _has_a_vote(one) and not self._leaders[one.id]]
        self._votes = _Tally((place, one.started_at, vote) for one in voters for place, vote in self._votes_of(one))
        self._firsts = _Tally(((_table(one), False, ""), one.started_at, 1.0) for one in voters)
        self._columns = grouped_sets((place[:2], place[2]) for place in self._votes.places)

    def table_for(self, stance: Stance, listed: Collection[str] | None = None) -> str | None:
        """Gives the id of the table that a failure agrees on, or None if it keeps its own origin.

        Unless it follows another failure's answer, the table must be among those that its own trace has `listed`.
        """
        found = self._leaders[stance.id] or (self._voted(stance, listed) if _has_a_vote(stance) else None)
        return None if found == _table(stance) and stance.origin.cause in DATA_CAUSES else found

    def _followed(self, stance: Stance) -> str | None:
        suspects = [one for one in stance.suspects if stance.is_anomaly or one.odds >= self._sure_odds]
        for is_sure in (True, False)[: 1 + stance.is_anomaly]:
            for suspect in suspects:
                claims = self._claims[suspect.dataset_id]
                if any(claim.is_sure == is_sure and claim.explains(stance, suspect) for claim in claims):
                    return suspect.dataset_id
        return None

    def _voted(self, stance: Stance, listed: Collection[str] | None) -> str | None:
        def support(suspect: Suspect) -> tuple[float, float, str]:
            table, at = (suspect.dataset_id, suspect.in_code), stance.started_at
            columns = self._columns[table] if suspect.column == ANY_COLUMN else {suspect.column}
            votes = max((self._votes.near((*table, one), at) for one in columns - {ANY_COLUMN}), default=0.0)
            votes += self._votes.near((*table, ANY_COLUMN), at)
            return round(votes, 3), self._firsts.near((suspect.dataset_id, False, ""), at), suspect.dataset_id

        likely = (one for one in stance.suspects if one.odds >= self._unsure_odds)
        best = max((support(one) for one in likely if listed is None or one.dataset_id in listed), default=None)
        # A failure's vote for its own first choice is the most that it can give alone.
        return best[-1] if best and best[0] > round(self._vote(1.0), 3) else None

    def _vote(self, odds: float) -> float:
        """A failure either has this origin, or has a fault of its own."""
        return log1p(odds / self._unsure_odds)

    def _votes_of(self, stance: Stance) -> Iterable[tuple[Place, float]]:
        """A vote for any column counts for each of them, so a vote for one column holds only what it adds to that."""
        votes = {(one.dataset_id, one.in_code, one.column): self._vote(one.odds) for one in stance.suspects}
        for place, vote in votes.items():
            shared = 0.0 if place[2] == ANY_COLUMN else votes.get((*place[:2], ANY_COLUMN), 0.0)
            yield place, max(vote - shared, 0.0)


class _Tally:
    """Adds up the votes near a time, without comparing each failure of a burst with every other."""

    def __init__(self, votes: Iterable[tuple[Place, datetime, float]]) -> None:
        self._times: dict[Place, list[datetime]] = defaultdict(list)
        self._sums: dict[Place, list[float]] = {}
        for place, own in grouped((place, (at, vote)) for place, at, vote in sorted(votes)).items():
            self._times[place] = [at for at, _ in own]
            self._sums[place] = list(accumulate((vote for _, vote in own), initial=0.0))
        self.places = self._sums.keys()

    def near(self, place: Place, at: datetime) -> float:
        times, sums = self._times[place], self._sums.get(place, [0.0])
        return sums[bisect_right(times, at + HORIZON)] - sums[bisect_left(times, at - HORIZON)]


def _table(stance: Stance) -> str:
    return stance.origin.dataset.id if stance.origin.dataset else ""


def _has_a_vote(stance: Stance) -> bool:
    """Checks that have never passed fail together only because they first ran together."""
    return bool(stance.suspects) and stance.origin.good_at is not None


def _claim(stance: Stance) -> Iterable[tuple[str, Claim]]:
    origin = stance.origin
    if origin.dataset and origin.cause in DATA_CAUSES and origin.confidence != "low":
        is_sure, in_code = origin.confidence == "high", origin.cause == "code_change"
        began = stance.started_at.replace(second=0, microsecond=0)  # The failures of a burst then make few claims.
        yield origin.dataset.id, Claim(is_sure, in_code, origin.column, origin.whole_rows, began, stance.ended_at)
