import os
import signal
import stat

import pytest

from tests.support.services import wait_for


def is_running(process):
    try:
        os.killpg(process.popen.pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_first_start_needs_no_set_up_and_ctrl_c_stops_everything(install):
    app = install()
    server = app.start("serve", "--port", app.port)

    link = server.wait_for_output(rf"{app.url}/login/\w+/")  # The link works as soon as it is printed.
    assert b"admin account" in app.request(link.removeprefix(app.url)).body
    assert "AIRFLOW__OPENLINEAGE__TRANSPORT" in server.output
    assert app.request("/settings/").getheader("Location") == "/login/?next=/settings/"
    assert b"URLconf" not in app.request("/no-such-page").body
    assert b"Set OBSERVE_BASE_URL" in app.request("/login/", headers={"Host": "elsewhere.example"}).body
    assert stat.S_IMODE((app.folder / "data/secret-key").stat().st_mode) == 0o600

    assert server.interrupt() == 0
    wait_for(lambda: not is_running(server), "every process to end")
    assert "Traceback" not in server.output
    assert {path.name for path in app.folder.iterdir()} == {"data", server.log.name}


@pytest.mark.one_database
def test_a_taken_port_is_refused_and_a_killed_server_frees_it(install):
    app = install()
    server = app.serve()
    key = (app.folder / "data/secret-key").read_text()

    assert "Cannot listen on" in app.run("serve", "--port", app.port, check=False).stderr

    server.popen.send_signal(signal.SIGKILL)  # the parent alone

    def refuses():
        try:
            app.request("/healthz")
        except OSError as error:
            return isinstance(error, ConnectionRefusedError)

    wait_for(refuses, "the web worker to follow its parent")
    app.serve()
    assert (app.folder / "data/secret-key").read_text() == key


def test_processes_that_start_together_migrate_once(install):
    app = install()
    commands = [app.start("token", "create", f"token-{number}", "--scope", "read") for number in range(3)]

    assert [command.popen.wait(120) for command in commands] == [0, 0, 0]
    assert app.run("token", "list").stdout.count("token-") == 3


@pytest.mark.one_database
@pytest.mark.parametrize(
    ("command", "env", "reason"),
    [
        ("worker", {}, "needs REDIS_URL"),
        ("beat", {"REDIS_URL": "redis://127.0.0.1:{port}", "DATABASE_URL": ""}, "same DATABASE_URL"),
        ("serve --workers 2", {}, "needs REDIS_URL"),
        ("serve", {"DATABASE_URL": "mysql://me:hunter2@127.0.0.1:{port}/x"}, "DATABASE_URL must start with postgresql"),
        ("serve", {"DATABASE_URL": "postgresql://me:hunter2@127.0.0.1:{port}/x"}, "Cannot use the database"),
    ],
)
def test_a_set_up_that_cannot_work_is_refused_with_the_reason(install, command, env, reason):
    app = install()
    app.env |= {name: value.format(port=app.port) for name, value in env.items()}  # nothing listens there

    done = app.run(*command.split(), check=False)

    assert done.returncode == 1
    assert reason in done.stderr
    assert "Traceback" not in done.stderr
    assert "hunter2" not in done.stderr
