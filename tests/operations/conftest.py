from datetime import UTC, datetime, timedelta

import pytest
from openlineage.client.serde import Serde

from observe.demo.calendar import last_start
from observe.demo.events import events_of
from observe.demo.scheduler import history
from observe.demo.warehouse import Warehouse


@pytest.fixture(scope="session")
def shop_events():
    """The demo's last five days, which end with several incidents open."""
    runs = [run for run in history(last_start(), Warehouse()) if run.start > last_start() - timedelta(days=4, hours=1)]
    return [Serde.to_dict(event) for run in runs for event in events_of(run, until=datetime.now(UTC))]
