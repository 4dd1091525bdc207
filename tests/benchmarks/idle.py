"""Counts the statements that idle servers send to PostgreSQL, from its log: python -m tests.benchmarks.idle"""

import argparse
import json
import re
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

from tests.support.processes import Installation
from tests.support.services import Mailbox, Postgres, Redis, wait_for

NAMESPACE = "postgres://db:5432"
TABLES = [f"table_{number}" for number in range(10)]
SETTLING_SECONDS = 60  # This leaves time for the first measurements, and for the work that follows from them.


def fill(app, mailbox):
    """Adds tables with two weeks of writes, SLAs, an open incident, and a connection with a check on each table."""
    with closing(sqlite3.connect(app.folder / "shop.db")) as shop, shop:
        for name in TABLES:
            shop.execute(f"CREATE TABLE {name} AS SELECT 1 AS id, NULL AS amount")
    tables, now = [{"namespace": NAMESPACE, "name": name} for name in TABLES], datetime.now(UTC)
    writes = [
        {
            "eventType": "COMPLETE",
            "eventTime": (now - timedelta(days=ago, hours=1)).isoformat(),
            "run": {"runId": f"00000000-0000-0000-0000-{ago:06}{number:06}"},
            "job": {"namespace": "idle", "name": f"load_{table['name']}"},
            "outputs": [table | {"outputFacets": {"outputStatistics": {"rowCount": 1}}}],
        }
        for ago in reversed(range(14))
        for number, table in enumerate(tables)
    ]
    app.send(*writes)
    checks = [{"name": "has-id", "dataset": table, "column": "id", "not_null": True} for table in tables]
    terms = {
        "connections": [{"name": "shop", "namespace": NAMESPACE, "url_from": "SHOP_URL"}],
        "checks": [*checks, {"name": "has-amount", "dataset": tables[0], "column": "amount", "not_null": True}],
        "slas": [
            {"name": "fresh", "dataset": tables[1], "freshness": "26h"},
            {"name": "daily", "dataset": tables[2], "deadline": f"{now + timedelta(hours=23, minutes=30):%H:%M}"},
        ],
    }
    (app.folder / "shop.yml").write_text(json.dumps(terms))
    heard = len(mailbox.messages)
    app.run("apply", "shop.yml")
    wait_for(lambda: len(mailbox.messages) > heard, "the incident's alert")


def start(stack, postgres, mailbox, with_redis, filled):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    env = {"DATABASE_URL": postgres.database(), "SHOP_URL": f"sqlite:///{folder / 'shop.db'}"}
    env |= {"EMAIL_URL": mailbox.url, "OBSERVE_ALERT_EMAILS": "on-call@example.org", "OBSERVE_ALERT_DELAY": "0"}
    env |= {"REDIS_URL": stack.enter_context(Redis()).url} if with_redis else {}
    app = stack.enter_context(Installation(folder, **env))
    app.serve()
    for command in ("worker", "beat") if with_redis else ():
        app.start(command).wait_for_output("is running")
    if filled:
        fill(app, mailbox)
    return app


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=2)
    parser.add_argument("--show", action="store_true", help="list the most frequent statements")
    options = parser.parse_args()
    with Postgres() as postgres, Mailbox() as mailbox, ExitStack() as stack:
        apps = {case: start(stack, postgres, mailbox, *case) for case in product((False, True), repeat=2)}
        time.sleep(SETTLING_SECONDS)
        for setting in ("log_statement = 'all'", "log_connections = on", "log_line_prefix = '%d '"):
            postgres.execute(f"ALTER SYSTEM SET {setting}")
        postgres.execute("SELECT pg_reload_conf()")
        time.sleep(2)
        with Path(postgres.folder, "log").open() as file:
            file.read()
            time.sleep(60 * options.minutes)
            log = file.read()
        for (with_redis, filled), app in apps.items():
            database = app.env["DATABASE_URL"].rpartition("/")[2]
            statements = re.findall(rf"^{database} LOG:  (?:statement|execute \S+): (.{{0,70}})", log, re.MULTILINE)
            connections = log.count(f"{database} LOG:  connection authorized")
            print(
                f"{'serve, worker and beat' if with_redis else 'serve'}, {'filled' if filled else 'empty'}: "
                f"{len(statements) / options.minutes:.0f} statements and "
                f"{connections / options.minutes:.0f} new connections a minute"
            )
            for text, times in Counter(statements).most_common(12 if options.show else 0):
                print(f"{times / options.minutes:>8.1f}  {text}")
            while app.processes:
                app.processes.pop().kill()  # Otherwise its log would be printed.


if __name__ == "__main__":
    main()
