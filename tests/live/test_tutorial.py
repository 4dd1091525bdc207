"""Follows docs/tutorial.md in a fresh copy of the repository, with a real server and real dbt: `make test-tutorial`.

Each `sh` block is run as it is written, apart from its ports. Each `text` block must appear in the terminal that ran
the block before it, or in the inbox if it begins with "To:". In a `text` block, "…" stands for anything.
"""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.processes import Installation, Process
from tests.support.services import free_port, wait_for

ROOT = Path(__file__).parents[2]
ORIGIN = "shop.raw.products"


class Terminal(Process):
    """A shell that keeps its variables and its folder from one block to the next."""

    def __init__(self, folder, log):
        self.log, self.start = log, 0
        ours = ("OBSERVE_", "OPENLINEAGE", "DJANGO_", "DBT_", "VIRTUAL_ENV")
        env = {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {"DO_NOT_TRACK": "1"}
        with log.open("wb") as file:
            self.popen = subprocess.Popen(
                ["bash"], cwd=folder, env=env, stdin=subprocess.PIPE, stdout=file, stderr=file, process_group=0
            )
        self.type("""trap 'echo "[failed] $BASH_COMMAND"' ERR\n""")

    def type(self, commands):
        self.start = len(self.output)
        self.popen.stdin.write(f"{{\n{commands}}} </dev/null; echo '[done]'\n".encode())
        self.popen.stdin.flush()

    @property
    def latest(self):
        return self.output[self.start :]

    def close(self):
        self.kill()
        self.popen.stdin.close()
        print(f"--- {self.log.name}\n{self.output}")  # pytest shows this when the test fails


class Reader:
    """Somebody with three terminals, who follows the tutorial one section at a time."""

    def __init__(self, text, terminals):
        self.sections = {section.partition("\n")[0]: section for section in text.split("\n## ")[1:]}
        self.server, self.inbox, self.shell = terminals

    def follow(self, heading):
        terminal = None
        for kind, block in re.findall(r"^```(\w*)\n(.*?)^```$", self.sections.pop(heading), re.M | re.S):
            if kind == "sh":
                terminal = self.run(block)
            elif kind == "text":
                self.see(block, self.inbox if block.startswith("To:") else terminal)

    def run(self, block):
        terminal = self.server if "observe serve" in block else self.inbox if "inbox.py" in block else self.shell
        terminal.type(block)
        if terminal is self.shell:
            wait_for(lambda: terminal.latest.endswith("[done]\n"), block, seconds=300)
        return terminal

    def see(self, block, terminal):
        pattern = ".*?".join(re.escape(part.strip()) for part in re.split("[…\n]", block) if part.strip())

        def shows():
            ended = terminal.latest.endswith("[done]\n")
            found = re.search(pattern, terminal.latest, re.S)
            assert found or not ended, f"The tutorial promises:\n{block}\nThe terminal shows:\n{terminal.latest}"
            return found

        wait_for(shows, block, seconds=600 if terminal is self.server else 90)


@pytest.fixture
def app(tmp_path):
    """Only makes requests. The tutorial starts the server, on this installation's port."""
    return Installation(tmp_path / "requests")


@pytest.fixture
def clone(tmp_path, app):
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", ":!tests"]
    folder, mail_port = tmp_path / "clone", free_port()
    for name in subprocess.check_output(listed, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    ports = {"8000": str(app.port), "1025": str(mail_port)}
    for path in (folder / "docs/tutorial.md", folder / "examples/shop/env.sh"):
        path.write_text(re.sub(r"\b(8000|1025)\b", lambda port: ports[port[0]], path.read_text()))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def reader(clone, tmp_path):
    with ExitStack() as stack:
        terminals = [Terminal(clone, tmp_path / f"{name}.log") for name in ("server", "inbox", "shell")]
        for terminal in terminals:
            stack.callback(terminal.close)
            terminal.wait_for_output(r"\[done\]\n")
        yield Reader((clone / "docs/tutorial.md").read_text(), terminals)


def test_the_tutorial_shows_the_file_that_it_applies():
    assert f"```yaml\n{(ROOT / 'examples/shop/observe.yml').read_text()}```" in (ROOT / "docs/tutorial.md").read_text()


def test_the_tutorial_leads_from_a_fresh_clone_to_a_repaired_incident(reader, app):
    reader.follow("1. Start the server")
    cookie = app.create_admin(reader.server.wait_for_output(r"/login/\w+/"))

    def page(path):
        reply = app.request(path, headers={"Cookie": cookie})
        assert reply.status == 200
        return reply.body.decode()

    reader.follow("2. Connect dbt")
    reader.run("observe token create tests --scope read\n")
    app.token = reader.shell.latest.split()[0]
    app.settle()
    assert len(app.get("datasets")["items"]) == 8

    reader.follow("3. Route the alerts, and connect the warehouse")
    assert app.get("incidents")["items"] == []

    reader.follow("4. Break a test")
    reader.follow("5. Read the incident")
    [incident] = app.get("incidents", state="open")["items"]
    origin = incident["origin"]
    [command] = app.get(f"incidents/{incident['id']}/repair")["commands"]
    assert (origin["dataset"]["name"], origin["column"], origin["verified"]) == (ORIGIN, "price", True)
    assert f"\n{command}\n" in reader.sections["6. Repair it"]
    linked = page(reader.inbox.wait_for_output(r"/incidents/\d+/"))
    assert [words for words in (ORIGIN, "Verified", "revenue_dashboard", command) if words not in linked] == []

    reader.follow("6. Repair it")
    ended = app.get(f"incidents/{incident['id']}")
    assert (ended["state"], ended["ending"], ended["unmended_count"]) == ("resolved", "recovered", 0)
    assert re.findall(r"^Subject: (\[\w+\])", reader.inbox.output, re.M) == ["[Error]", "[Resolved]"]
    assert {"[Error]", "[Resolved]"} <= set(re.findall(r"\[\w+\]", page("/alerts/")))

    assert re.findall(r"\[failed\] (.*)", reader.shell.output) == ["dbt build"]
    assert "Traceback" not in reader.server.output
    assert not any("```sh" in section for section in reader.sections.values()), "This test left out a section."
