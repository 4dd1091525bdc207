"""What a team and its pipeline do. Each action goes to the product as a person's would, and is noted in the model.

An action that does not apply, such as resuming an SLA that is not paused, returns False and changes nothing.
"""

import io
import uuid
from datetime import timedelta
from itertools import count

from django.core.management import call_command
from django.utils import timezone

from lineage.core.ids import job_id
from lineage.graph.lookup import find_dataset
from lineage.store.bulk import exists
from lineage.store.models import Alias
from observe.alerts.compose import compose
from observe.alerts.models import Message, Route
from observe.alerts.sender import send_waiting
from observe.alerts.specs import delete_route
from observe.incidents.backlog import pending
from observe.incidents.outbox.models import Notice
from observe.monitors.clock import request_due
from observe.monitors.models import Monitor
from observe.operations.tasks import SCHEDULE
from observe.pipeline import flow
from observe.quality.models import Check
from observe.scope.environments.models import Environment
from observe.slas.models import PendingChange, Sla
from tests.support.events import NAMESPACE, assertion, checked, dataset, event, send
from tests.support.ordinary import model
from tests.support.ordinary.model import CHECKED, COLUMNS, MONITORED, NEVER, PRODUCTS, TWINS
from tests.support.ordinary.oracle import PAGER, Oracle
from tests.support.world import World, hour, is_due, table

HISTORY_DAYS = 8  # A monitor learns for seven days.
RECOVERED, CLOSED = ("Resolved",), ("Closed",)


def loader(name):
    """Each job has a namespace of its own, so that two late tables are never one producer's outage."""
    return {"namespace": name, "name": f"load_{name}"}


class Team(World):
    def __init__(self, world, api, admin, pager_url):
        super().__init__(world.traveller, world.mailbox, world.folder)
        self.api, self.admin, self.pager_url = api, admin, pager_url
        self.model, self.oracle, self.ending = model.Model(), None, ()
        self.numbers = count(1)
        self._set_up()

    def _set_up(self):
        self.jump(hour("05:30", HISTORY_DAYS))
        self.apply(
            products=[{"name": name, "datasets": [table(member)]} for name, member in PRODUCTS.items()],
            monitors=[{"name": "few", "kinds": ["freshness", "duration"], "enabled": False}],
        )
        self.model.checks = {(name, key): model.Check(name, COLUMNS[key]) for name in CHECKED for key in COLUMNS}
        events = [event("build_mart", hour("05:20", HISTORY_DAYS), inputs=["orders"], outputs=["mart"])]
        for day in range(HISTORY_DAYS + 1):
            for name in (MONITORED, *CHECKED) if day >= HISTORY_DAYS - 2 else [MONITORED]:
                self.model.runs.append(run := model.Run(name, hour("05:00", day), hour("05:00", day)))
                events.append(self._run_event(run))
                events += (
                    [self._check_event(name, hour("05:05", day), dict.fromkeys(COLUMNS, True))]
                    if name in CHECKED
                    else []
                )
        super().load(*events)
        self.check_ids = {(one.dataset.name, one.column): one.id for one in Check.objects.select_related("dataset")}
        subjects = {id: ("check", key) for key, id in self.check_ids.items()}
        subjects |= {job_id(*loader(name).values()): ("job", name) for name in CHECKED}
        subjects |= {one.id: ("anomaly", MONITORED) for one in Monitor.objects.filter(kind="schema")}
        self.oracle = Oracle(self.model, subjects)
        self.tick()

    def tick(self):
        """Does what beat would. Its questions are slow, so each is asked only if a table has a row for it."""
        now = timezone.now()
        if pending() or request_due():
            flow.drain()
        if exists(PendingChange) or exists(Sla, "due_at <= %s OR forecast_at <= %s", now, now):
            for name in filter(is_due, ["judge-slas", "forecast-slas"]):
                SCHEDULE[name].work()
            if pending():
                flow.drain()
        for _ in range(2):  # The notice of a merged incident leaves one that is due at once.
            if exists(Notice, "due_at <= %s", now) and is_due("write-alerts"):
                compose()
        if exists(Message, "state = 'waiting'"):
            send_waiting()
        if self.oracle:
            self.oracle.observe(*self.ending)
        self.ending = ()

    def _next_stop(self):
        """Also stops for a message that waits for its destination's pace, and when one that is owed is overdue."""
        if exists(Message, "state = 'waiting'"):
            return timezone.now() + timedelta(seconds=1)
        return min(filter(None, [super()._next_stop(), *self.oracle.due.values()]), default=None)

    def do(self, name, *arguments):
        moment = timezone.now() + timedelta(seconds=1)
        (self.go if (self._next_stop() or NEVER) <= moment else self.jump)(moment)
        position = len(self.oracle.log)
        self.oracle.log.append(f"{timezone.now():%d %T} {(name, *arguments)!r},")
        if getattr(self, name)(*arguments) is False:
            del self.oracle.log[position]
            return False
        if name != "settle":
            self.tick()
        return True

    def settle(self, minutes):
        """Lets time pass, and then waits for whatever has just become owed."""
        self.wait(minutes * 60)
        while self.oracle.due:
            self.go(min(self.oracle.due.values()))
        self.oracle.check_grouping()

    def _call(self, method, path, **body):
        reply = getattr(self.api, method)(f"/api/v1/{path}", body, content_type="application/json")
        assert reply.status_code < 300, reply.content
        return reply.json() if reply.content else None

    def _post(self, path, **fields):
        assert self.admin.post(path, fields).status_code == 302

    # The pipeline

    def _run_event(self, run):
        state = "FAIL" if run.failed else "COMPLETE" if run.end else "START"
        output = dataset(run.table, columns=["id", "url"][: 2 - run.narrow] if run.table == MONITORED else None)
        run_id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{run.table} {run.start}"))
        made = event("", run.end or run.start, state, outputs=[output], run=run_id)
        return made | {"job": loader(run.table)}

    def _check_event(self, name, at, verdicts):
        for column, passed in verdicts.items():
            self.model.checks[name, column].results.append((at, passed))
        results = [assertion("not_null", key, passed, severity=COLUMNS[key]) for key, passed in verdicts.items()]
        made = event("", at, inputs=[checked(name, *results)], run=str(uuid.uuid5(uuid.NAMESPACE_DNS, f"{name} {at}")))
        return made | {"job": {"namespace": name, "name": f"check_{name}"}}

    def start(self, name):
        if not self.model.last_run(name).end:
            return False
        self.model.runs.append(run := model.Run(name, timezone.now()))
        return send(self._run_event(run))

    def finish(self, name, outcome):
        """Ends the run that is under way, or else reports a whole run."""
        if (run := self.model.last_run(name)).end:
            self.model.runs.append(run := model.Run(name, timezone.now()))
        run.end, run.failed, run.narrow = timezone.now(), outcome == "failed", outcome == "narrow"
        self.ending = (RECOVERED,)
        send(self._run_event(run))

    def check(self, name, column, passed):
        if self.model.checks[name, column].retired:
            return False
        self.ending = RECOVERED, ["sla"]  # A first pass on a write can show that an SLA was never missed.
        return send(self._check_event(name, timezone.now(), {column: passed}))

    # Checks

    def retire(self, name, column):
        check = self.model.checks[name, column]
        check.retired, self.ending = not check.retired, (CLOSED, ["sla"])
        self._call("patch", f"checks/{self.check_ids[name, column]}", retired=check.retired)

    def set_severity(self, name, column, severity):
        self.model.checks[name, column].severity, self.ending = severity, (CLOSED, ["sla"])
        self._call("patch", f"checks/{self.check_ids[name, column]}", severity=severity)

    # SLAs and products

    def _save_sla(self, sla):
        product = next((name for name, member in PRODUCTS.items() if member == sla.table), None)
        subject = {"dataset": table(sla.table), "job": loader(sla.table), "product": product}[sla.on]
        term = {"deadline": f"0 */{sla.term} * * *", "quality": f"{sla.term}%"}.get(sla.kind, f"{sla.term}m")
        body = {"name": sla.name, sla.on: subject, sla.kind: term, "owner": sla.owner}
        body |= {"require_checks": sla.require_checks} | ({"window": "2h"} if sla.kind == "quality" else {})
        self.ending = (CLOSED,)
        return int(self._call(*(("put", f"slas/{sla.id}") if sla.id else ("post", "slas")), **body)["id"])

    def add_sla(self, slot, kind, on, name, term, owner, require_checks):
        if slot in self.model.slas:
            return False
        sla = model.Promise(0, f"sla-{next(self.numbers)}", kind, on, name, term, owner, require_checks, timezone.now())
        sla.id, self.model.slas[slot] = self._save_sla(sla), sla
        self.oracle.subjects[sla.id] = "sla", sla.id
        return True

    def edit_sla(self, slot, kind, on, name, term):
        """New terms apply from now on, and a miss goes on only if they count it too."""
        if not (sla := self.model.slas.get(slot)) or (sla.kind, sla.on, sla.table, sla.term) == (kind, on, name, term):
            return False
        is_same = (sla.kind, sla.on, sla.table) == (kind, on, name)
        self._restart(sla, carries=is_same)
        sla.kind, sla.on, sla.table, sla.term = kind, on, name, term
        if not is_same:
            self.oracle.end(("sla", sla.id), CLOSED)
        return self._save_sla(sla)

    def _restart(self, sla, carries=True):
        if not (carries and (sla.owes if sla.paused else self.model.missed(sla, timezone.now()))):
            sla.counts_from, sla.owes = timezone.now(), False
        else:
            sla.counts_from, sla.owes = (
                (timezone.now() - timedelta(days=2) if sla.kind == "deadline" else sla.counts_from),
                True,
            )

    def pause_sla(self, slot):
        """Pauses an SLA, or resumes one that is paused."""
        if not (sla := self.model.slas.get(slot)):
            return False
        self._call("post", f"slas/{sla.id}/{'resume' if sla.paused else 'pause'}")
        self._restart(sla)
        if sla.paused:
            sla.pauses[-1][1] = timezone.now()
        else:
            sla.pauses.append([timezone.now(), None])
        self.ending = (CLOSED,)
        return True

    def rename_sla(self, slot):
        if not (sla := self.model.slas.get(slot)):
            return False
        sla.name = f"sla-{next(self.numbers)}"
        return self._save_sla(sla)

    def give_sla(self, slot, owner):
        if not (sla := self.model.slas.get(slot)) or sla.owner == owner:
            return False
        sla.owner = owner
        self.oracle.hand_over(("sla", sla.id), owner)
        return self._save_sla(sla)

    def delete_sla(self, slot):
        if not (sla := self.model.slas.pop(slot, None)):
            return False
        self.model.former_owners["sla", sla.id], self.ending = sla.owner, (CLOSED,)
        return self._call("delete", f"slas/{sla.id}")

    def give_product(self, name, owner):
        if self.model.product_owners[name] == owner:
            return False
        self.model.product_owners[name] = owner
        self.oracle.hand_over(("product", name), owner)
        return self.apply(products=[{"name": name, "datasets": [table(PRODUCTS[name])], "owner": owner}])

    # Windows, environments, hiding and merges

    def open_window(self, slot, covers, name, delay, minutes, hourly):
        """Plans a window, or gives new terms to the window in this slot."""
        if covers == "environments" and not self.model.dev:
            return False
        start, old = timezone.now() + timedelta(minutes=delay), self.model.windows.get(slot)
        if old and old.hourly and old.ended_at:
            self.delete_window(slot)
            old = None
        body = {"name": slot, "start": start.isoformat(), "duration": f"{minutes}m"}
        body |= {covers: [{"datasets": name, "jobs": f"load_{name}", "environments": "dev"}[covers]]}
        body |= {"schedule": "0 * * * *"} if hourly else {}
        id = self._call(*(("put", f"maintenance/{old.id}") if old else ("post", "maintenance")), **body)["id"]
        self.model.windows[slot] = model.Window(id, covers, name, start, timedelta(minutes=minutes), hourly)
        return True

    def end_window(self, slot):
        if not (window := self.model.windows.get(slot)) or not window.is_open(timezone.now()):
            return False
        window.ended_at = timezone.now()
        return self._call("post", f"maintenance/{window.id}/end")

    def delete_window(self, slot):
        return bool(window := self.model.windows.pop(slot, None)) and self._call("delete", f"maintenance/{window.id}")

    def set_dev(self, *names):
        """Defines the environment `dev` or changes it. With no tables, it deletes the environment."""
        if self.model.dev == set(names):
            return False
        self.model.dev, old = set(names), Environment.objects.first()
        if not names:
            return self._call("delete", f"environments/{old.id}")
        route = ("put", f"environments/{old.id}") if old else ("post", "environments")
        return self._call(*route, name="dev", datasets=names)

    def hide(self, name, hidden):
        self._post(f"/datasets/hidden/{find_dataset(NAMESPACE, name).id}/", **{"hide": "1"} if hidden else {})

    def merge(self):
        """Merges the twins, or undoes their merge."""
        if self.model.merged:
            self._post(f"/connect/aliases/{Alias.objects.get().id}/undo/")
        else:
            kept, other = (find_dataset(NAMESPACE, name).id for name in TWINS)
            self._post("/connect/aliases/", dataset=kept, other=other)
        self.model.merged = not self.model.merged

    def prune(self):
        call_command("prune", days=1, stdout=io.StringIO())

    def rebuild(self):
        call_command("rebuild", stdout=io.StringIO())

    # Incidents

    def _case(self, name, is_wanted=lambda case: case.open):
        cases = (case for case in self.oracle.cases.values() if is_wanted(case))
        own = [case for case in cases if any(one.table == name for one in case.failing)]
        return max(own, key=lambda case: case.failing[-1].began, default=None)

    def acknowledge(self, name):
        return bool(case := self._case(name)) and self._call("post", f"incidents/{case.row.id}/acknowledge")

    def mute(self, name, minutes):
        """No minutes undo a mute."""
        if not (case := self._case(name, lambda case: case.open and (minutes or case.row.muted))):
            return False
        until = (timezone.now() + timedelta(minutes=minutes)).isoformat() if minutes else None
        for fault in case.open:
            fault.is_news = True
        return self._call("post", f"incidents/{case.row.id}/mute", until=until)

    def resolve(self, name):
        if not (case := self._case(name)):
            return False
        for fault in case.open:
            fault.dismissed = timezone.now()
        return self._call("post", f"incidents/{case.row.id}/resolve")

    def reopen(self, name):
        if not (case := self._case(name, lambda case: not case.open)):
            return False
        for fault in case.faults:
            fault.dismissed, fault.is_news = None, True
        return self._call("post", f"incidents/{case.row.id}/reopen")

    # Who hears

    def route(self, slot, to, name, kind, severity, environments, escalate_after):
        if "dev" in environments and not self.model.dev:
            return False
        self.model.routes[slot] = model.Route(to, name, kind, severity, environments, escalate_after)
        entry = {"name": slot, "severity": severity, "environments": list(environments)}
        entry |= {"datasets": [name] if name else [], "kinds": [kind] if kind else []}
        entry |= {"pagerduty": PAGER, "pagerduty_url": self.pager_url} if to == PAGER else {"emails": [to]}
        if escalate_after:
            entry["escalate"] = {"after": f"{escalate_after}m", "emails": [f"lead-{slot}@example.org"]}
        return self.apply(routes=[entry])

    def delete_route(self, slot):
        for thread in self.oracle.threads:  # A later route of the same name is another route.
            thread.reasons -= {("route", slot), ("escalation", slot)}
            thread.other_reasons -= {("route", slot), ("escalation", slot)}
        return bool(self.model.routes.pop(slot, None)) and delete_route(Route.objects.get(name=slot))

    def watch(self, name):
        """Starts or stops watching a table."""
        if name in TWINS and self.model.merged:
            return False
        self.model.watched ^= {name}
        fields = {"watch": "1"} if name in self.model.watched else {}
        return self._post(f"/alerts/watch/datasets/{find_dataset(NAMESPACE, name).id}/", **fields)
