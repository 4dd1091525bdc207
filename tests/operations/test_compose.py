"""There is no Docker engine in CI, so these read docker/ and start its commands as local processes."""

import json
import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support.services import wait_for
from tests.support.state import items

DOCKER = Path(__file__).parents[2] / "docker"
SERVICES = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]
DOCKERFILE = (DOCKER / "Dockerfile").read_text()


def test_it_publishes_only_to_loopback_and_ships_no_secret():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    variables = [pair for service in SERVICES.values() for pair in service.get("environment", {}).items()]

    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    assert {value.partition("?")[0] for name, value in variables if re.search("PASSWORD|SECRET", name)} == {
        "${POSTGRES_PASSWORD:"
    }
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE) == ["10001"]


def test_its_commands_work_together(install, postgres, redis_server, smtp, shop_events):
    app = install()
    here = {
        "postgresql://observe@postgres:5432/observe": postgres.database(),
        "redis://redis:6379/0": redis_server.url,
        "smtp://mail:1025": smtp.url,
        "http://localhost:8000": app.url,
    }
    processes = {}
    for name in ("web", "worker", "beat"):
        for variable, value in SERVICES[name]["environment"].items():
            default = re.sub(r"\$\{\w+:[-?](.*)\}", r"\1", value)
            app.env[variable] = here.get(default, default)
        # As in containers, no two share a data folder.
        app.env |= {"OBSERVE_DATA_DIR": str(app.folder / name), "OBSERVE_ALERT_DELAY": "0"}
        app.env["OBSERVE_ALERT_EMAILS"] = "team@example.com"
        program, *words = SERVICES[name]["command"]
        assert program == "observe"
        processes[name] = app.start(*words, *(["--host", "127.0.0.1", "--port", app.port] if name == "web" else []))
    app.wait_until_up(processes["web"])
    app.token = app.run("token", "create", "tests", "--scope", "admin").stdout.strip()
    _, *probe = json.loads(
        re.search(r"^HEALTHCHECK .* CMD (.*)", DOCKERFILE, re.MULTILINE)[1].replace("8000", str(app.port))
    )

    assert subprocess.run([sys.executable, *probe]).returncode == 0
    app.send(*shop_events)
    assert items(app, "incidents", state="open")
    wait_for(lambda: smtp.messages, "an alert")
    wait_for(lambda: json.loads(app.request("/readyz").body)["status"] == "ok", "a beat")

    for process in processes.values():
        process.popen.terminate()
    assert [process.popen.wait(60) for process in processes.values()] == [0, 0, 0]
    assert subprocess.run([sys.executable, *probe], capture_output=True).returncode == 1


def test_a_session_holds_on_a_server_with_another_data_folder(install, postgres):
    database = postgres.database()
    first, second = install(DATABASE_URL=database), install(DATABASE_URL=database)
    link = first.serve().wait_for_output(r"/login/\w+/")
    second.serve()

    cookie = first.create_admin(link)

    assert second.request("/settings/users/", headers={"Cookie": cookie}).status == 200
