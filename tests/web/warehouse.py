"""A small warehouse with something for every page to show. It can grow, and every text in it can carry a suffix."""

from datetime import UTC, datetime, timedelta

from tests.support.events import NAMESPACE, assertion, checked, dataset, event, parent

HOSTILE = '"><img src=x onerror=alert(1) class=hostile><script>alert(2)<a href="javascript:alert(3)" class=hostile>'


class Warehouse:
    """`raw` feeds `hub`, which feeds the marts. Today the hub's SQL changed, and a check on each mart fails."""

    def __init__(self, suffix=""):
        self.suffix = suffix
        self.today = datetime.now(UTC) - timedelta(hours=1)

    def text(self, words):
        return words + self.suffix

    def table(self, name, extras=1, **options):
        columns = ["id", "amount", *(self.text(f"extra_{n}") for n in range(extras))]
        return dataset(
            self.text(f"shop.{name}"),
            columns=dict.fromkeys(columns, self.text("int")),
            documentation={"description": self.text("About it")},
            ownership={"owners": [{"name": self.text("finance")}]},
            tags={"tags": [{"key": self.text("tier")}]},
            homemade={self.text("key"): self.text("a value of our own")},
            **options,
        )

    def events(self, size):
        """A larger size repeats these events, and adds marts, checks, failed jobs and earlier days."""
        days = [one for days_ago in range(size, -1, -1) for one in self.day(days_ago, size)]
        return days + [self.feed(n, days_ago) for n in range(size) for days_ago in range(8, -1, -1)]

    def feed(self, n, days_ago):
        """A table with no check, whose load today is thin."""
        written = self.table(f"feed_{n}", rows=500 if days_ago else 20)
        return event(
            self.text(f"feed_{n}"), self.today - timedelta(days=days_ago), outputs=[written], run=f"feed-{n}-{days_ago}"
        )

    def day(self, days_ago, size):
        start, bad = self.today - timedelta(days=days_ago), days_ago == 0
        dag = self.text("nightly")

        def task(name, minute, state="COMPLETE", **fields):
            facets = {
                "run": f"{name}-{days_ago}",
                "parent": parent(dag, f"dag-{days_ago}"),
                "job_facets": {"homemade": {"note": self.text("a job facet")}},
                "homemade": {"note": self.text("a run facet")},
            } | fields
            when = start + timedelta(minutes=minute)
            job = self.text(f"nightly.{name}")
            return [
                event(job, when, "START", run=facets["run"], parent=facets["parent"]),
                event(job, when + timedelta(seconds=30), state, **facets),
            ]

        error = {"errorMessage": {"message": self.text("It broke")}}
        raw, hub = self.table("raw", rows=100), self.table("hub", 1 + bad, rows=100)
        amount = "nullif(amount, 0) as amount" if bad else "amount"
        sql = f"select id, {amount}, '{self.suffix}' as note from shop.raw"
        yield event(dag, start, "START", run=f"dag-{days_ago}")
        yield from task("load", 1, outputs=[raw])
        yield from task("hub", 2, inputs=[raw], outputs=[hub], sql=sql)
        for n in range(size):
            mart = self.table(f"mart_{n}", rows=10)
            source = {"namespace": NAMESPACE, "name": hub["name"], "field": "amount"}
            mart["facets"]["columnLineage"] = {"fields": {"amount": {"inputFields": [source]}}}
            yield from task(f"mart_{n}", 4, inputs=[hub], outputs=[mart])
            yield from task(
                f"check_{n}", 5, inputs=[checked(mart["name"], self.check("not_null", "amount", not bad, n))]
            )
            yield from task(f"range_{n}", 3, inputs=[checked(hub["name"], self.check("between", "id", True, n))])
            flaky = checked(
                self.text(f"side_{n}"), self.check("unique", "id", days_ago % 2 == 1, n), namespace=self.text("gx")
            )
            partition = {"type": "partition", "partitions": [{"identifier": self.text("eu")}]}
            flaky["inputFacets"]["subset"] = {"inputCondition": partition}
            yield from task(f"twin_{n}", 5, inputs=[flaky])
            yield from task(f"side_{n}", 6, *["FAIL"] * bad, outputs=[self.table(f"side_{n}")], **error if bad else {})
        yield event(dag, start + timedelta(minutes=8), run=f"dag-{days_ago}")

    def check(self, kind, column, success, n):
        return assertion(
            kind,
            column,
            success,
            name=self.text(f"{kind}_{n}"),
            expected="0" if success else self.text("0"),
            actual="0" if success else self.text("7"),
            content=self.text("select 1"),
            description=self.text("It must hold"),
        )

    def settings(self, size):
        """What `observe apply` reads."""
        marts = [{"namespace": NAMESPACE, "name": self.text(f"shop.mart_{n}")} for n in range(size)]
        hub = {"namespace": NAMESPACE, "name": self.text("shop.hub")}
        about = {"owner": self.text("finance"), "description": self.text("About it")}
        products = [{"name": self.text(f"product {n}"), "datasets": marts, **about} for n in range(size)]
        slas = [
            {"name": self.text(f"{name} {n}"), **terms, **about}
            for n in range(size)
            for name, terms in {
                "fresh": {"dataset": hub, "freshness": "10m"},
                "on time": {"product": products[0]["name"], "deadline": "06:30"},
                "good": {"dataset": marts[0], "quality": "99%"},
                "quick": {"job": {"namespace": "tests", "name": self.text("nightly.hub")}, "duration": "5m"},
            }.items()
        ]
        routes = [{"name": self.text(f"route {n}"), "emails": [f"team{n}@example.com"]} for n in range(size)]
        monitors = [
            {"name": self.text(f"rule {n}"), "datasets": [self.text("*")], "sensitivity": "low"} for n in range(size)
        ]
        environments = [{"name": "dev", "datasets": [self.text("shop.feed_*")]}]
        return {
            "connections": [{"name": self.text("main"), "namespace": NAMESPACE, "url_from": "UNSET_URL"}],
            "checks": [
                {
                    "name": self.text(f"known {n}"),
                    "dataset": hub,
                    "column": self.text("extra_0"),
                    "one_of": self.text("a"),
                }
                for n in range(size)
            ],
            "environments": environments,
            "products": products,
            "slas": slas,
            "routes": routes,
            "monitors": monitors,
            "exposures": [
                {"name": self.text(f"board {n}"), "type": self.text("dashboard"), "datasets": [hub, *marts]}
                | {"owners": self.text("finance"), "description": self.text("About it")}
                for n in range(size)
            ],
            "maintenance": [
                {"name": self.text(f"work {n}"), "description": self.text("Why"), "products": products[0]["name"]}
                | {"datasets": self.text("shop.hub"), "start": "2100-01-01", "schedule": "02:00", "duration": "1h"}
                for n in range(size)
            ],
            "hidden": {"datasets": [self.text(f"scratch_{n}*") for n in range(size)]},
        }
