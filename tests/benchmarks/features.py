"""Each action that changes something, and each command, on a small installation and on one twenty times as large."""

import json
import subprocess
import time
from itertools import islice
from pathlib import Path
from urllib.parse import urlencode

from django.core.files.uploadedfile import SimpleUploadedFile
from django.test.client import BOUNDARY, MULTIPART_CONTENT, encode_multipart

from tests.benchmarks.artifacts import invocation, project
from tests.benchmarks.company import EVENTS_A_DAY, PIPELINES, company_events, name, namespace
from tests.benchmarks.ingest import QuietInstallation
from tests.benchmarks.scale import SIGN_IN, run_import, sql
from tests.support.processes import cookies_of

CLIENT = Path(__file__).parents[2] / "client"


def features(postgres, folder):
    times = []
    subprocess.run(["uv", "venv", "--quiet", "--no-project", folder / "client"], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", "-p", folder / "client", CLIENT], check=True)
    for pipelines in (1, PIPELINES):
        url, own = postgres.database(), tuple(f"pipeline_{number}." for number in range(pipelines))
        with QuietInstallation(folder / f"features-{pipelines}", DATABASE_URL=url) as app:
            events = islice(company_events(2), 2 * EVENTS_A_DAY)
            run_import(app, (one for one in events if one["job"]["name"].startswith(own)))
            sql(url, "VACUUM ANALYZE")
            app.serve()
            times.append({title: _timed(app, action) for title, action in _actions(app, url, pipelines, postgres)})
    print(f"{'Seconds to the reply, and until all is settled':<50}{'500 tables':>16}{'10,000 tables':>16}")
    for title in times[0]:
        print(f"{title:<50}", *(f"{each[title][0]:7.2f} {each[title][1]:7.2f}" for each in times))


def _timed(app, action):
    app.settle()
    began = time.perf_counter()
    action()
    replied = time.perf_counter() - began
    app.settle()
    return replied, time.perf_counter() - began


def _actions(app, url, pipelines, postgres):
    cookie = app.run("shell", "-v0", "-c", SIGN_IN).stdout.strip()
    csrf = cookies_of(app.request("/settings/profile/", headers={"Cookie": cookie}))
    browser = {"Cookie": f"{cookie}; {csrf}", "X-CSRFToken": csrf.partition("=")[2]}
    [(incident,)] = sql(url, "SELECT id FROM incidents_incident ORDER BY impact_count DESC LIMIT 1")
    [(check,)] = sql(url, f"SELECT subject FROM incidents_failure WHERE incident_id = {incident} LIMIT 1")
    hub = {"namespace": namespace(0), "name": name(0)}
    named, asked = (name(0), "--namespace", namespace(0)), {"table": name(0), "namespace": namespace(0)}
    marts = [{"namespace": namespace(one), "name": name(400 + n)} for one in range(pipelines) for n in range(25)]

    def page(path, form=None):
        body, kind = form and urlencode(form), {"Content-Type": "application/x-www-form-urlencoded"}
        return lambda: _expect(app.request(path, body, browser | kind), *((302,) if form else (200,)))

    def api(route, **body):
        return lambda: _expect(app.request(f"/api/v1/{route}", json.dumps(body).encode()), 200, 201)

    def apply(**sections):
        (path := app.folder / f"{next(iter(sections))}.yml").write_text(json.dumps(sections))
        return lambda: app.run("apply", path)

    yield "Page: acknowledge an incident", page(f"/incidents/{incident}/acknowledge/", {"sent": 1})
    yield "API: comment on it", api(f"incidents/{incident}/comments", text="Looking.")
    yield "API: state its origin", api(f"incidents/{incident}/origin", dataset=hub, cause="bad_data", note="")
    yield "Page: its repair plan and the check that it offers", page(f"/incidents/{incident}/")
    yield "API: its repair plan", lambda: app.get(f"incidents/{incident}/repair")
    yield "API: the check that it offers", lambda: app.get(f"incidents/{incident}/prevention")
    yield "API: mark all its tables as mended", api(f"incidents/{incident}/mended", dataset=None, mended=True)
    yield "API: take the marks back", api(f"incidents/{incident}/mended", dataset=None, mended=False)
    yield "API: resolve it", api(f"incidents/{incident}/resolve")
    yield "API: reopen it", api(f"incidents/{incident}/reopen")
    yield "Page: change a check's severity", page(f"/checks/{check}/severity/", {"severity": "fatal"})
    yield "API: add a data product", api("products", name="marts", datasets=marts[:200])
    yield "API: add its SLA", api("slas", name="marts", product="marts", deadline="12:00")
    route = {"name": "marts", "severity": "error", "emails": "team@example.org", "datasets": "db.layer_4.*"}
    yield "Page: save a route, with what it matches", page("/settings/routes/new/", route)
    yield "API: a monitor rule for every table", api("monitor-rules", name="all", sensitivity="low")
    yield (
        "API: an environment of a fifth of the tables",
        api("environments", name="dev", datasets=[{"name": "db.layer_3.*"}]),
    )
    yield "Page: export each table's days as CSV", page("/quality/export/?by=table")
    slas = [{"name": f"fresh-{number}", "dataset": one, "freshness": "9d"} for number, one in enumerate(marts)]
    yield "Command: apply an SLA for one table in twenty", apply(slas=slas)
    yield "Command: apply that file again", apply(slas=slas)
    window = {"name": "move", "datasets": [{"name": "db.layer_2.*"}], "duration": "1h"}
    yield "API: a maintenance window on a fifth of the tables", api("maintenance", **window)
    yield "Page: hide a fifth of the tables", page("/datasets/hidden/", {"datasets": "db.layer_1.*"})
    boards = [{"name": f"board-{number}", "datasets": [one]} for number, one in enumerate(marts)]
    yield "Command: apply an exposure for one table in twenty", apply(exposures=boards)
    yield "Page: export the report's incidents as CSV", page("/report/export/?days=90")
    yield (
        "Client: impact of the most read table",
        lambda: _client(app, "impact", *named),
    )
    yield (
        "MCP: can that table be trusted",
        lambda: _assistant(app, "can_trust", **asked),
    )
    yield "MCP: read its incident", lambda: _assistant(app, "read_incident", id=str(incident))
    yield "Command: trace", lambda: app.run("trace", *named)
    yield "Client: gate", lambda: _client(app, "gate", *hub.values())
    yield "Command: export", lambda: app.run("export")
    yield "Command: backup", lambda: app.run("backup", app.folder / "backup")
    other = QuietInstallation(app.folder / "restored", DATABASE_URL=postgres.database())
    yield "Command: restore", lambda: other.run("restore", app.folder / "backup")
    yield "Command: rebuild", lambda: app.run("rebuild")
    yield "Command: prune half the history", lambda: app.run("prune", "--days", 1)
    yield from _dbt_builds(app, browser, 50 * pipelines)


def _dbt_builds(app, browser, models):
    """Gives the artifacts of a first build to each way in. Each names a warehouse of its own."""
    grown, target = project(models), app.folder / "target"
    target.mkdir()

    def build():
        body = invocation(grown, 1, 4 * models)
        for part, content in json.loads(body).items():
            (target / f"{part}.json").write_text(json.dumps(content))
        return body.encode()

    title, body = "dbt's artifacts, a model for each ten tables", build()
    yield f"API: {title}", lambda: _expect(app.request("/api/v1/dbt/artifacts?namespace=postgres://a:5432", body), 201)
    build()
    files = [SimpleUploadedFile(path.name, path.read_bytes()) for path in target.iterdir()]
    form = encode_multipart(BOUNDARY, {"namespace": "postgres://b:5432", "job_namespace": "b", "files": files})
    headers = browser | {"Content-Type": MULTIPART_CONTENT}
    yield f"Page: {title}", lambda: _expect(app.request("/connect/dbt/", form, headers), 302)
    build()
    yield f"Command: {title}", lambda: app.run("import", target, "--namespace=postgres://c:5432", "--job-namespace=c")
    build()
    yield f"Client: {title}", lambda: _client(app, "dbt", str(target), "--namespace=postgres://d:5432", "--strict")


def _expect(reply, *statuses):
    assert reply.status in statuses, (reply.status, reply.body[-2000:])


def _assistant(app, tool, **arguments):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    headers = {"Accept": "application/json", "Content-Type": "application/json"}
    reply = app.request("/api/v1/mcp", json.dumps(call).encode(), headers)
    _expect(reply, 200)
    assert not json.loads(reply.body)["result"].get("isError"), reply.body


def _client(app, *arguments):
    env = app.env | {"OBSERVE_URL": app.url, "OBSERVE_TOKEN": app.token}
    env |= {"OPENLINEAGE_URL": app.url, "OPENLINEAGE_API_KEY": app.token, "OPENLINEAGE_NAMESPACE": "d"}
    command = [app.folder.parent / "client/bin/observe-client", *arguments]
    done = subprocess.run(command, env=env, capture_output=True, check=False)
    assert b"Traceback" not in done.stderr, done.stderr
    assert done.returncode in ((0,) if "--strict" in arguments else (0, 1)), done.stderr
