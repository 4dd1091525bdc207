"""Checks that redaction takes linear time on hostile text, and times the acceptance of the recorded events.

Run it as `python -m tests.benchmarks.redaction`. It exits with status 1 if any text takes more than 24 times as long
when it is 8 times as large. Quadratic time would make that 64.
"""

import json
import lzma
import random
import sys
import time
from pathlib import Path

from lineage.ingest.acceptance import accept
from lineage.secrets.redaction import redact, redact_body

SIZE, GROWTH, ALLOWED = 4000, 8, 24
PIECES = [
    "password", "token=", "token: ", "password='", 'password="', 'password=\\"', 'password="""', "--password ", "pwd={",
    "(password,", "<password>", "password: |\n ", "secret.", "api_key -> ", ";password=", "cookie: ", "value", "://",
    "a:", "a/", "@", "curl ", "curl -u ", "mysql -p", "sqlplus ", "'", '"', "\\", "\\\n", " ", "\n", "a", "A", "1", "-",
    ";", ",", "(", "{{", "$(", "/*", "--", "$$", ".", "-----BEGIN PRIVATE KEY-----", "identified by ", "user ",
    "Bearer ", "password''", "eyJ", ".eyJ", "auth=(", "select ",
    "set ", "[redacted]", "token=1", "token=$A,", "token=a.token ",
]  # fmt: skip
WAYS = {
    "text": lambda text: redact(text + " token@ a:b@"),
    "sql": lambda text: redact({"query": f"SET {text} token"}),
    "list": lambda text: redact(["curl", *text.split(" ")]),
    "body": redact_body,
}


def seconds(work, argument, tries=1):
    times = []
    for _ in range(tries):
        began = time.process_time()
        work(argument)
        times.append(time.process_time() - began)
    return min(times)


def growth(work, unit, tries=1):
    small = unit * (SIZE // len(unit))
    return seconds(work, small * GROWTH, tries) / max(seconds(work, small, tries), 0.0002)


def main():
    chance = random.Random(1)
    units = PIECES + ["".join(chance.choices(PIECES, k=chance.choice([2, 3]))) for _ in range(150)]
    found = [(growth(work, unit), way, unit) for unit in units for way, work in WAYS.items()]
    # The worst are timed again, since a busy machine can slow any one of them.
    worst = sorted(((growth(WAYS[way], unit, 3), way, unit) for _, way, unit in sorted(found)[-12:]), reverse=True)
    for ratio, way, unit in worst[:5]:
        print(f"{ratio:5.1f} times as long for {GROWTH} times as much of {unit!r} as {way}")
    paths = sorted((Path(__file__).parent.parent / "data").glob("*/*.jsonl.xz"))
    events = [json.loads(line) for path in paths for line in lzma.decompress(path.read_bytes()).splitlines()]
    each = seconds(lambda events: [accept(event).digest for event in events], events, 3) / len(events)
    print(f"{each * 1e6:.0f} microseconds to accept each of {len(events):,} recorded events")
    return worst[0][0] > ALLOWED


if __name__ == "__main__":
    sys.exit(main())
