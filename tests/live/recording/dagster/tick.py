"""Evaluates the OpenLineage sensor once, as Dagster's daemon would.

tick.py CURSOR_FILE [--assets]
"""

import sys
from pathlib import Path

import dagster as dg
from dagster_openlineage import openlineage_sensor

saved = Path(sys.argv[1])
# With the default limit of 30, the sensor passes over events when more than 30 of one type are waiting.
sensor = openlineage_sensor(include_asset_events="--assets" in sys.argv, record_filter_limit=1000)
with dg.DagsterInstance.get() as instance:
    context = dg.build_sensor_context(instance=instance, cursor=saved.read_text() if saved.exists() else None)
    tick = sensor.evaluate_tick(context)
assert "failed" not in tick.skip_message, tick.skip_message
saved.write_text(tick.cursor)
