"""Many failures at once, and large events."""

import pytest
from django.db import connection

from lineage.fold import queue
from lineage.ingest import log
from lineage.ingest.acceptance import accept
from lineage.sql import analysis
from lineage.store.models import Event
from observe.incidents import review
from observe.incidents.models import Failure, Incident
from observe.incidents.traces import check_trace
from observe.monitors.models import Monitor
from observe.pipeline import flow
from observe.quality.models import Check
from observe.tracing.trace import trace_check
from observe.tracing.walk import Walk
from tests.support.events import assertion, at, checked, event, job_type, parent, send

pytestmark = pytest.mark.django_db
TABLES = 60


def hub_day(day, passed):
    chain = [f"step_{number}" for number in range(4)]
    events = [event(f"load_{n}", at(n, day), inputs=chain[:n][-1:], outputs=[name]) for n, name in enumerate(chain)]
    for n in range(TABLES):
        events.append(event(f"build_{n}", at(10, day), inputs=chain[-1:], outputs=[f"table_{n}"]))
        result = checked(f"table_{n}", assertion("not_null", "id", passed))
        events.append(event(f"check_{n}", at(20, day), inputs=[result]))
    return events


def test_a_later_failure_has_its_incident_before_a_burst_is_worked_off(monkeypatch):
    send(*hub_day(0, True))
    for module, name, value in ((flow, "REFRESH_BATCH", 30), (flow, "NEWEST", 4), (review, "BATCH", 10)):
        monkeypatch.setattr(module, name, value)
    log.append(list(map(accept, hub_day(1, False))))
    log.append([accept(event("apart", at(30, 1), inputs=[checked("apart", assertion("unique", "id", False))]))])
    flow.process()
    assert Incident.objects.filter(dataset__name="apart", impact_stale=False).exists()
    assert Failure.objects.filter(due=False).count() < 5
    flow.drain()
    assert sorted(incident.failures.count() for incident in Incident.objects.all()) == [1, TABLES]


def test_failures_behind_one_table_share_their_work_and_get_the_answers_that_each_would_alone(monkeypatch):
    examined, real = [], Walk._examine
    monkeypatch.setattr(Walk, "_examine", lambda walk, sought: examined.append(sought) or real(walk, sought))
    send(*hub_day(0, True), *hub_day(1, False))
    assert len(examined) < 5 * TABLES
    for check in Check.objects.order_by("id")[::10]:
        assert trace_check(check).candidates == Failure.objects.get(subject=check.id).trace.candidates
    examined.clear()
    assert check_trace(check).candidates and not examined


def test_a_batch_of_large_events_is_cut_by_the_size_of_their_text():
    log.append([accept(event("job", number, plan={"text": "x" * 2_500_000})) for number in range(5)])
    queue.fold_next(flow.fold)
    assert Event.objects.filter(state=Event.State.FOLDED).count() == 2


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("tool", ["airflow", "dbt"])
def test_sql_is_never_parsed_while_posts_wait(monkeypatch, tool):
    inside, real = [], analysis.within_budget
    monkeypatch.setattr(
        analysis, "within_budget", lambda *sent: inside.append(connection.in_atomic_block) or real(*sent)
    )
    sql, facets = f"select id as by_{tool} from d.s.a", job_type(tool, "MODEL")
    send(event("d.s.shop.b", inputs=["d.s.a"], outputs=["d.s.b"], sql=sql, job_facets=facets))
    # A transaction on PostgreSQL holds no post up.
    assert inside == [tool == "dbt" and connection.vendor == "postgresql"]


def test_a_job_whose_first_task_comes_late_loses_its_duration_monitor(monkeypatch):
    monkeypatch.setattr(flow, "REFRESH_BATCH", 1)
    send(event("dag", 0, "START", run="first"), event("dag", 5, run="first"))
    assert Monitor.objects.count() == 1
    send(event("task", 20, parent=parent("dag", "second")))
    assert Monitor.objects.count() == 0
