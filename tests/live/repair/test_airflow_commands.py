"""Real Airflow runs dags.py, and then each command of the repair plans. Its own database says what a command did."""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest
from msgspec.structs import replace

from lineage.events.facts import Address
from lineage.events.producers.airflow_reruns import command_for
from lineage.events.producers.reruns import Instance, Rerun
from lineage.store.models import Job
from observe.incidents.models import Incident
from observe.incidents.repair.commands import Redo, advise
from observe.incidents.repair.plan import repair_plan
from tests.support.events import send
from tests.support.services import free_port

TOOLS = Path(__file__).parents[3] / ".tools"
FIRST = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=3)
DAY = timedelta(days=1)


class Airflow:
    def __init__(self, major, home, database):
        self.home, self.database, port = home, database, free_port()
        (home / "dags").mkdir()
        shutil.copy(Path(__file__).with_name("dags.py"), home / "dags")
        transport = {"type": "file", "log_file_path": str(home / "event")}
        self.env = os.environ | {
            "PATH": f"{TOOLS}/airflow{major}/bin:{os.environ['PATH']}",
            "MAJOR": str(major),
            "FIRST_DAY": FIRST.isoformat(),
            "LATE_ENDS": "yes",
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}",
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API__WORKERS": "1",
            "AIRFLOW__API_AUTH__JWT_SECRET": os.urandom(48).hex(),
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "180",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
            "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__PARALLELISM": "2",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://{database.partition('://')[2]}",
            "AIRFLOW__OPENLINEAGE__EXECUTION_TIMEOUT": "60",
            "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(transport),
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "120",
        }

    def shell(self, command):
        """Runs a command as a person would, who agrees to each question."""
        done = subprocess.run(f"yes | ({command})", shell=True, env=self.env, text=True, capture_output=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(self, stack, *words):
        with (self.home / f"{words[0]}.log").open("w") as log:
            process = subprocess.Popen(
                ["airflow", *words], env=self.env, stdout=log, stderr=log, start_new_session=True
            )
        stack.callback(stop, process)

    def rows(self, query):
        with psycopg.connect(self.database) as database:
            return set(database.execute(query))

    def events(self):
        texts = [path.read_text() for path in self.home.glob("event-*")]
        return [json.loads(text) for text in texts if text.endswith("\n")]

    def wait_for_runs(self, count):
        def ended():
            return sum("airflowState" in one["run"]["facets"] for one in self.events())

        wait_until(lambda: ended() >= count, self.home)

    def cleared_by(self, command):
        """Lists the task instances that a command clears, each as its task, run and map index."""
        query = "SELECT task_id, run_id, map_index FROM task_instance WHERE state IS NULL"
        before = self.rows(query)
        self.shell(command)
        return self.rows(query) - before


def stop(process):
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(20)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition, home):
    deadline = time.monotonic() + 1500
    while not condition():
        assert time.monotonic() < deadline, f"Airflow's logs are in {home}"
        time.sleep(2)


@pytest.mark.django_db
@pytest.mark.parametrize("major", [2, 3])
def test_each_command_clears_exactly_the_planned_task_of_the_planned_runs(major, tmp_path, postgres):
    airflow = Airflow(major, tmp_path, postgres.database())
    airflow.shell("airflow db migrate && airflow dags reserialize")
    with ExitStack() as stack:
        if major == 3:
            airflow.start(stack, "api-server")
            wait_until(lambda: "startup complete" in (tmp_path / "api-server.log").read_text(), tmp_path)
        airflow.start(stack, "scheduler", "--skip-serve-logs")
        airflow.wait_for_runs(5)
        # This run gets the data interval of the last scheduled run, and a logical date of its own.
        date = f"{'--logical-date' if major == 3 else '--exec-date'} {datetime.now(UTC).isoformat()}"
        airflow.shell(f"airflow dags trigger shop --run-id by_hand {date}")
        airflow.wait_for_runs(6)
    send(*airflow.events())
    steps = {step.job.name: step for incident in Incident.objects.all() for step in repair_plan(incident).steps}
    print(*(f"{step.action}\n    {step.command}" for step in steps.values()), sep="\n")

    def cleared(job):
        return airflow.cleared_by(steps[job].command)

    scheduled = sorted(airflow.rows("SELECT run_id FROM dag_run WHERE dag_id = 'shop' AND run_type = 'scheduled'"))
    failed_days = [run for (run,) in scheduled[1:]]
    assert cleared("shop.extract") == {("extract", run, -1) for run in failed_days}
    # The step says to delete the rows of these periods, so it also repeats the run that succeeded for one of them.
    assert cleared("shop.stage.copy") == {("stage.copy", run, -1) for run in (*failed_days, "by_hand")}
    assert cleared("shop.stage_copy") == {("stage_copy", "by_hand", -1)}
    assert cleared("shop.part") == {("part", "by_hand", 1)}
    ((triggered,),) = airflow.rows("SELECT run_id FROM dag_run WHERE dag_id = 'report'")
    if major == 2:
        assert cleared("shop.load") == {("load", "by_hand", -1)}
        assert cleared("report.publish") == {("publish", triggered, -1)}
    else:  # `-t load` would match `reload` too, and a run that an asset triggered has no logical date.
        for job, task, run in (("shop.load", "load", "by_hand"), ("report.publish", "publish", triggered)):
            assert steps[job].command is None
            assert steps[job].action.endswith(f"clear the task `{task}`, without downstream tasks, in the run `{run}`.")

    if major == 2:  # One pattern selects several tasks, and none whose id only contains theirs.
        address = Address(None, "shop", "", scheduled[0][0], FIRST, True, (2, 11))
        tasks = [replace(address, task=task) for task in ("stage.copy", "load")]
        both = command_for([Rerun(one, wanted=[Instance(one, None, True)]) for one in tasks])
        assert airflow.cleared_by(both) == {(one.task, one.dag_run, -1) for one in tasks}

    airflow.env["LATE_ENDS"] = ""
    (advice,) = advise([Redo(Job.objects.get(name="late.fill"), datetime.now(UTC), overdue=True)])
    print(advice.command)
    airflow.shell(f"airflow dags reserialize && {advice.command}")
    runs = airflow.rows("SELECT run_type, data_interval_start FROM dag_run WHERE dag_id = 'late'")
    assert runs == {("scheduled", FIRST), ("backfill", FIRST + DAY), ("backfill", FIRST + 2 * DAY)}
