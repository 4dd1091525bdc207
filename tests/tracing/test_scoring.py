"""Only the scorer knows the numbers, and a new kind of evidence is one module and one line."""

import sys
from importlib import import_module
from typing import get_args

import pytest

from observe.incidents.models import Failure
from observe.incidents.traces import question_of
from observe.quality.models import Check
from observe.tracing import evidence, steps
from observe.tracing.evidence import followed
from observe.tracing.history import History
from observe.tracing.scoring import SCORER, Scorer
from observe.tracing.trace import answer, trace_check
from observe.tracing.walk import Walk
from observe.tracing.weights import WEIGHTS
from tests.support.chain import MIDDLE, MIDDLE_SQL, SOURCE, build_mart, build_middle, days, load
from tests.support.events import send
from tests.support.warehouse import FAULTS, Warehouse

pytestmark = pytest.mark.django_db

NEW_MODULE = '''
"""A run that succeeded, and still reported an error."""

from lineage.store.bulk import select
from observe.tracing.evidence import STRONG, Detector, Evidence, Kind
from observe.tracing.rows import RunRow

COMPLAINED = Kind("complaints.complained", "bad_data", STRONG, "run", act="A troubled run of")
batches = []


def _errors(run_ids, history):
    batches.append(len(run_ids))
    return {run.id: run.error for run in select(RunRow, "id", run_ids)}


def load_errors(level, history):
    history.load(_errors, (write.run_id for state in level.values() for write in state.suspects))


def complaints(sought, state, history):
    for write in state.suspects:
        if error := history.get(_errors, write.run_id):
            yield Evidence(COMPLAINED, sought, f"The run said: {error}.", write=write)


DETECTOR = Detector([complaints], needs=[load_errors])
'''


def best(scorer=SCORER):
    return trace_check(Check.objects.get(), scorer=scorer).candidates[0]


def test_a_new_kind_of_evidence_is_one_module_and_one_line(tmp_path, monkeypatch):
    send(*days(True), *days(True, True, True, first=1)[::4], *days(False, first=4))
    for day in (1, 2, 3):
        error = {"errorMessage": {"message": "12 values were cut off"}} if day == 2 else {}
        send(build_middle(day, run=f"middle {day}", **error), build_mart(day))
    assert best().dataset.name == SOURCE

    (tmp_path / "complaints.py").write_text(NEW_MODULE)
    monkeypatch.setattr(evidence, "__path__", [*evidence.__path__, str(tmp_path)])
    monkeypatch.setitem(WEIGHTS, "complaints.complained", 4.0)

    found = best(Scorer({}))
    assert found.summary == f"A troubled run of `build_middle` put nulls in `{MIDDLE}.total`."
    assert (found.run_id, found.evidence[0]) == ("middle 2", "The run said: 12 values were cut off.")
    # Each of the three tables has four suspect writes, whose runs are loaded together.
    assert sys.modules.pop("observe.tracing.evidence.complaints").batches == [4, 4, 4]


def test_every_kind_and_step_has_a_weight():
    modules = [import_module(f"observe.tracing.evidence.{name}") for name in SCORER.modules]
    kinds = {kind for module in modules for kind in vars(module).values() if isinstance(kind, evidence.Kind)}
    assert {kind.name for kind in kinds - {followed.FAILING_ROWS, followed.UNANSWERED}} == {
        name for name in WEIGHTS if "." in name
    }
    parts = {name for names in (steps.Slight, steps.Guess, steps.Remote, evidence.Doubt) for name in get_args(names)}
    assert parts <= WEIGHTS.keys()


def test_other_numbers_give_another_answer_from_the_same_history():
    edited = build_middle(2, sql=MIDDLE_SQL.replace("amount * 2", "nullif(amount, 0)"))
    send(*days(True, True), load(2), edited, *days(False, first=2)[2:])
    history = History()
    question = question_of(Failure.objects.get(), history)

    def blamed(**weights):
        found = answer(question, history, Scorer(weights))[0].candidates[0]
        return found.dataset.name, found.confidence

    assert blamed() == (MIDDLE, "medium")
    assert blamed(high_for_edit=0.9) == (MIDDLE, "high")
    assert blamed(source=9.0) == (SOURCE, "medium")
    assert blamed(computed=9.0) == (SOURCE, "medium")


@pytest.mark.slow
def test_no_weight_decides_what_is_examined_or_what_the_evidence_means():
    faults = list(FAULTS)[::4]
    send(*(one for fault in faults for one in Warehouse(fault, seed=1).events))
    history = History()
    starts = [sought for failure in Failure.objects.all() for sought, _ in question_of(failure, history).starts]

    def meanings(scorer):
        walk = Walk(history, scorer)
        walk.explore(starts)
        return {
            sought: (one.next, one.is_bad, one.is_clean(), [(own.kind.says, own.strength) for own in one.evidence])
            for sought, one in walk.examined.items()
        }

    usual = meanings(SCORER)
    assert {says for *_, pieces in usual.values() for says, _ in pieces} > {"bad", "clean", "code_change"}
    for number in (-3.5, 0.0, 3.5):
        assert meanings(Scorer(dict.fromkeys(WEIGHTS, number))) == usual
