import random
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Event

import pytest
from django.db import connection, transaction

from lineage.core.names import DatasetName
from lineage.fold import queue, rows
from lineage.fold.aliases import confirm
from lineage.ingest import log
from lineage.ingest.acceptance import accept
from lineage.store.counts import work_mark
from lineage.store.models import Dataset, Output, RefreshRequest
from lineage.store.shares import EVERYTHING
from observe.incidents import review
from observe.incidents.models import Failure
from observe.pipeline import flow
from tests.support.derived import facts
from tests.support.events import NAMESPACE, at, dataset, event, recording, send
from tests.support.world import check, write

PARTS = ["airflow-3.3/03_healthy", "airflow-3.3/04_a_null_amounts", "airflow-3.3/32_interrupted"]
PARTS += ["dbt-build/03_healthy", "dbt-build/04_a_source_nulls", "dbt-extras/seed_identifier_and_parent"]


@pytest.mark.django_db(transaction=True)
@pytest.mark.slow
def test_workers_side_by_side_reach_the_state_of_one(monkeypatch, caplog):
    events = [one for part in PARTS for one in recording(part)]
    for number in range(10):
        link = {"identifiers": [{"namespace": NAMESPACE, "name": f"table {number + 1}"}]}
        events.append(event("linker", number, outputs=[dataset(f"table {number}", symlinks=link)]))
    with transaction.atomic():
        send(*events)
        alone = facts()
        transaction.set_rollback(True)

    def work(_):
        try:
            flow.drain()
        finally:
            connection.close()

    monkeypatch.setattr(queue, "BATCH", 7)
    monkeypatch.setattr(flow, "REFRESH_BATCH", 5)
    log.append([accept(one) for one in random.Random(1).sample(events, len(events))])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    for name, found in facts().items():
        assert found == alone[name], name
    assert "gave way" not in caplog.text  # no deadlock


def test_a_first_trace_is_made_again_if_another_worker_brings_its_evidence_meanwhile(db, monkeypatch):
    def traces_meanwhile(failures, real=review._traces):
        monkeypatch.undo()
        found = real(failures)
        log.append([accept(one) for day in (0, 1) for one in upstream(day)])
        queue.fold_next(flow.fold)
        flow.refresh(list(RefreshRequest.objects.all()))
        return found

    def upstream(day):
        return [write("raw", at(1, day)), check("raw", at(2, day), not day)]

    monkeypatch.setattr(review, "_traces", traces_meanwhile)
    send(*(write("mart", at(3, day), ["raw"]) for day in (0, 1)), *(check("mart", at(4, d), not d) for d in (0, 1)))

    origin = Failure.objects.get(dataset__name="mart").origin
    assert (origin.dataset.name, origin.confidence) == ("raw", "high")


@pytest.mark.django_db(transaction=True)
def test_a_first_trace_is_made_again_if_it_is_stored_before_a_refresh_has_committed(monkeypatch):
    refreshed, may_commit, seen, refreshing = Event(), Event(), [], []

    def refresh():
        try:
            with transaction.atomic():
                flow.refresh(list(RefreshRequest.objects.all()))
                refreshed.set()
                may_commit.wait(1)  # On SQLite the trace cannot be stored before this has committed.
        finally:
            connection.close()

    def mark_with_a_refresh_under_way():
        monkeypatch.setattr(review, "work_mark", work_mark)
        log.append([accept(write("raw", at(1, 1)))])
        queue.fold_next(flow.fold)
        refreshing.append(pool.submit(refresh))
        assert refreshed.wait(30)
        return work_mark()

    def traces(failures, real=review._traces):
        seen.append(refreshing[0].done())
        return real(failures)

    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(review, "work_mark", mark_with_a_refresh_under_way)
        monkeypatch.setattr(review, "_traces", traces)
        log.append([accept(write("mart", at(3, 1), ["raw"])), accept(check("mart", at(4, 1), False))])
        queue.fold_next(flow.fold)
        flow.refresh(list(RefreshRequest.objects.all()))
        review.review(False, EVERYTHING)
        may_commit.set()
        refreshing[0].result()
    flow.drain()

    assert seen == [False, True]


@pytest.mark.django_db(transaction=True)
def test_a_merge_during_a_fold_leaves_no_row_under_the_old_dataset(monkeypatch):
    def load(minute):
        return event("load", minute, outputs=[dataset(name, schema={"fields": [{"name": "id"}]}) for name in "ab"])

    send(load(0))

    def merge():
        try:
            confirm(DatasetName(NAMESPACE, "a"), DatasetName(NAMESPACE, "b"), "admin")
        finally:
            connection.close()

    def merge_meanwhile(*args, real=rows.request_refresh):
        """The fold has just looked up the dataset of each name."""
        monkeypatch.undo()
        merging.append(pool.submit(merge))
        wait(merging, timeout=0.5)
        real(*args)

    merging = []
    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(rows, "request_refresh", merge_meanwhile)
        log.append([accept(load(1))])
        queue.fold_next(flow.fold)
        merging[0].result()
    flow.drain()
    assert list(Output.objects.values_list("dataset", flat=True)) == [Dataset.objects.get().id] * 4
