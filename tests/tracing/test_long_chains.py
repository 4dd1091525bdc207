"""A trace along a long chain of tables."""

import gc
import weakref

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from observe.quality.models import Check
from observe.tracing import trace, walk
from observe.tracing.ahead import SPARE
from observe.tracing.history import History
from observe.tracing.trace import trace_check
from tests.benchmarks.company import deep_events
from tests.support.events import assertion, checked, dataset, event, send


@pytest.mark.django_db
def test_loading_ahead_saves_most_statements_and_changes_no_answer(monkeypatch):
    send(*deep_events(tables=30, days=3, branches=1))
    check = Check.objects.get(status="failed")
    with CaptureQueriesContext(connection) as ahead:
        answer = trace_check(check)
    monkeypatch.setattr(walk, "NARROW", 0)
    with CaptureQueriesContext(connection) as plain:
        assert trace_check(check) == answer
    assert len(ahead) < len(plain) / 4


@pytest.mark.django_db
def test_a_trace_frees_its_history_without_a_search_for_cycles(monkeypatch):
    send(*deep_events(tables=13, days=3))
    histories = [History()]
    kept = weakref.ref(histories[0])
    monkeypatch.setattr(trace, "History", histories.pop)
    gc.disable()
    try:
        assert len(trace_check(Check.objects.get(status="failed")).candidates) > 1
        assert kept() is None
    finally:
        gc.enable()


def chain_day(day, broken=False):
    """Twelve tables copy one another. On a broken day the first loads few rows, and the check on the last fails."""
    rows = 10 if broken else 1000
    for table in range(12):
        sources, target = [f"db.chain.t{table - 1}"][:table], f"db.chain.t{table}"
        sql = f"CREATE OR REPLACE TABLE {target} AS SELECT id FROM {sources[0]}" if sources else None
        yield event(f"build_{table}", 1440 * day + table, "COMPLETE", sources, [dataset(target, rows=rows)], sql=sql)
    result = assertion("row_count", None, not broken, expected=">=500", actual=str(rows))
    yield event("check", 1440 * day + 20, inputs=[checked(target, result)])


@pytest.mark.django_db
@pytest.mark.parametrize("later_days", [0, 1, SPARE, SPARE + 1, 25])
def test_an_old_failure_has_the_same_answer_however_many_writes_followed_it(monkeypatch, later_days):
    send(*(one for day in range(25 + later_days) for one in chain_day(day, broken=day == 24)))
    check = Check.objects.get(name="row_count")
    answer = trace_check(check)
    assert answer.candidates[0].dataset.name == "db.chain.t0"
    monkeypatch.setattr(walk, "NARROW", 0)
    assert trace_check(check) == answer
