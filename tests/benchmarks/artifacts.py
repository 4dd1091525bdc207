"""A manifest of 5,000 models and 15,000 tests: the memory that it takes, and what it stores when it comes again."""

import gzip
import json
import random
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

from tests.benchmarks.ingest import QuietInstallation
from tests.benchmarks.scale import sql
from tests.support.artifacts import WAREHOUSE, files
from tests.support.services import wait_for

MODELS, COLUMNS = 5000, [f"field_{n}" for n in range(20)]


def project(models):
    """Grows a recorded manifest. Each model joins two earlier ones, documents 20 columns and has three tests."""
    recorded, pick = files(1), random.Random(1)
    manifest, nodes = recorded["manifest"], {}
    model = manifest["nodes"]["model.library.loans"]
    test = next(node for node in manifest["nodes"].values() if node["name"] == "not_null_loans_member_id")
    column = model["columns"]["fine"]
    for number in range(models):
        name, key = f"model_{number}", f"model.library.model_{number}"
        parents = [pick.randrange(number) for _ in range(2)] if number else []
        left, right = [f"shop.analytics.model_{one}" for one in parents] or ["shop.raw.loans"] * 2
        values = ",\n".join(f"coalesce({pick.choice('ab')}.{one}, {pick.randrange(999)}) as {one}" for one in COLUMNS)
        query = f"select {values}\nfrom {left} as a join {right} as b using (field_0)"
        nodes[key] = model | {
            **dict.fromkeys(("name", "alias"), name),
            **dict.fromkeys(("raw_code", "compiled_code"), query),
            "unique_id": key,
            "depends_on": {"nodes": [f"model.library.model_{one}" for one in parents] or ["source.library.desk.loans"]},
            "columns": {one: column | {"name": one, "description": f"Value {one} of {name}."} for one in COLUMNS},
        }
        for one in COLUMNS[:3]:
            nodes[f"test.library.not_null_{name}_{one}.0"] = test | {
                "name": f"not_null_{name}_{one}",
                "attached_node": key,
                "depends_on": {"nodes": [key]},
                "compiled_code": f"select {one} from shop.analytics.{name} where {one} is null",
                "test_metadata": {"name": "not_null", "kwargs": {"column_name": one}},
            }
    return recorded | {"manifest": manifest | {"nodes": nodes, "unit_tests": {}, "exposures": {}}}


def invocation(artifacts, hours_ago, ran):
    """Gives the body of a `dbt build` of the first `ran` nodes."""
    at, results = datetime.now(UTC) - timedelta(hours=hours_ago), []
    stamp = {"invocation_id": str(uuid4()), "generated_at": at.isoformat()}
    for key in list(artifacts["manifest"]["nodes"])[:ran]:
        timing = {"name": "execute", "started_at": at.isoformat()}
        timing["completed_at"] = (at := at + timedelta(milliseconds=50)).isoformat()
        status = "pass" if key.startswith("test.") else "success"
        results.append({"unique_id": key, "status": status, "timing": [timing], "failures": 0})
    manifest, run_results = (artifacts[name] for name in ("manifest", "run_results"))
    manifest = manifest | {"metadata": manifest["metadata"] | stamp}
    metadata = run_results["metadata"] | stamp | {"generated_at": at.isoformat()}
    return json.dumps({"manifest": manifest, "run_results": run_results | {"metadata": metadata, "results": results}})


def peak_memory(pid):
    """Gives the highest resident size, in MB, of the process that takes the posts."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    lines = (line for one in (pid, *children) for line in Path(f"/proc/{one}/status").read_text().splitlines())
    return max(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def artifacts(postgres, folder, models=MODELS):
    grown, url = project(models), postgres.database()
    posts = {"First build": 4 * models, "Same manifest, no results": 0, "One model": 4, "Whole build": 4 * models}
    with QuietInstallation(folder / "artifacts", DATABASE_URL=url) as app:
        server = app.serve()
        idle, stored = peak_memory(server.popen.pid), 0
        for index, (title, ran) in enumerate(posts.items()):
            body = invocation(grown, len(posts) - index, ran).encode()
            packed, began = gzip.compress(body, 1), time.perf_counter()
            reply = app.request(f"/api/v1/dbt/artifacts?namespace={WAREHOUSE}", packed, {"Content-Encoding": "gzip"})
            assert reply.status in (200, 201), reply.body
            took = time.perf_counter() - began
            if not index:
                grew = peak_memory(server.popen.pid) - idle
                size = len(body) / 2**20
                print(f"A body of {size:.0f} MB took {grew:.0f} MB of memory, {grew / size:.1f} times its size")
            wait_for(lambda: not app.get("status")["pending"], "the backlog to clear", seconds=1800)
            before, stored = stored, sql(url, "SELECT sum(length(body)) FROM lineage_event")[0][0]
            print(
                f"{title}: reply after {took:.1f} s, processed after {time.perf_counter() - began:.0f} s, "
                f"{json.loads(reply.body)['new_events']:,} events of {(stored - before) / 1024:,.0f} KB"
            )
