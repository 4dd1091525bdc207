import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from lineage.fold import queue
from lineage.ingest import log
from lineage.ingest.acceptance import accept
from observe.pipeline import flow
from tests.support.derived import facts
from tests.support.events import NAMESPACE, dataset, event, recording, send

PARTS = ["airflow-3.3/03_healthy", "airflow-3.3/04_a_null_amounts", "airflow-3.3/32_interrupted"]
PARTS += ["dbt-build/03_healthy", "dbt-build/04_a_source_nulls", "dbt-extras/seed_identifier_and_parent"]


@pytest.mark.django_db(transaction=True)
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
    for name, rows in facts().items():
        assert rows == alone[name], name
    assert "gave way" not in caplog.text  # no deadlock
