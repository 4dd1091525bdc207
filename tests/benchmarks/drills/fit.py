"""Fits the trace's weights and thresholds to random faults, and checks each fit on a project that it did not see.

uv run python -m tests.benchmarks.drills.fit --seeds 0 60 [--projects airline,billing] [--cache FOLDER]

Each failure is traced once, with weights that remember how often each was added. A score is then a sum that can be
worked out again for other weights, without a database. Each hypothesis keeps the path that today's weights gave it.
"""

import argparse
from collections import Counter, defaultdict
from math import exp
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from tests.benchmarks.origins import set_up

WAYS = ("events", "artifacts")
ROUNDS, STEP = 120, 0.5
SPREAD = 1.0  # Before any fault is seen, a weight is taken to lie about this far from today's.
FURTHEST = 9.0  # A hypothesis that trails the best of its table by this much is left out.
LEAST_SHIFT = 0.2  # A weight that moves by less is not listed.
LEVELS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)
MEDIUM_IS_RIGHT = 0.75  # "Most likely" is to be right at least this often.


class Sum(float):
    """A score that knows which weights it adds up, and how many times each."""

    def __new__(cls, value, terms):
        found = super().__new__(cls, value)
        found.terms = terms
        return found

    def __add__(self, other):
        terms = dict(self.terms)
        for name, times in getattr(other, "terms", {}).items():
            terms[name] = terms.get(name, 0.0) + times
        return Sum(float(self) + float(other), terms)

    def __mul__(self, other):
        """The weight of a further reason is a product of two weights. Only the first of them is fitted."""
        return Sum(float(self) * float(other), {name: times * float(other) for name, times in self.terms.items()})

    def __neg__(self):
        return self * -1.0

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    __radd__, __rmul__ = __add__, __mul__


class Guess(NamedTuple):
    """One hypothesis as the origin of a failure."""

    table: str
    score: float
    terms: dict[str, float]
    is_right: bool
    has_table: bool  # Its table is the right one, whatever its cause.
    support: str  # This names the threshold that it must reach to be sure, and is empty if it never can be.


class Example(NamedTuple):
    project: str
    way: str
    weight: float  # The failures of one fault count as one together.
    guesses: list[Guess]


def collect(seeds, projects, cache):
    """Returns an example for each failure, and today's value of each weight that they use."""
    from observe.incidents.traces import questions_of
    from observe.tracing.history import History
    from observe.tracing.scoring import Scorer
    from tests.benchmarks.drills.replay import replayed

    today = {}

    class Recorder(Scorer):
        def _number(self, name, defect="other"):
            value, found = super()._number(name, defect), self._weights[name]
            if name == "further_reason":
                return value
            key = f"{name}[{defect if defect in found else 'other'}]" if isinstance(found, dict) else name
            today[key] = value
            return Sum(value, {key: 1.0})

    # With no thresholds, a candidate is sure whenever its evidence would allow that.
    scorer, examples = Recorder({"high": 0.0, "high_for_edit": 0.0}), []
    for one in replayed(seeds, projects, WAYS, cache):
        history = History()
        failures = [failure for incident in one.incidents for failure in incident.failures.all()]
        questions = list(filter(None, questions_of(failures, history).values()))
        for question in questions:
            guesses = _guesses(question, history, scorer, one.case.fault)
            examples.append(Example(one.case.project, one.way, 1 / len(questions), guesses))
    return examples, today


def _guesses(question, history, scorer, fault):
    from observe.tracing.explain import rests_on_edit
    from observe.tracing.trace import rank_origins
    from observe.tracing.walk import Walk

    def guess(table, origin, score, support):
        terms = {name: times for name, times in getattr(score, "terms", {}).items() if abs(times) > 1e-9}
        has_table = table.lower() in fault.datasets
        return Guess(table, float(score), terms, has_table and origin.cause == fault.cause, has_table, support)

    walk, by_table, guesses = Walk(history, scorer), defaultdict(list), []
    ranked = rank_origins(question, walk)
    for origin in walk.origins(question.starts):
        if origin.reasons or origin.reached.hypothesis.defect not in ("blocked", "broken"):
            by_table[history.dataset(origin.reached.hypothesis.table.dataset_id).name].append(origin)
    listed = {}
    for origin, candidate in ranked:
        table = candidate.dataset.name if candidate.dataset else ""
        support = "" if candidate.confidence != "high" else "high_for_edit" if rests_on_edit(origin) else "high"
        if origin.ready:
            guesses.append(guess(table, origin, origin.score, support))
        else:
            listed[table] = origin.score, support
    for table, origins in by_table.items():
        best = max(origin.score for origin in origins)
        checked, support = listed.get(table, (best, ""))  # Other checks have added to the listed scores.
        close = (one for one in origins if one.score > best - FURTHEST)
        own = [guess(table, one, one.score + (checked - best), support) for one in close]
        guesses += {(one.is_right, *sorted(one.terms.items())): one for one in own}.values()
    return guesses


def shares(example, shifts):
    """Gives the best guess of each table with its share of the odds, best first. `shifts` are added to the weights."""
    best = {}
    for one in example.guesses:
        score = one.score + sum(times * shifts.get(name, 0.0) for name, times in one.terms.items())
        if one.table not in best or score > best[one.table][0]:
            best[one.table] = score, one
    ranked = sorted(best.values(), key=lambda pair: (-round(pair[0], 6), pair[1].table))
    odds = [exp(score - ranked[0][0]) for score, _ in ranked]
    return [(one, chance / sum(odds)) for (_, one), chance in zip(ranked, odds, strict=True)]


def fit(examples):
    """Finds the shifts that make the right tables likeliest, by gradient ascent with a normal prior on each weight."""
    examples = [one for one in examples if any(guess.has_table for guess in one.guesses)]
    shifts, squares = defaultdict(float), defaultdict(float)
    for _ in range(ROUNDS):
        slopes = defaultdict(float, {name: -shift / SPREAD**2 for name, shift in shifts.items()})
        for example in examples:
            found = shares(example, shifts)
            right = sum(share for one, share in found if one.has_table)
            for one, share in found:
                # The ways of hearing of one fault are not independent, so they too count as one together.
                pull = example.weight / len(WAYS) * (share / right * one.has_table - share)
                for name, times in one.terms.items():
                    slopes[name] += pull * times
        for name, slope in slopes.items():
            squares[name] += slope**2
            shifts[name] += STEP * slope / (squares[name] ** 0.5 + 0.1)
    return dict(shifts)


def thresholds(examples, shifts):
    """Finds the lowest levels at which no sure answer names a wrong table, and "most likely" is mostly right."""
    tops = [(*found[0], one.weight) for one in examples if (found := shares(one, shifts))]
    levels = {}
    for name in ("high", "high_for_edit"):
        wrong = max((share for one, share, _ in tops if one.support == name and not one.has_table), default=0.0)
        levels[name] = next((level for level in LEVELS if level > wrong and level >= 0.9), 1.0)
    for level in LEVELS:
        unsure = [(one, weight) for one, share, weight in tops if level <= share < levels.get(one.support, 1.1)]
        if _mean([(one.is_right, weight) for one, weight in unsure]) >= MEDIUM_IS_RIGHT:
            return levels | {"medium": level}
    return levels | {"medium": 1.0}


def figures(examples, shifts, levels):
    """Judges each failure's own trace, before failures agree with each other."""
    right, given, by_level, wrong_at_high = defaultdict(list), [], defaultdict(list), 0
    for example in examples:
        if not (found := shares(example, shifts)):
            continue
        best, share = found[0]
        level = "high" if share >= levels.get(best.support, 1.1) else "medium" if share >= levels["medium"] else "low"
        right[example.way].append((best.is_right, example.weight))
        given.append((sum(share for one, share in found if one.is_right), example.weight))
        by_level[level].append((best.is_right, example.weight))
        wrong_at_high += level == "high" and not best.has_table
    cells = [f"{_mean(right[way]):.0%}" if right[way] else "-" for way in WAYS]
    cells += [f"{_mean(given):.0%}", str(wrong_at_high)]
    cells += [f"{_mean(by_level[name]):.0%} of {len(by_level[name])}" for name in ("high", "medium", "low")]
    return "".join(f"{cell:>14}" for cell in cells)


def _mean(pairs):
    return sum(value * weight for value, weight in pairs) / (sum(weight for _, weight in pairs) or 1)


def main():
    set_up()
    from observe.tracing.weights import WEIGHTS
    from tests.benchmarks.drills.__main__ import some_of
    from tests.benchmarks.drills.cases import PROJECTS

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", nargs=2, type=int, default=[0, 60], metavar=("A", "B"), help="from A up to B - 1")
    parser.add_argument("--projects", type=some_of(PROJECTS), default=list(PROJECTS))
    parser.add_argument("--cache", type=Path, help="a folder that keeps the cases for the next run")
    options = parser.parse_args()
    examples, today = collect(range(*options.seeds), options.projects, options.cache)
    levels = {name: WEIGHTS[name] for name in ("high", "high_for_edit", "medium")}

    names = (*WAYS, "right share", "wrong at high", "high", "medium", "low")
    print(f"{'':<34}", *(f"{name:>13}" for name in names))
    everything, apart = fit(examples), {}
    for project, count in Counter(one.project for one in examples).items():
        own, others = ([one for one in examples if (one.project == project) == is_own] for is_own in (True, False))
        apart[project] = shifts = fit(others)
        print(f"{project}, {count} failures")
        print(f"  {'with the present weights':<32}{figures(own, {}, levels)}")
        print(f"  {'fitted to the other projects':<32}{figures(own, shifts, thresholds(others, shifts))}")
        print(f"  {'fitted to all':<32}{figures(own, everything, thresholds(examples, everything))}")
    print(f"\nThresholds are {levels}. Fitted to all, they are {thresholds(examples, everything)}.")
    print(f"\n{'weight':<34}  present   fitted", *(f"  without {project}" for project in apart))
    for name, shift in sorted(everything.items(), key=lambda item: -abs(item[1])):
        if mean(abs(one.get(name, 0.0)) for one in (everything, *apart.values())) >= LEAST_SHIFT:
            cells = (f"{today[name] + one.get(name, 0.0):>{len(project) + 10}.1f}" for project, one in apart.items())
            print(f"{name:<34}{today[name]:>9.1f}{today[name] + shift:>9.1f}", *cells)


if __name__ == "__main__":
    main()
