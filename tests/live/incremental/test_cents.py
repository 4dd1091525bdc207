"""Real dbt builds an incremental project on PostgreSQL for ten days, and on the last its payments come in dollars.

No job reports the source, and no dbt test fails. Each day's events are moved to that day of a simulated clock.
"""

import json
import os
import shutil
import subprocess
from datetime import datetime
from pathlib import Path

import psycopg

from observe.incidents.models import Incident
from observe.quality.models import Check
from tests.support.events import at
from tests.support.world import world  # noqa: F401

TOOLS = Path(__file__).parents[3] / ".tools/dbt/bin"
DAYS = 10
SOURCES = """
    CREATE SCHEMA raw;
    CREATE SCHEMA stripe;
    CREATE TABLE raw.customers AS
        SELECT id, id || '@example.org' AS email, (ARRAY['US', 'DE', 'FR', 'JP'])[id % 4 + 1] AS country, 'free' AS tier
        FROM generate_series(1, 20) AS id;
    CREATE TABLE raw.orders (id int, user_id int, order_date date, status text, quantity int);
    CREATE TABLE stripe.payments (
        id int, order_id int, paid_on date, method text, amount_cents numeric, _synced_at timestamp
    );
"""
ONE_DAY = """
    INSERT INTO raw.orders
        SELECT {day} * 100 + n, n % 20 + 1, '{date}', 'placed', n % 3 + 1 FROM generate_series(1, {count}) AS n;
    INSERT INTO stripe.payments
        SELECT id, id, order_date, 'card', (12 + id * 37 % 180) * {unit}, order_date + 1
        FROM raw.orders WHERE order_date = '{date}';
"""


def build(project, settings, day):
    """Runs `dbt build`, and returns its events as of 02:00 on that day."""
    file = project / f"{day}.jsonl"
    config = project / "openlineage.yml"
    config.write_text(json.dumps({"transport": {"type": "file", "log_file_path": str(file), "append": True}}))
    more = {"RUN_DATE": str(at(day=day - 1).date()), "PATH": f"{TOOLS}:{os.environ['PATH']}"}
    env = os.environ | settings | more | {"OPENLINEAGE_CONFIG": str(config)}
    done = subprocess.run([TOOLS / "dbt-ol", "build"], cwd=project, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    events = [json.loads(line) for line in file.read_text().splitlines()]
    times = [datetime.fromisoformat(one["eventTime"]) for one in events]
    moved = [(at(120, day) + (time - min(times))).isoformat() for time in times]
    return [one | {"eventTime": time} for one, time in zip(events, moved, strict=True)]


def test_cents_that_turn_into_dollars_are_noticed_and_verified(world, postgres, tmp_path, monkeypatch):  # noqa: F811
    url, project = postgres.database(), shutil.copytree(Path(__file__).with_name("dbt"), tmp_path / "dbt")
    settings = {"SHOP_PORT": str(postgres.port), "SHOP_DATABASE": url.rpartition("/")[2]}
    monkeypatch.setenv("WAREHOUSE_URL", url)
    connection = {"name": "main", "namespace": f"postgres://127.0.0.1:{postgres.port}", "url_from": "WAREHOUSE_URL"}
    world.apply(
        connections=[connection | {"tables": [{"name": "*.fct_payments", "time_column": "paid_on"}]}],
        routes=[{"name": "finance", "emails": "finance@example.org", "tags": "finance", "severity": "warning"}],
    )
    with psycopg.connect(url, autocommit=True) as warehouse:
        warehouse.execute(SOURCES)
        for day in range(DAYS):
            assert not Incident.objects.exists()
            unit = 100 if day < DAYS - 1 else 1
            warehouse.execute(ONE_DAY.format(day=day, date=at(day=day - 1).date(), count=40 + day % 4, unit=unit))
            events = build(project, settings, day)
            world.jump(at(125, day))
            world.send(*events)
            world.wait(360)

    assert set(Check.objects.values_list("status", flat=True)) == {"passed"}
    origin = Incident.objects.get().origin
    assert (origin.dataset.name.partition(".")[2], origin.column) == ("stripe.payments", "amount_cents")
    assert (origin.verified, origin.confidence) == (True, "high")
    (mail,) = world.mail("finance@example.org")
    assert "Verified: the mean of" in mail.get_body(["plain"]).get_content()
    print(mail.get_body(["plain"]).get_content())
