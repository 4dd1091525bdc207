"""Times how soon a real server notices misses that share one deadline: python -m tests.benchmarks.misses"""

import argparse
import json
import tempfile
import time
from datetime import UTC, datetime, timedelta

from tests.support.processes import Installation
from tests.support.services import wait_for


def measure(app, count):
    """Returns the seconds from the deadline until the API shows all of them as missed."""
    deadline = (datetime.now(UTC) + timedelta(seconds=80)).replace(second=0, microsecond=0)
    tables = [{"namespace": "postgres://db:5432", "name": f"t{count}_{number}"} for number in range(count)]
    slas = [{"name": table["name"], "dataset": table, "deadline": f"{deadline:%H:%M}"} for table in tables]
    (app.folder / "slas.yml").write_text(json.dumps({"slas": slas}))
    app.run("apply", "slas.yml")
    assert datetime.now(UTC) < deadline, "Applying the file took too long."
    time.sleep((deadline - datetime.now(UTC)).total_seconds())
    wait_for(lambda: not app.get("slas", state="pending", limit=1)["items"], "the misses", seconds=600)
    return (datetime.now(UTC) - deadline).total_seconds()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[1, 20, 100])
    counts = parser.parse_args().counts
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as app:
        app.serve()
        for count in counts:
            print(f"{count:>5} SLAs: the last miss showed after {measure(app, count):.1f} s", flush=True)
        app.processes.pop().kill()  # Otherwise its log would be printed.


if __name__ == "__main__":
    main()
