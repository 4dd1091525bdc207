"""Holds each message that the product sends against the model: none may be false, and none that is owed may be lost.

The model says what fails and who should hear. The product is asked only which incident each failure is in, and
whether that incident is muted or acknowledged. `Oracle.check_grouping` tests the first of those answers.
"""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.utils import timezone

from observe.alerts.models import Message
from observe.incidents.models import Failure, Incident
from tests.support.ordinary.model import DEFAULT, MONITORED, RANK

PAGER = "0123456789abcdef0123456789abcdef"
DELAY = timedelta(seconds=60)
PATIENCE = timedelta(seconds=150)  # This covers the delay, and the review of what a window held.


@dataclass(eq=False)
class Fault:
    """One unbroken stretch in which a check, a job, an SLA or a monitor fails."""

    key: tuple
    table: str
    severity: str
    began: datetime
    failure_id: int = 0
    incident_id: int = 0
    moved: datetime | None = None  # It last changed its incident at this time.
    ended: datetime | None = None
    endings: tuple = ()  # These labels are true of the way in which it ended.
    dismissed: datetime | None = None  # Somebody resolved its incident by hand at this time.
    is_news: bool = True  # Its incident has changed, and has been muted or in maintenance ever since.
    summary_at: datetime | None = None  # The daily summary of this time should list it.


@dataclass(eq=False)
class Thread:
    """What one address has heard of an incident whose end it has yet to hear."""

    address: str
    incident_id: int
    at: datetime
    severity: int = 0
    has_sla: bool = False
    reasons: set = field(default_factory=set)
    faults: set = field(default_factory=set)  # These are the faults that its alerts told of.
    other_reasons: set = field(default_factory=set)  # These came later, and so brought no alert of their own.
    since: dict = field(default_factory=dict)  # This maps each reason to the first alert that it brought.
    is_inherited: bool = False  # The address is a new owner's, who has had no alert so far.

    def held(self, is_owed):
        return self.reasons if is_owed else self.reasons | self.other_reasons


@dataclass
class Case:
    """An incident, as the model sees it."""

    row: Incident
    faults: list

    @property
    def failing(self):
        return [one for one in self.faults if not one.ended]

    @property
    def open(self):
        return [one for one in self.failing if not one.dismissed]

    def __str__(self):
        return f"incident {self.row.id % 1000} of {', '.join(' '.join(map(str, one.key)) for one in self.faults)}"


def severity_of(faults):
    return max(RANK[one.severity] for one in faults)


def has_sla(faults):
    return any(one.key[0] == "sla" for one in faults)


class Oracle:
    def __init__(self, model, subjects):
        self.model, self.subjects = model, subjects  # `subjects` maps the product's ids to the keys of faults.
        self.faults, self.threads, self.cases, self.merged_into = [], [], {}, {}
        self.awaited = set()  # Each pair is an address and a fault whose incident that address must hear of.
        self.over_since = {}  # This maps each incident that has ended to the time of that.
        self.due = {}  # This maps each message that is owed to the time by which it must have come.
        self.pages, self.last_message, self.log, self.grouping = set(), 0, [], []

    def observe(self, endings=("Resolved", "Closed"), may_end=()):
        """Call it whenever the product has caught up. `endings` are the labels that fit a fault which has just ended.

        Either label fits a fault whose kind is in `may_end`, such as a missed SLA when its check is retired.
        """
        self.now = timezone.now()
        self._follow_faults(endings, may_end)
        self._follow_incidents()
        for thread in self.threads:
            if (case := self.case_of(thread.incident_id)) and case.failing:
                thread.other_reasons |= self._reasons_of(thread.address, self._reasons(case, case.failing, False))
        messages = Message.objects.filter(id__gt=self.last_message).exclude(state="unsent")
        for message in messages.select_related("destination").order_by("id"):
            self.last_message = message.id
            self.log.append(f"    {self.now:%d %T} {message.destination.address}: {message.subject}")
            self._judge(message, message.destination.address)
        for case in self.cases.values():
            self._await_alerts(case)
        self.threads = [one for one in self.threads if not self._has_lapsed(one)]
        self.due = {one: self.due.get(one, self.now + PATIENCE) for one in self._owed()}
        lost = sorted(one for one, due in self.due.items() if due <= self.now)
        assert not lost, f"LOST: {'; '.join(lost)}"

    def case_of(self, incident_id):
        while incident_id in self.merged_into:
            incident_id = self.merged_into[incident_id]
        return self.cases.get(incident_id)

    def threads_of(self, case, address=None):
        return [one for one in self.threads if self.case_of(one.incident_id) is case and address in (None, one.address)]

    def is_quiet(self, case, at=None):
        return case.row.muted or all(self.model.in_maintenance(one.table, at or self.now) for one in case.failing)

    def hand_over(self, reason, owner):
        """The new owner of an SLA or a product is told of its open incidents, and of how they end."""
        for thread in [one for one in self.threads if reason in one.held(is_owed=False) and owner]:
            owed = thread.reasons & {reason}
            heir = Thread(owner, thread.incident_id, self.now, reasons=owed, other_reasons={reason}, is_inherited=True)
            self.threads.append(heir)
        for case in self.cases.values():
            is_known = reason[0] == "sla" or self.threads_of(case)
            if owner and is_known and case.open and reason in self.model.reasons_to_hear(case.open):
                self.awaited |= {(owner, one) for one in case.open}

    def end(self, key, endings):
        for fault in (one for one in self.faults if one.key == key and not one.ended):
            fault.ended, fault.endings = timezone.now(), endings

    def _follow_faults(self, endings, may_end):
        failing, going_on = self.model.faults(self.now), {one.key: one for one in self.faults if not one.ended}
        for key, fault in going_on.items():
            if key not in failing:
                fault.ended, fault.endings = self.now, ("Resolved", "Closed") if key[0] in may_end else endings
        for key, (table, severity) in failing.items():
            if key not in going_on:
                self.faults.append(Fault(key, table, severity, self.now))
            elif going_on[key].severity != severity:
                going_on[key].severity, going_on[key].is_news = severity, True

    def _follow_incidents(self):
        rows = list(Failure.objects.filter(retracted=False).values_list("id", "subject", "incident_id", "ended_at"))
        found = {self.subjects[subject]: id for id, subject, _, ended_at in rows if not ended_at}
        wanted = {one.key for one in self.faults if not one.ended}
        assert wanted <= found.keys(), f"LOST: these fail, and are in no incident: {wanted - found.keys()}"
        assert wanted >= found.keys(), f"FALSE: these do not fail, and are in an incident: {found.keys() - wanted}"
        incidents, places = Incident.objects.in_bulk(), {id: incident_id for id, _, incident_id, _ in rows}
        self.merged_into = {id: one.merged_into_id for id, one in incidents.items() if one.merged_into_id}
        self.cases = {id: Case(one, []) for id, one in incidents.items() if id not in self.merged_into}
        for fault in self.faults:
            if not fault.ended and fault.failure_id != found[fault.key]:
                # A correction can bring back a failure that had ended, together with what a person did about it.
                fault.failure_id = found[fault.key]
                fault.dismissed = next(one for one in self.faults if one.failure_id == fault.failure_id).dismissed
            before, fault.incident_id = fault.incident_id, places.get(fault.failure_id, fault.incident_id)
            if before and self.case_of(before) is not self.case_of(fault.incident_id):
                fault.moved, fault.is_news = self.now, True
            if (case := self.case_of(fault.incident_id)) and fault.failure_id in places:
                case.faults.append(fault)
        self.over_since = {id: self.over_since.get(id, self.now) for id, one in self.cases.items() if not one.open}
        if (grouping := [str(case) for case in self.cases.values() if case.failing]) != self.grouping:
            self.grouping = grouping
            self.log += [f"    ({'; '.join(grouping)})"] if grouping else []
        for case in self.cases.values():
            assert (case.row.state == "open") == bool(case.open), f"FALSE: the state of {case} is {case.row.state}"

    def _reasons(self, case, faults, is_owed=True):
        """Gives the reasons to hear of a case now, with the escalations that are due.

        A route whose address already knew of the case may escalate from then on. It owes an escalation only from
        its own first alert on.
        """
        found = self.model.reasons_to_hear(faults)
        for name, route in self.model.routes.items():
            threads = [one for one in self.threads_of(case) if ("route", name) in one.held(is_owed)]
            told = [one.since.get(("route", name), one.at) if is_owed else one.at for one in threads]
            if told and route.escalate_after and not case.row.acknowledged_at:
                found |= (
                    {("escalation", name)} if min(told) + timedelta(minutes=route.escalate_after) <= self.now else set()
                )
        return found

    def _reasons_of(self, address, reasons):
        subscribers = self.model.subscribers()
        return {one for one in reasons if subscribers.get(one) == address}

    def _hears(self, case, thread, is_owed=True):
        """Tells whether an address keeps a reason by which it heard, or has another that covers the case."""
        whole = self.model.reasons_to_hear(case.faults) if case.faults and not is_owed else ()
        return bool(self._reasons_of(thread.address, {*whole, *thread.held(is_owed)}))

    def _judge(self, message, address):
        if message.kind == "digest":
            return self._judge_summary(message, address)
        if message.kind == "at_risk":
            return self._judge_warning(message)
        case = self.case_of(message.incident_id)
        assert case, f"FALSE: {message} is about no incident"
        threads = self.threads_of(case, address)
        if message.kind == "resolved":
            return self._judge_ending(message, address, case, threads)
        if message.kind == "acknowledged":
            assert threads and case.row.acknowledged_at, f"FALSE: nobody has acknowledged {case}, or it had no page"
            return None
        assert case.open, f"FALSE: nothing fails in {case}"
        assert not self.is_quiet(case), f"FALSE: {case} is muted or in maintenance"
        environment = self.model.environment(self.model.reach({one.table for one in case.failing}))
        assert ("[dev]" in message.subject) == (environment == "dev"), f"FALSE: {case} is in {environment}"
        reasons = self._reasons_of(address, self._reasons(case, case.failing, False) | self._reasons(case, case.open))
        told = [one for one in threads if not one.is_inherited]
        if message.kind == "opened":
            assert reasons, f"FALSE: {address} has no reason to hear of {case}"
            assert not told, f"FALSE: {address} has already heard of {case}"
            self.threads = [one for one in self.threads if one not in threads]
            self.threads += (told := [Thread(address, case.row.id, self.now)])
            self.pages |= {message.thread} if address == PAGER else set()
        else:
            assert told, f"FALSE: {address} never heard that {case} had opened"
            assert reasons or any(self._hears(case, one, False) for one in told), f"FALSE: {address} has left"
            assert any(self._is_worse(case.failing, one) for one in told), f"FALSE: {case} is no worse"
            if all(one.incident_id != case.row.id for one in told):  # It has now heard of both merged incidents.
                self.threads.append(Thread(address, case.row.id, told[0].at, reasons=set(told[0].reasons)))
                told.append(self.threads[-1])
        for thread in told:
            thread.severity = max(thread.severity, severity_of(case.failing))
            thread.has_sla |= has_sla(case.failing)
            thread.since |= dict.fromkeys(reasons - thread.reasons, self.now)
            thread.reasons |= reasons
            thread.faults |= set(case.open)
        return None

    def _is_worse(self, faults, thread):
        return severity_of(faults) > thread.severity or (has_sla(faults) and not thread.has_sla)

    def _judge_ending(self, message, address, case, threads):
        assert not case.open, f"FALSE: {case} goes on"
        if address == PAGER:
            assert message.thread in self.pages, f"FALSE: {case} has no open page"
            self.pages.remove(message.thread)
        else:
            assert threads, f"FALSE: {address} never heard of {case}"
            assert not case.row.muted, f"FALSE: {case} is muted"
            assert any(self._hears(case, one, False) for one in threads), f"FALSE: {address} has left"
        # A fault may move on to another incident, but its leaving is no ending. The twins may also have parted.
        tables = self.model.names(*(one.table for one in case.faults))
        over_at = max((one.ended or one.dismissed for one in case.faults), default=self.now)
        left = {one for own in threads for one in own.faults if one.moved and not (one.ended or one.dismissed)}
        going_on = [one for one in left if one.table in tables and one.moved > over_at]
        unsaid = [one.key for one in going_on if f"/incidents/{one.incident_id}" not in message.text]
        assert not unsaid, f"FALSE: {address} was told of {unsaid}, and not where it goes on"
        last = {one.key: one for one in case.faults}.values()
        label = message.subject[1:].partition("]")[0]
        if label == "Resolved":
            assert all(label in one.endings for one in last), f"FALSE: not everything in {case} has recovered"
        elif last:
            assert any(label in one.endings or one.dismissed for one in last), f"FALSE: {case} has recovered"
        self.threads = [one for one in self.threads if one not in threads]

    def _judge_summary(self, message, address):
        assert (address, message.subject[:9]) == (DEFAULT, "[Summary]"), f"FALSE: {message}"
        for case in map(self.case_of, map(int, re.findall(r"/incidents/(\d+)", message.text))):
            assert any(one.table == MONITORED for one in case.faults), f"FALSE: {case} has no anomaly"
            assert not (case.open and self.is_quiet(case)), f"FALSE: {case} is muted or in maintenance"
            assert self.model.environment([MONITORED]) == "production", f"FALSE: {case} is outside production"
            for fault in case.faults:
                fault.summary_at = None

    def _judge_warning(self, message):
        (sla,) = (one for one in self.model.slas.values() if re.search(rf"{one.name}\b", message.subject))
        assert not (sla.paused or self.model.in_maintenance(sla.table, self.now)), f"FALSE: {sla.name} should be quiet"

    def _await_alerts(self, case):
        """Notes who must hear of a case. Somebody who subscribes after its news has gone out is owed nothing."""
        reasons = self._reasons(case, case.open) if case.open else set()
        subscribers = self.model.subscribers()
        addresses = {subscribers.get(one) for one in reasons} - {None, ""}
        self.awaited -= {
            (address, one) for address, one in self.awaited if one in case.faults and address not in addresses
        }
        for fault in case.open:
            if fault.summary_at and fault.summary_at <= self.now and self.is_quiet(case, fault.summary_at):
                fault.summary_at, fault.is_news = None, True
            if ("summary",) not in reasons:
                fault.summary_at = None
            if fault.is_news and not self.is_quiet(case):
                self.awaited |= {(address, fault) for address in addresses}
                if ("summary",) in reasons and not fault.summary_at:
                    fault.summary_at = (self.now + 2 * DELAY + timedelta(hours=16)).replace(hour=8, minute=0, second=0)
                fault.is_news = False

    def _has_lapsed(self, thread):
        """An incident that ends while it is muted, or after its recipient has left, ends without a message."""
        if (case := self.case_of(thread.incident_id)) is None:
            return True
        over_for = self.now - self.over_since.get(case.row.id, self.now)
        if (case.row.muted and thread.address != PAGER) or not self._hears(case, thread, False):
            return over_for >= DELAY / 2
        return over_for >= 2 * DELAY and not self._hears(case, thread)

    def _owed(self):
        """Describes each message that is owed and has not come."""
        found = set()
        for case in self.cases.values():
            if case.open and not self.is_quiet(case):
                found |= self._owed_of_open(case)
            elif not case.open:
                told = (one for one in self.threads_of(case) if self._hears(case, one))
                found |= {f"{one.address} must hear that {case} has ended" for one in told}
        return found

    def _owed_of_open(self, case):
        subscribers, found = self.model.subscribers(), set()
        awaited = {address for address, fault in self.awaited if fault in case.open}
        escalated = {subscribers[one] for one in self._reasons(case, case.open) if one[0] == "escalation"}
        for address in awaited | escalated:
            told = [one for one in self.threads_of(case, address) if not one.is_inherited]
            if not told:
                found.add(f"{address} must hear of {case}")
            elif address in awaited and all(self._is_worse(case.open, one) for one in told):
                found.add(f"{address} must hear that {case} is worse")
        if any(one.summary_at and one.summary_at <= self.now for one in case.open):
            found.add(f"the summary must list {case}")
        return found

    def check_grouping(self):
        """Faults of different tables never share an incident, and a miss joins the failed job that it awaits."""
        for case in self.cases.values():
            tables = {one.table for one in case.failing}
            assert not tables or tables <= self.model.names(min(tables)), f"LOST: {case} has several causes"
        failing = {one.key: one for one in self.faults if not one.ended}
        for sla in self.model.slas.values():
            miss, job = failing.get(("sla", sla.id)), failing.get(("job", sla.table))
            is_blocked = miss and job and job.began < miss.began and self.model.last_run(sla.table).failed
            if is_blocked and sla.kind in ("deadline", "freshness") and not self.model.merged:
                others = [one for one in self.case_of(miss.incident_id).faults if one.key[0] != "sla"]
                assert others, f"FALSE: {sla.name} has an incident of its own, although a failed job blocks it"
