"""The recorded runs of one small dbt project in several targets, each of which can be played at any time."""

import json
import re
import uuid
from datetime import datetime

from lineage.store.models import Dataset
from observe.catalog.gate import answer_gate
from observe.quality.models import Check
from observe.quality.report import CheckFilter
from tests.support.events import at, recording

MODES = {"default": "dbt-targets", "structured": "dbt-targets-structured", "1.33": "dbt-targets-1.33"}
RUN_ID = re.compile(r'(?<="runId": ")[^"]+')


def invocation(mode, name, day=0, hour=0, jobs="dbt", rename=()):
    """Gives the events of a recorded run with new run ids. `mode` may be a folder, and `rename` replaces texts."""
    text, salt = json.dumps(recording(f"{MODES.get(mode, mode)}/{name}")), uuid.uuid4()
    text = RUN_ID.sub(lambda found: str(uuid.uuid5(salt, found[0])), text)
    for old, new in {'"namespace": "dbt"': f'"namespace": "{jobs}"', **dict(rename)}.items():
        text = text.replace(old, new)
    events = json.loads(text)
    times = [datetime.fromisoformat(one["eventTime"]) for one in events]
    for one, time in zip(events, times, strict=True):
        one["eventTime"] = (at(hour * 60, day) + (time - min(times))).isoformat()
    return events


def in_another_database(events):
    """Moves the developer's schema to `scratch.analytics`."""
    text = json.dumps(events).replace('"database": "wh", ', '"database": "scratch", ')
    text = text.replace("wh.dbt_one", "scratch.analytics").replace('wh\\".\\"dbt_one', 'scratch\\".\\"analytics')
    return json.loads(text.replace("dbt_one", "analytics"))


def troubled():
    """Lists the tables whose gate is not open, because of their own checks or of an incident upstream."""
    gates = {table.name: answer_gate(table, CheckFilter()) for table in Dataset.objects.all()}
    return {name for name, gate in gates.items() if gate.suspect or gate.status not in ("valid", "unchecked")}


def checks(status):
    return set(Check.objects.filter(status=status).values_list("name", flat=True))
