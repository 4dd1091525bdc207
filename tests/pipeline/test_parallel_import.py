"""A large import into PostgreSQL, which several processes share."""

import json
import os
import signal
from datetime import UTC, datetime, timedelta
from pathlib import Path

from observe.pipeline.importing import BATCH
from observe.pipeline.parallel import MOST_PROCESSES, WORTHWHILE
from tests.pipeline.test_bursts import hub_day
from tests.support.events import at, event, parent
from tests.support.services import wait_for

CORES = min(len(os.sched_getaffinity(0)), MOST_PROCESSES)
MANY = BATCH * CORES + 500


def unrelated(count):
    for number in range(count):
        name, pipeline = f"other_{number % WORTHWHILE}", parent("others", f"others-{number // 50}")
        yield event(name, at(number // 50), outputs=[name], run=f"other-{number}", parent=pipeline)


def test_an_import_on_several_cores_gives_what_one_process_does(install, postgres, tmp_path):
    def outcome(**env):
        app = install(**env)
        done = app.run("import", path, check=False)
        app.serve()
        assert app.get("status")["pending"] == 0
        incidents = sorted((one["title"], one["checks"]) for one in app.get("incidents")["items"])
        return done.returncode, done.stdout, done.stderr, incidents, sorted(app.run("export").stdout.splitlines())

    path, good = tmp_path / "events.jsonl", hub_day(0, True)
    events = [*hub_day(1, False), *unrelated(MANY), {"job": "no time"}, *good, *good[:7]]
    path.write_text("\n".join(map(json.dumps, events)))
    status, said, complaints, incidents, exported = together = outcome(DATABASE_URL=postgres.database())
    assert together == outcome()
    assert (status, len(incidents), len(exported)) == (1, 1, len(events) - 8)
    assert said == f"Imported {len(events) - 8:,} events, and skipped 7 that were already stored.\n"
    assert f"events.jsonl, line {len(good) + MANY + 1}: eventTime is missing" in complaints


def test_events_that_are_dated_in_the_future_keep_their_order(install, postgres, tmp_path):
    app, path, ahead = install(DATABASE_URL=postgres.database()), tmp_path / "events.jsonl", datetime.now(UTC)
    events = [event("job", ahead + timedelta(days=1, seconds=number), run=f"run-{number}") for number in range(MANY)]
    path.write_text("\n".join(map(json.dumps, events)))
    app.run("import", path)
    stored = sorted(map(json.loads, app.run("export").stdout.splitlines()), key=lambda one: one["eventTime"])
    assert [one["sentEventTime"] for one in stored] == [one["eventTime"] for one in events]


def test_a_killed_import_leaves_no_process_behind(install, postgres, tmp_path):
    def others_in_its_group():
        states = (path for path in Path("/proc").glob("[0-9]*/stat") if int(path.parent.name) != leader)
        fields = (state_of(path) for path in states)
        return [one for one in fields if one and one[0] != "Z" and int(one[2]) == leader]

    def state_of(path):
        try:
            return path.read_text().rpartition(")")[2].split()
        except OSError:
            return []

    app, path = install(DATABASE_URL=postgres.database()), tmp_path / "events"
    os.mkfifo(path)
    leader = app.start("import", path).popen.pid
    with path.open("w") as pipe:  # The import cannot end while this is open.
        pipe.writelines(json.dumps(one) + "\n" for one in unrelated(2 * MANY + 1000))
        pipe.flush()
        wait_for(lambda: CORES == 1 or others_in_its_group(), "the import to start its processes")
        os.kill(leader, signal.SIGKILL)
    wait_for(lambda: not others_in_its_group(), "its processes to end")
    assert app.run("import", "/dev/null").stdout == "Imported 0 events.\n"
