"""A trace along a long chain of tables."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from observe.quality.models import Check
from observe.tracing import walk
from observe.tracing.trace import trace_check
from tests.benchmarks.company import deep_events
from tests.support.events import send


@pytest.mark.django_db
def test_loading_ahead_saves_most_statements_and_changes_no_answer(monkeypatch):
    send(*deep_events(tables=30, days=3, branches=1))
    check = Check.objects.get(status="failed")
    with CaptureQueriesContext(connection) as ahead:
        answer = trace_check(check)
    monkeypatch.setattr(walk, "NARROW", 0)
    with CaptureQueriesContext(connection) as plain:
        assert trace_check(check) == answer
    assert len(ahead) < len(plain) / 2
