"""Asks Lineage Observe for a table's quality, and decides whether a pipeline may use the table."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Any

from dateutil.parser import isoparse

from lineage_observe_client import server
from lineage_observe_client.errors import InputError, describe
from lineage_observe_client.results import Dataset

SEVERITIES = ("info", "warning", "error", "fatal")
ALLOWANCES = ("unknown", "unchecked", "execution-error", "unavailable")
# "untrusted" covers the reasons whose verdict is "no", and "any" covers all. The rest are the server's kinds of reason.
REFUSALS = ("untrusted", "any", "failed-writer", "dropped", "incident", "upstream-incident", "written-since-checked")


@dataclass(frozen=True)
class Question:
    """The query of `GET /api/v1/quality`."""

    dataset: Dataset
    since: str | None = None
    until: str | None = None
    check: Sequence[str] = ()
    column: Sequence[str] = ()
    category: Sequence[str] = ()
    dimension: Sequence[str] = ()
    tool: Sequence[str] = ()
    partitions: str = "all"
    timeout: int = 10

    def __post_init__(self) -> None:
        if not 0 <= self.timeout <= 60:
            raise InputError(f"The timeout must be from 0 to 60 seconds, not {self.timeout}")


@dataclass(frozen=True)
class Policy:
    fail_at: str = "error"
    refuse_suspect: bool = False
    max_age: timedelta | None = None
    max_check_age: timedelta | None = None
    allow: Collection[str] = ()
    refuse: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.fail_at not in SEVERITIES:
            raise InputError(f"fail_at must be one of {', '.join(SEVERITIES)}, not {self.fail_at!r}")
        if not set(self.allow) <= set(ALLOWANCES):
            raise InputError(f"allow must be a list out of {', '.join(ALLOWANCES)}, not {self.allow!r}")
        if not set(self.refuse) <= set(REFUSALS):
            raise InputError(f"refuse must be a list out of {', '.join(REFUSALS)}, not {self.refuse!r}")


@dataclass
class Verdict:
    dataset: Dataset
    status: str | None = None
    reasons: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        return not self.reasons

    @property
    def summary(self) -> str:
        if self.is_open:
            return f"The gate is open for {self.dataset.name}" + (f" (status {self.status})" if self.status else "")
        return f"The gate is closed for {self.dataset.name}: {'; '.join(self.reasons)}"


class _NoAnswer(Exception):
    def __init__(self, allowance: str, reason: str) -> None:
        super().__init__(reason)
        self.allowance = allowance


def decide(url: str, token: str, question: Question, policy: Policy) -> Verdict:
    """Decides whether the gate opens. A wrong address, token or filter raises InputError, whatever is allowed."""
    verdict = Verdict(question.dataset)
    try:
        quality = _ask(url, token, question)
        verdict.status = quality["status"]
        verdict.details += _details(quality)
        reasons_to_close = list(_reasons_to_close(quality, policy))
    except _NoAnswer as error:
        reasons_to_close = [(error.allowance, str(error))]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The reply is not that of a Lineage Observe server: {describe(error)}") from None
    for allowance, reason in reasons_to_close:
        if allowance in policy.allow:
            verdict.details.append(f"Allowed: {reason}")
        else:
            verdict.reasons.append(reason)
    return verdict


def _ask(url: str, token: str, question: Question) -> Any:
    query = asdict(question)
    query.update(query.pop("dataset")._asdict())
    try:
        return server.get(url, token, "quality", query, question.timeout)
    except server.NotFound:
        raise _NoAnswer("unknown", f"the server knows no such table in {question.dataset.namespace}") from None
    except server.Unavailable as error:
        raise _NoAnswer("unavailable", str(error)) from None


def _reasons_to_close(quality: Mapping[str, Any], policy: Policy) -> Iterator[tuple[str | None, str]]:
    """Yields each reason to close the gate, as a pair of the allowance that waives it (if any) and the reason."""
    worst = quality["highest_severity"]
    by_monitor = any(anomaly["severity"] == worst for anomaly in quality.get("anomalies", ()))
    failed = "a monitor found an anomaly" if by_monitor else "a check failed"
    if worst and SEVERITIES.index(worst) >= SEVERITIES.index(policy.fail_at):
        yield None, f"{failed} at severity {worst}"
    if broken := quality["counts"]["execution_error"]:
        yield "execution-error", f"{broken} of its checks could not run"
    if quality["status"] == "unchecked":
        yield "unchecked", "no check result matches"
    if policy.refuse_suspect and quality["suspect"]:
        yield None, "an upstream incident makes it suspect"
    if policy.refuse and "trust" not in quality:
        raise InputError("The server gives no reasons to refuse on. Upgrade it")
    for reason in quality["trust"]["reasons"] if policy.refuse else ():
        if {"any", reason["kind"], "untrusted" if reason["verdict"] == "no" else "any"} & set(policy.refuse):
            yield reason["kind"], reason["text"].replace("`", "").rstrip(".")
    for limit, time, verb in [
        (policy.max_age, quality["last_written_at"], "written"),
        (policy.max_check_age, quality["last_checked_at"], "checked"),
    ]:
        if limit is None:
            continue
        if time is None:
            yield None, f"it is not known to have been {verb}"
        elif (age := datetime.now(timezone.utc) - isoparse(time)) > limit:
            yield None, f"it was last {verb} {timedelta(seconds=round(age.total_seconds()))} ago (limit {limit})"


def _details(quality: Mapping[str, Any]) -> Iterator[str]:
    if trust := quality.get("trust"):
        yield f"Can it be trusted? {trust['verdict'].capitalize()}"
        yield from (f"  - {reason['text'].replace('`', '')}" for reason in trust["reasons"][:10])
    incidents = {}
    for check in quality["failed_checks"]:
        outcome = "Could not run" if check["status"] == "error" else f"Failed ({check['severity']})"
        facts = [f"{key} {check[key]}" for key in ("column", "partition", "expected", "actual") if check.get(key)]
        label = (check.get("label") or check["name"]).replace("`", "")
        yield f"{outcome}: {'; '.join(filter(None, [label, *facts, check.get('message')]))}"
        if incident := check.get("incident"):
            incidents[incident["id"]] = incident
    for anomaly in quality.get("anomalies", ()):
        yield f"Anomaly ({anomaly['severity']}): {anomaly['sentence'].replace('`', '')} {anomaly['url']}"
    incidents.update({incident["id"]: incident for incident in quality["upstream_incidents"]})
    for incident in incidents.values():
        yield f"Incident: {incident['title']} {incident['url']}"
        if origin := incident["origin"]:
            yield f"  Began at {_place(origin)}: {origin['cause']}, confidence {origin['confidence']}"
            yield from (f"  - {sentence}" for sentence in origin["evidence"])
    yield f"Table: {quality['url']}"


def _place(origin: Mapping[str, Any]) -> str:
    dataset = origin["dataset"] and ".".join(filter(None, [origin["dataset"]["name"], origin["column"]]))
    job = origin["job"] and f"job {origin['job']['name']}"
    return " in ".join(filter(None, [dataset, job])) or "an unknown place"
