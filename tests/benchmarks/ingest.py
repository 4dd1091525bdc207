"""Import beside Data.Rentgen, single POSTs beside a bare view, and the time from a failed check to its incident."""

import asyncio
import compileall
import json
import lzma
import os
import re
import shutil
import subprocess
import sys
import time
from itertools import count, islice
from pathlib import Path
from statistics import median

from observe.rsgi import THREADS
from tests.benchmarks.origins import SCENARIOS
from tests.support.events import assertion, checked, event, recording
from tests.support.processes import Installation, Process
from tests.support.services import Redis, wait_for

HERE = Path(__file__).parent
PEER = HERE.parent.parent / ".tools" / "rentgen"
EVENTS, ROUNDS = 20_000, 3
CONNECTIONS, SECONDS = 16, 4


def imports(postgres, folder):
    sample = folder / "sample.jsonl.xz"
    with lzma.open(SCENARIOS / "events.jsonl.xz") as source, lzma.open(sample, "wb", preset=1) as target:
        target.writelines(islice(source, EVENTS))
    install_peer()
    for package in ("lineage", "observe"):  # An installed package has its bytecode, as the peer does here.
        compileall.compile_dir(HERE.parent.parent / package, quiet=1)
    sizes = {size: peer_rate(postgres, sample, size) for size in (500, 2000, 5000, 20_000)}
    best = max(sizes, key=sizes.get)
    print("Data.Rentgen, events/s by batch size:", sizes)
    ours, theirs = [], []
    for _ in range(ROUNDS):
        theirs.append(peer_rate(postgres, sample, best))
        app = Installation(folder / "import", DATABASE_URL=postgres.database())
        app.run("migrate")
        began = time.perf_counter()
        app.run("import", sample)
        ours.append(round(EVENTS / (time.perf_counter() - began)))
    print(f"observe import {ours} events/s, Data.Rentgen {theirs}: {median(ours) / median(theirs):.2f}x")


def install_peer():
    if not (PEER / "installed").exists():
        uv = shutil.which("uv")
        subprocess.run(
            [uv, "venv", "--quiet", "--clear", "--python", os.environ.get("PEER_PYTHON", "3.12"), PEER], check=True
        )
        package = "data-rentgen[consumer,postgres,server]==0.7.2"
        subprocess.run([uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", PEER, package], check=True)
        (PEER / "installed").touch()


def peer_rate(postgres, sample, batch_size, count=EVENTS):
    url = postgres.database().replace("postgresql://observe", "postgresql+asyncpg://observe:unused")
    commands = [
        ["-m", "data_rentgen.db.migrations", "upgrade", "head"],
        [
            "-m",
            "data_rentgen.db.scripts.create_partitions",
            "--start=2026-01-01",
            "--end=2027-01-01",
            "--granularity=year",
        ],
        [HERE / "rentgen.py", sample, str(batch_size), str(count)],
    ]
    env = os.environ | {"DATA_RENTGEN__DATABASE__URL": url}
    for words in commands:
        done = subprocess.run([PEER / "bin" / "python", *words], env=env, check=True, capture_output=True, text=True)
    return int(re.search(r"(\d+) events/s", done.stdout)[1])


def posts(postgres, folder):
    with Redis() as redis:
        setups = {
            "PostgreSQL, web process alone": lambda: {"DATABASE_URL": postgres.database(), "REDIS_URL": redis.url},
            "PostgreSQL, with the embedded worker": lambda: {"DATABASE_URL": postgres.database()},
            "SQLite, with the embedded worker": dict,
        }
        for number, (title, env) in enumerate(setups.items()):
            ours, bare = [], []
            for attempt in range(ROUNDS):
                with QuietInstallation(folder / f"bare-{number}-{attempt}", **env()) as app:
                    command = [sys.executable, "-m", "tests.benchmarks.bare", str(app.port), app.folder, str(THREADS)]
                    app.processes.append(Process(command, app.env, app.folder / "log"))
                    app.wait_until_up(app.processes[0])
                    bare.append(asyncio.run(_load(app)))
                with QuietInstallation(folder / f"posts-{number}-{attempt}", **env()) as app:
                    app.serve()
                    ours.append(asyncio.run(_load(app)))
            ratio = median(rate for rate, _ in ours) / median(rate for rate, _ in bare)
            print(f"{title}: (POSTs/s, errors) {ours}, bare view {bare}: {ratio:.2f}x")


class QuietInstallation(Installation):
    """Does not print its processes' logs when it ends."""

    def __exit__(self, *error):
        for process in self.processes:
            process.kill()


async def _load(app):
    """Posts recorded Airflow events, with new run ids on each lap. Returns the posts a second and the error count."""
    bodies = [json.dumps(one).encode() for one in recording("airflow-3.3/02_healthy")]
    prefix = json.loads(bodies[0])["run"]["runId"][:6].encode()
    numbers, statuses = count(), []
    head = (
        f"POST /api/v1/lineage HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {app.token or 'none'}\r\n".encode()
    )

    async def sender(until):
        reader, writer = await asyncio.open_connection("127.0.0.1", app.port)
        while time.perf_counter() < until:
            lap, index = divmod(next(numbers), len(bodies))
            body = bodies[index].replace(b'"' + prefix, b'"%06x' % lap)
            writer.write(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
            reply = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"content-length: (\d+)", reply.lower())
            await (reader.readexactly(int(length[1])) if length else reader.readuntil(b"0\r\n\r\n"))
            statuses.append(reply[9:12])
        writer.close()

    for seconds in (1, SECONDS):  # the first warms up
        statuses.clear()
        began = time.perf_counter()
        await asyncio.gather(*(sender(began + seconds) for _ in range(CONNECTIONS)))
    return round(len(statuses) / (time.perf_counter() - began)), sum(status != b"201" for status in statuses)


def idle(postgres, folder):
    with Redis() as redis:
        for title, env in {
            "SQLite": {},
            "PostgreSQL and Redis": {"DATABASE_URL": postgres.database(), "REDIS_URL": redis.url},
        }.items():
            with QuietInstallation(folder / f"idle-{len(env)}", **env) as app:
                server = app.serve()
                if env:
                    app.start("worker")
                    app.start("beat")
                app.send(*recording("airflow-3.3/01_healthy"))
                times = [_time_to_incident(app, number) for number in range(10)]
                print(f"{title}: from POST to incident, median {median(times):.2f} s, worst {max(times):.2f} s")
                if not env:
                    print(
                        f"Embedded server when idle: {_memory(server.popen.pid):.0f} MB resident in all its processes"
                    )


def _time_to_incident(app, number):
    time.sleep(1.3)
    began = time.perf_counter()
    app.post(event("check", number, inputs=[checked(f"db.idle.table_{number}", assertion("not_null", "id", False))]))
    wait_for(lambda: len(app.get("incidents")["items"]) > number)
    return time.perf_counter() - began


def _memory(group):
    listed = subprocess.run(["ps", "-A", "-o", "pgid=,rss="], capture_output=True, text=True, check=True).stdout
    return sum(int(size) for leader, size in map(str.split, listed.splitlines()) if int(leader) == group) / 1024
