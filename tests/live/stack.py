"""The processes of the live proof: Lineage Observe, and Airflow with its scheduler."""

import contextlib
import csv
import json
import os
import signal
import subprocess
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import requests
from servers import PASSWORD, free_port

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
WORK = TOOLS / "live"


def wait_for(what, condition, seconds):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Waited {seconds} s for {what}; the logs are in {WORK}"
        time.sleep(1)
    return value


def answers(url):
    with contextlib.suppress(requests.ConnectionError):
        return requests.get(url, timeout=30).ok


def deliver_orders(*, with_nulls):
    now = datetime.now(UTC)
    rows = [[n, "" if with_nulls and n < 6 else 10 + n, (now - timedelta(days=n % 3)).date(), now] for n in range(60)]
    with (WORK / "pipeline/orders.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


class Program(contextlib.ExitStack):
    def __init__(self, path, settings):
        super().__init__()
        self.path = path
        self.environment = {**os.environ, **settings, "PATH": f"{path.parent}:{os.environ['PATH']}"}

    def run(self, *arguments):
        done = subprocess.run([self.path, *arguments], env=self.environment, cwd=WORK, text=True, capture_output=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def start(self, *arguments):
        with (WORK / f"{self.path.name}-{arguments[0]}.log").open("w") as log:
            process = subprocess.Popen(
                [self.path, *arguments], env=self.environment, cwd=WORK, stdout=log, stderr=log, start_new_session=True
            )
        self.callback(self._stop, process)

    @staticmethod
    def _stop(process):
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(20)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


class Observe(Program):
    def __init__(self, postgres, smtp_port):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        postgres.sql("CREATE DATABASE observe")
        settings = {
            "OBSERVE_DATA_DIR": str(WORK / "observe"),
            "DATABASE_URL": f"postgres://shop@127.0.0.1:{postgres.port}/observe",
            "EMAIL_URL": f"smtp://127.0.0.1:{smtp_port}",
            "OBSERVE_ALERT_EMAILS": "on-call@example.com",
        }
        super().__init__(ROOT / ".venv/bin/observe", settings)

    def serve(self):
        self.start("serve", "--port", str(self.port))
        wait_for("Lineage Observe", lambda: answers(f"{self.url}/healthz"), 120)
        self.tokens = {scope: self.run("token", "create", scope, "--scope", scope) for scope in ("ingest", "read")}
        self.callback(lambda: (WORK / "events.jsonl").write_text(self.run("export") + "\n"))

    def get(self, path, **query):
        headers = {"Authorization": f"Bearer {self.tokens['read']}"}
        response = requests.get(f"{self.url}/api/v1/{path}", params=query, headers=headers, timeout=60)
        assert response.ok, response.text
        return response.json()

    def gate(self, *arguments):
        environment = {**os.environ, "OBSERVE_URL": self.url, "OBSERVE_TOKEN": self.tokens["read"]}
        command = [TOOLS / "dbt/bin/observe-client", "gate", *arguments]
        return subprocess.run(command, env=environment, text=True, capture_output=True)


class Airflow(Program):
    def __init__(self, tool, postgres, transport, settings):
        self.postgres = postgres
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        postgres.sql("CREATE DATABASE airflow")
        common = {
            "AIRFLOW_HOME": str(WORK / "airflow"),
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API__WORKERS": "1",
            "AIRFLOW__API_AUTH__JWT_SECRET": os.urandom(48).hex(),
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "180",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__CORE__DAGS_FOLDER": str(WORK / "pipeline/dags"),
            "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
            "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__PARALLELISM": "2",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://shop@127.0.0.1:{postgres.port}/airflow",
            "AIRFLOW__OPENLINEAGE__EXECUTION_TIMEOUT": "60",
            "AIRFLOW__OPENLINEAGE__NAMESPACE": "shop",
            "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(transport),
            "AIRFLOW_CONN_SHOP": postgres.airflow_connection(),
        }
        super().__init__(TOOLS / tool / "bin/airflow", {**common, **settings})

    def serve(self):
        self.run("db", "migrate")
        self.run("dags", "reserialize")
        self.start("api-server")
        wait_for("Airflow's API server", lambda: answers(f"{self.url}/api/v2/monitor/health"), 180)
        self.start("scheduler", "--skip-serve-logs")

    def trigger(self, dag, run_id):
        """Has the scheduler run the DAG, and gives each task's state."""
        self.run("dags", "trigger", dag, "--run-id", run_id, "--logical-date", datetime.now(UTC).isoformat())
        ended = f"SELECT 1 FROM dag_run WHERE run_id = '{run_id}' AND state IN ('success', 'failed')"
        wait_for(f"the run {run_id}", lambda: self.postgres.sql(ended, "airflow"), 900)
        rows = self.postgres.sql(f"SELECT task_id, state FROM task_instance WHERE run_id = '{run_id}'", "airflow")
        return dict(row.split("|") for row in rows.splitlines())


class ShopAirflow(Airflow):
    """Runs pipeline/dags/shop.py, and reports to Lineage Observe."""

    def __init__(self, postgres, observe):
        key = observe.tokens["ingest"]
        transport = {"type": "http", "url": observe.url, "auth": {"type": "api_key", "apiKey": key}}
        gate = {"conn_type": "http", "host": observe.url, "password": observe.tokens["read"]}
        settings = {
            "AIRFLOW__OPENLINEAGE__EXTRACTORS": "lineage_observe_client.airflow.extractor.GreatExpectationsExtractor",
            "AIRFLOW_CONN_LINEAGE_OBSERVE": json.dumps(gate),
            "OPENLINEAGE_API_KEY": key,
            "OPENLINEAGE_NAMESPACE": "shop",
            "OPENLINEAGE_URL": observe.url,
            "SHOP_PASSWORD": PASSWORD,
            "SHOP_PORT": str(postgres.port),
            "SHOP_TOOLS": str(TOOLS),
            "SHOP_URL": postgres.url,
        }
        super().__init__("airflow3", postgres, transport, settings)

    def serve(self):
        # The dataframe operator reads its file whenever the DAG is parsed.
        deliver_orders(with_nulls=False)
        super().serve()

    def load(self, run_id, *, with_nulls):
        """Delivers 60 orders, runs the DAG, and gives each task's state."""
        deliver_orders(with_nulls=with_nulls)
        return self.trigger("shop", run_id)
