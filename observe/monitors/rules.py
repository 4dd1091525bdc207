"""The fields of a monitor rule, and the settings that the rules give each monitor."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from lineage.store.rows import datasets_of
from observe.common.fields import NAME, Entry, Field, Subject, choice
from observe.common.inputs import InputError, Place, parse_flag
from observe.monitors.models import MonitorRule
from observe.monitors.terms import COLUMN_KINDS, MonitorKind, Sensitivity
from observe.quality.terms import Severity, worst
from observe.scope.naming import Naming
from observe.scope.selector import ANY, KINDS, Selector
from observe.scope.specs import DATASETS, JOBS, NAMESPACES

UNSET = "As other rules say"
SETTINGS = [
    Field(
        "enabled",
        "Monitor",
        parse=parse_flag,
        json_type=bool,
        choices=lambda: {"true": "On", "false": "Off"},
        placeholder=UNSET,
    ),
    choice(
        "sensitivity", dict(Sensitivity.choices), help="A change applies from the next value on.", placeholder=UNSET
    ),
    choice(
        "severity",
        {value: label for value, label in Severity.choices if value != Severity.INFO},
        help="From error up, an anomaly sets the status of its table, closes gates and holds SLAs back.",
        placeholder=UNSET,
    ),
]
PLACES = [
    Subject("dataset", "One dataset", "Its name, or: name in namespace."),
    Subject("job", "One job"),
    replace(DATASETS, as_text=True),
    replace(JOBS, help="For duration monitors.", as_text=True),
    NAMESPACES,
]
RULE_FIELDS = [
    NAME,
    *SETTINGS,
    choice("kinds", dict(MonitorKind.choices), help="With none, it covers all.", many=True),
    *PLACES,
]


class MonitorSettings(NamedTuple):
    enabled: bool = True
    sensitivity: str = Sensitivity.NORMAL.value
    severity: str = Severity.WARNING.value


DEFAULTS = MonitorSettings()


def read_rule(data: object, place: Place = ()) -> MonitorRule:
    """Returns a rule that is not yet saved."""
    entry = Entry(data, place, RULE_FIELDS)
    rule = MonitorRule(**entry.values)
    if rule.on and sum(bool(entry.data.get(field.key)) for field in PLACES) > 1:
        raise entry.error(rule.on, "A rule that names one dataset or job can have no other, and no patterns.")
    if not any(field.key in entry for field in SETTINGS):
        raise InputError(place, "A rule needs at least one of enabled, sensitivity and severity.")
    return rule


class Rules:
    """The rules for the monitors of the datasets and jobs with these ids.

    For each setting, a rule for one table beats a pattern, a pattern beats a namespace, and a rule that names kinds
    beats a rule that does not.
    """

    def __init__(self, ids: Collection[int]) -> None:
        rules = sorted(
            MonitorRule.objects.all(),
            key=lambda rule: (
                bool(rule.on),
                bool(rule.datasets or rule.jobs),
                bool(rule.namespaces),
                bool(rule.kinds),
                rule.name,
            ),
        )
        naming, merged = Naming(ids), datasets_of([rule.subject for rule in rules if rule.subject])
        self._covered = [
            (rule, {merged.get(rule.subject, rule.subject)} if rule.subject else _selected(rule, naming))
            for rule in rules
        ]

    def matching(self, subject: int, *kinds: str) -> list[MonitorRule]:
        """Lists the rules for any of these kinds of monitor on a dataset or job, the weakest first."""
        wanted = {*kinds, *COLUMN_KINDS} if kinds == (MonitorKind.COLUMN,) else set(kinds)
        return [rule for rule, ids in self._covered if subject in ids and (not rule.kinds or wanted & {*rule.kinds})]

    def settings(self, subject: int, kind: str) -> MonitorSettings:
        """A column's monitor is on if either of its kinds of anomaly is, and has the worse of their severities."""
        if kind != MonitorKind.COLUMN:
            return self.settings_for(subject, kind)
        both = [self.settings_for(subject, own, kind) for own in COLUMN_KINDS]
        on = [one for one in both if one.enabled] or both
        return on[-1]._replace(severity=worst([one.severity for one in on]))

    def settings_for(self, subject: int, *kinds: str) -> MonitorSettings:
        found = DEFAULTS
        for rule in self.matching(subject, *kinds):
            found = MonitorSettings(
                found.enabled if rule.enabled is None else rule.enabled,
                rule.sensitivity or found.sensitivity,
                rule.severity or found.severity,
            )
        return found


def _selected(rule: MonitorRule, naming: Naming) -> set[int]:
    """A rule with no pattern for datasets or jobs covers everything in its namespaces."""
    selectors = [Selector(kind, getattr(rule, kind) if rule.datasets or rule.jobs else [ANY]) for kind in KINDS]
    return {key for selector in selectors for key in naming.matching(selector, rule.namespaces)}
