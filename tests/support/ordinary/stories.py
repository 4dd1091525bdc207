"""Draws a story of ordinary use from a seed.

Each story keeps to one table and a few features, which makes those features meet far more often than chance would.
"""

import random
from dataclasses import astuple

from tests.support.ordinary.model import COLUMNS, MONITORED, PRODUCTS, TWINS, WATCHER
from tests.support.ordinary.oracle import PAGER

STEPS = 24
OWNERS = ["", WATCHER, "bob@example.org"]
TERMS = {"deadline": [1, 2, 3], "freshness": [20, 45, 150], "duration": [5, 20, 60], "quality": [60, 80, 100]}
FEATURES = ["slas", "slas", "windows", "environments", "incidents", "routes", "owners", "checks", "upkeep"]


class Story:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.tables = self.pick([["orders"], ["orders"], ["users"], TWINS, TWINS, ["orders", "users"], [MONITORED]])
        self.kinds = self.random.sample(sorted(TERMS), self.pick([1, 1, 2]))
        features = self.random.sample(FEATURES, self.pick([3, 4, 5])) + ["merges"] * (self.tables == TWINS)
        if self.tables == [MONITORED]:
            features = ["windows", *(one for one in features if one not in ("slas", "owners", "checks"))]
        self.features = ["pipeline", "pipeline", *features]

    def tell(self, team):
        """It opens with a fault. Most actions are followed by a wait, and the rest at once by another action."""
        name = self.tables[0]
        for feature in sorted({"slas", "routes", "windows"}.intersection(self.features)):
            team.do(*getattr(self, feature)(name, team.model))
        faults = [("finish", name, "failed"), ("check", name, "id", False), ("start", name)]
        team.do(*(("finish", name, "narrow") if name == MONITORED else self.pick(faults)))
        for _ in range(STEPS):
            while not team.do(*getattr(self, self.pick(self.features))(self.pick(self.tables), team.model)):
                pass
            if self.random.random() < 0.65:
                team.do("settle", self.random.choices([3, 15, 50, 130, 1500], [12, 6, 4, 2, 0.4])[0])
        team.do("settle", 3)

    def pipeline(self, name, model):
        if name == MONITORED:
            return "finish", name, self.pick(["narrow", "completed"])
        check = ("check", name, self.pick(["id", "id", "note"]), self.pick([True, False]))
        run = ("finish", name, self.pick(["completed", "completed", "failed"]))
        return self.pick([check, check, run, run, *[("start", name)] * (1 + ("duration" in self.kinds))])

    def slas(self, name, model):
        slot, kind = self.pick(["first", "first", "second"]), self.pick(self.kinds)
        on, term = self.pick(["dataset", "dataset", "job", *["product"] * (name == "users")]), self.pick(TERMS[kind])
        if not (sla := model.slas.get(slot)):
            return "add_sla", slot, kind, on, name, term, self.pick(OWNERS), self.pick([True, True, False])
        new_term = ("edit_sla", slot, sla.kind, sla.on, sla.table, self.pick(TERMS[sla.kind]))
        labels = [("rename_sla", slot), ("give_sla", slot, self.pick(OWNERS))]
        rare = [("edit_sla", slot, kind, on, name, term), ("delete_sla", slot)]
        return self.pick([*[("pause_sla", slot)] * (3 + 3 * sla.paused), new_term, new_term, *labels, *rare])

    def windows(self, name, model):
        slot, covers = self.pick(["one", "one", "other"]), self.pick(["datasets", "jobs", "environments"])
        hourly = self.random.random() < 0.2
        times = self.pick([0, 0, 0, 10]), 25 if hourly else self.pick([10, 40, 200]), hourly
        planned = ("open_window", slot, covers, name, *times)
        if slot not in model.windows:
            return planned
        return self.pick([planned, planned, *[("end_window", slot)] * 3, ("delete_window", slot)])

    def environments(self, name, model):
        return "set_dev", *self.pick([[], [], [name], [name, "mart"], [name, "mart"]])

    def incidents(self, name, model):
        mute = ("mute", name, self.pick([0, 0, 10, 60]))
        return self.pick([("acknowledge", name), mute, mute, ("resolve", name), ("reopen", name), ("reopen", name)])

    def routes(self, name, model):
        slot, to = self.pick(["a", "a", "b"]), self.pick(["team@example.org", "team@example.org", WATCHER, PAGER])
        kind = self.pick([None, None, None, *(["anomaly"] if name == MONITORED else ["check", "job", "sla"])])
        environments = self.pick([(), (), ("dev",), ("dev", "production")])
        conditions = self.pick([None, name]), kind, self.pick(["error", "warning"]), environments
        saved = ("route", slot, to, *conditions, self.pick([None, 10, 40]))
        if not (old := model.routes.get(slot)):
            return self.pick([saved, ("route", slot, to, None, None, "warning", (), None)])
        escalated = ("route", slot, *astuple(old)[:-1], self.pick([10, 40]))
        return self.pick([saved, saved, escalated, escalated, ("delete_route", slot), ("watch", name)])

    def owners(self, name, model):
        product = ("give_product", self.pick(sorted(PRODUCTS)), self.pick(OWNERS))
        return self.pick([product, ("give_sla", "first", self.pick(OWNERS)), ("watch", self.pick([name, "mart"]))])

    def checks(self, name, model):
        column, severity = self.pick(["id", *COLUMNS]), self.pick(["info", "warning", "error", "fatal"])
        return self.pick([("retire", name, column), ("set_severity", name, column, severity)])

    def merges(self, name, model):
        return ("merge",)

    def upkeep(self, name, model):
        return self.pick([("hide", name, True), ("hide", name, False), ("prune",), ("prune",), ("rebuild",)])
