"""The impact of one column with 2,000 tables downstream, through the API and the page."""

import json
import random
from itertools import product
from statistics import median
from urllib.parse import urlencode

from tests.benchmarks.bursts import databases
from tests.benchmarks.ingest import QuietInstallation
from tests.benchmarks.scale import SAMPLES, SIGN_IN, p95, run_import, sql, timed
from tests.support.events import NAMESPACE, assertion, checked, dataset, event

TABLES, WIDTH = 2000, 15
COLUMNS = ["id", "amount", *(f"field_{n}" for n in range(WIDTH - 2))]
SHAPES = {"10 layers of 200": 200, "50 layers of 40": 40}


def events(per_layer):
    """Each table joins two of the layer above, has SQL of its own, carries `amount` on, and has two checks."""
    pick, above = random.Random(1), ["db.raw.orders", "db.raw.rates"]
    yield from (event(f"load {name}", outputs=[dataset(name, columns=COLUMNS)]) for name in above)
    for layer in range(TABLES // per_layer):
        names = [f"db.layer_{layer}.table_{n}" for n in range(per_layer)]
        for number, name in enumerate(names):
            left, right = pick.sample(above, 2) if layer else above
            rest = ", ".join(f"{pick.choice('ab')}.{column}" for column in COLUMNS[2:])
            select = f"SELECT a.id, a.amount * {number + 2} AS amount, {rest} FROM {left} a JOIN {right} b USING (id)"
            made = dataset(name, columns=COLUMNS, ownership={"owners": [{"name": f"team-{number % 20}"}]})
            yield event(
                f"build {name}", 1, inputs=[left, right], outputs=[made], sql=f"CREATE TABLE {name} AS {select}"
            )
            yield event(f"test {name}", 2, inputs=[checked(name, *(assertion("not_null", one) for one in COLUMNS[:2]))])
        above = names


def impact(postgres, folder):
    for (title, env), (shape, per_layer) in product(databases(postgres), SHAPES.items()):
        with QuietInstallation(folder / f"impact-{title}-{per_layer}", **env()) as app:
            run_import(app, events(per_layer))
            if "DATABASE_URL" in app.env:
                sql(app.env["DATABASE_URL"], "VACUUM ANALYZE")
            app.serve()
            app.settle()
            table = {"namespace": NAMESPACE, "name": "db.raw.orders"}
            route = f"/api/v1/impact?{urlencode(table | {'column': 'amount'})}"
            assert len(json.loads(app.request(f"{route}&after={TABLES - 1}").body)["items"]) == 1
            page = f"/datasets/{app.get('dataset', **table)['id']}/?tab=impact&column=amount"
            cookie = {"Cookie": app.run("shell", "-v0", "-c", SIGN_IN).stdout.strip()}
            for label, path in (("API", route), ("page", page)):
                times = [timed(app, path, cookie) for _ in range(SAMPLES)]
                print(f"{title}, {shape}, {label}: median {median(times):.0f} ms, p95 {p95(times):.0f} ms")
