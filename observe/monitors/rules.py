"""Reads the rules that people write for monitors, and finds the settings that they give one monitor."""

from typing import NamedTuple

from lineage.core.ids import job_id
from lineage.store.rows import datasets_of
from observe.common.inputs import Fields, InputError, Place, choice_of, parse_flag, parse_name, read_reference
from observe.common.patterns import name_matches, namespace_matches
from observe.monitors.models import MonitorRule
from observe.monitors.terms import MonitorKind, Sensitivity
from observe.quality.terms import Severity

LISTS = ["datasets", "jobs", "namespaces"]
SETTINGS = ["enabled", "sensitivity", "severity"]
RULE_KEYS = ["name", *MonitorRule.On.values, *LISTS, "kinds", *SETTINGS]
SEVERITIES = [Severity.WARNING.value, Severity.ERROR.value, Severity.FATAL.value]


class MonitorSettings(NamedTuple):
    enabled: bool = True
    sensitivity: str = Sensitivity.NORMAL.value
    severity: str = Severity.WARNING.value


DEFAULTS = MonitorSettings()


class Watched(NamedTuple):
    """The dataset or the job that a monitor is on."""

    id: int
    namespace: str
    name: str


def read_rule(data: object, place: Place = ()) -> MonitorRule:
    """Returns a rule that is not yet saved."""
    fields = Fields(data, place, RULE_KEYS)
    rule = MonitorRule(
        name=fields.need("name", parse_name),
        **{key: fields.many(key, str) for key in LISTS},
        kinds=fields.many("kinds", choice_of(MonitorKind.values)),
        enabled=fields.get("enabled", parse_flag, None),
        sensitivity=fields.get("sensitivity", choice_of(Sensitivity.values), ""),
        severity=fields.get("severity", choice_of(SEVERITIES), ""),
    )
    if named := [key for key in MonitorRule.On.values if key in fields]:
        if len(named) > 1 or rule.datasets or rule.jobs or rule.namespaces:
            raise fields.error(named[0], "A rule that names one dataset or job can have no other, and no patterns.")
        rule.on, reference = named[0], read_reference(fields.data[named[0]], (*place, named[0]))
        rule.subject = job_id(*reference) if rule.on == MonitorRule.On.JOB else reference.id
        rule.subject_namespace, rule.subject_name = reference
    if not any(key in fields for key in SETTINGS):
        raise InputError(place, "A rule needs at least one of enabled, sensitivity and severity.")
    return rule


def write_rule(rule: MonitorRule) -> dict[str, object]:
    """Returns the data that `read_rule` reads back as the same rule."""
    subject = {rule.on: {"namespace": rule.subject_namespace, "name": rule.subject_name}} if rule.on else {}
    values = {key: getattr(rule, key) for key in ["name", *LISTS, "kinds", *SETTINGS]}
    return {key: None if value == "" else value for key, value in values.items()} | subject


class Rules:
    """For each setting, a rule for one table beats a pattern, and one that names kinds beats one that does not."""

    def __init__(self) -> None:
        self._rules = sorted(
            MonitorRule.objects.all(),
            key=lambda rule: (
                bool(rule.on),
                bool(rule.datasets or rule.jobs),
                bool(rule.namespaces),
                bool(rule.kinds),
                rule.name,
            ),
        )
        self._datasets = datasets_of([rule.subject for rule in self._rules if rule.subject])

    def matching(self, watched: Watched, kind: str) -> list[MonitorRule]:
        """Lists the rules for this monitor, the weakest first."""
        return [
            rule for rule in self._rules if (not rule.kinds or kind in rule.kinds) and self._covers(rule, watched, kind)
        ]

    def settings(self, watched: Watched, kind: str) -> MonitorSettings:
        found = DEFAULTS
        for rule in self.matching(watched, kind) if self._rules else ():
            found = MonitorSettings(
                found.enabled if rule.enabled is None else rule.enabled,
                rule.sensitivity or found.sensitivity,
                rule.severity or found.severity,
            )
        return found

    def _covers(self, rule: MonitorRule, watched: Watched, kind: str) -> bool:
        if rule.subject:
            return self._datasets.get(rule.subject, rule.subject) == watched.id
        if rule.namespaces and not namespace_matches(watched.namespace, rule.namespaces):
            return False
        patterns = rule.jobs if kind == MonitorKind.DURATION else rule.datasets
        return not (rule.jobs or rule.datasets) or name_matches(watched.name, patterns)
