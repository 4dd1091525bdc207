"""Asks of one source whether something new in it accounts for the failing rows."""

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import Any, get_args

from django.utils.functional import cached_property

from lineage.events.datasets import column_key
from observe.common.wording import counted
from observe.monitors.wording import column_change
from observe.tracing.answer import Finding
from observe.tracing.evidence import Kind, followed
from observe.tracing.following.changes import Change, Changes, column_changes, good_profile, row_changes
from observe.tracing.following.failing import Failing
from observe.tracing.following.feeding import PLAIN, Compared, Fed, Feeding, Oddity, Sort
from observe.tracing.following.inquiry import Inquiry
from observe.tracing.following.needs import EXTRA, LOST, Needs, Part, columns_of, merged
from observe.tracing.following.routes import Route, Stop
from observe.tracing.following.selections import Gap, Selection, gap_of
from observe.warehouses.errors import NoAnswerError

MOST = 0.5  # Something accounts for the failing rows if it feeds at least this share of them.
CHANCE = 0.3  # Touched rows are telling if as many others would reach the failing rows less often than this.
MANY_ROWS = 10  # A change to this many rows is no routine correction.
FEW = 0.4
DEPENDS = "and the failure depends on that"


def schema_finding(stop: Stop, inquiry: Inquiry) -> Finding | None:
    key, needs = stop.state.dataset_id, _needs(list(stop.routes.values()))
    changes = {column_key(one.name): one for one in column_changes(stop.state, inquiry)}
    column = next((one for one in columns_of(needs) if one in changes and changes[one].before is not None), None)
    if not column:
        return None
    text = f"in {inquiry.name(key)}, {column_change(changes[column])}"
    new = [f"`{one.name}`" for one in changes.values() if one.before is None]
    text += f", and {new[0]} is new" if len(new) == 1 and changes[column].after is None else ""
    path, summary = (*stop.path[:-1], (key, column)), f"The schema of {inquiry.name(key)} changed at `{column}`."
    return inquiry.finding(followed.SCHEMA, path, text, summary, sql="")


def data_finding(stop: Stop, failing: Failing, inquiry: Inquiry) -> Finding | None:
    """Gives the best explanation that the source holds, or says that it holds none where that is known."""
    key, changes = stop.state.dataset_id, row_changes(stop.state, inquiry)
    keyed = [route for route in stop.routes.values() if route.selection]
    found: list[Finding] = []
    for routes in filter(None, [keyed, [route for route in stop.routes.values() if not route.selection]]):
        found += _Source(stop, routes, changes, failing, inquiry).findings()
    if found:
        return max(found, key=lambda one: (followed.KINDS[one.defect].strength, round(one.share, 1)))
    # A later write may have mended the table.
    if changes and changes.is_complete and good_profile(stop.state) and not stop.state.successor:
        text = f"no unusual change to {inquiry.name(key)} reaches the failure"
        return inquiry.finding(followed.UNTOUCHED, stop.path, text, sql="")
    return None


def _needs(routes: list[Route]) -> Needs:
    return reduce(merged, (route.needs for route in routes), {})


class _Source:
    """Either all the routes have a selection, or none has."""

    def __init__(
        self, stop: Stop, routes: list[Route], changes: Changes | None, failing: Failing, inquiry: Inquiry
    ) -> None:
        self.routes, self.changes, self.failing, self.inquiry = routes, changes, failing, inquiry
        self.key, self.needs, self.good = stop.state.dataset_id, _needs(routes), good_profile(stop.state)
        self.feeding = Feeding(self.key, [one.selection for one in routes if one.selection], self.needs, inquiry)
        self.table, self.is_keyed = inquiry.name(self.key), bool(self.feeding.selections)
        self.numbered = failing.numbered if self.is_keyed else 1

    def findings(self) -> Iterator[Finding]:
        """Of two findings that are as strong, the earlier says more."""
        if changes := self.changes:
            yield from self._changed(changes)
            yield from self._repeated(changes)
            yield from self._added(changes)
            yield from self._removed(changes.removed.rows if changes.removed.is_unusual else 0)
        else:
            yield from self._odd(are_new=False)
            yield from self._removed(
                self.good.rows - self._compared.feeding - self._compared.others if self.good else 0
            )
        yield from self._unmatched()

    def _finding(self, kind: Kind, column: str | None, text: str, summary: str, **fields: Any) -> Finding:
        route = next((one for one in self.routes if column in one.needs), self.routes[0])
        return self.inquiry.finding(kind, (*route.below, (self.key, column)), text, summary, **fields)

    @cached_property
    def _fed(self) -> Fed:
        changes = self.changes
        assert changes
        return self.feeding.fed(changes.present.key or changes.present.types)

    @cached_property
    def _compared(self) -> Compared:
        return self.feeding.compare(self.good, self.numbered)

    @cached_property
    def _oddities(self) -> list[Oddity]:
        """The traits that account for most failing rows, the most telling first."""
        found = [one for one in self._compared.oddities if one.covered >= MOST * self.numbered]
        return sorted(found, key=lambda one: (not one.is_new, get_args(Sort).index(one.trait.sort)))

    def _covered(self, change: Change) -> int:
        """Counts the numbered failing rows that the touched rows feed. Unnamed rows are taken to be like the named."""
        if not self.is_keyed or not change.keys:
            return int(change.rows > 0)
        numbers = {number for key in change.keys for number in self._fed.rows.get(key, ())} - {0}
        return min(round(len(numbers) * max(change.rows / len(change.keys), 1)), self.numbered)

    def _is_telling(self, change: Change) -> bool:
        """A few touched rows prove nothing by feeding the failing rows if most untouched rows would have, too."""
        changes = self.changes
        assert changes
        rows = self._fed.rows
        others = [key for key in rows if key not in change.keys and len(rows[key] - {0}) >= MOST * self.numbered]
        untouched = max(len(changes.present.groups) - len(change.keys), 1)
        return change.rows >= MANY_ROWS or 1 - (1 - len(others) / untouched) ** change.rows < CHANCE

    def _of_change(self, kind: Kind, change: Change, column: str | None, what: str, **fields: Any) -> Iterator[Finding]:
        if not (change.rows and (covered := self._covered(change))):
            return
        share, reach = covered / self.numbered, self.failing.words(covered)
        odd = next((one for one in self._oddities if one.trait.column == column), None) if share >= MOST else None
        what += f", and now {odd.trait.words}" if odd and kind is followed.CHANGED else ""
        text = f"since the data was good, {what}, " + (f"which reaches {reach}" if self.is_keyed else DEPENDS)
        if not (change.is_unusual or (odd and odd.is_new)):
            kind = followed.ADDED
        elif not self.is_keyed or share < MOST or not ((odd and odd.is_new) or self._is_telling(change)):
            kind = followed.TOUCHED
        if kind is not followed.ADDED or (self.is_keyed and share >= MOST):
            sql = self._fed.sql if self.is_keyed else ""
            yield self._finding(kind, column, text, f"{what}.", share=share, sql=sql, **fields)

    def _changed(self, changes: Changes) -> Iterator[Finding]:
        columns = [column for column in columns_of(self.needs) if self._covered(changes.changed(column))]
        odd = [one.trait.column for one in self._oddities] if columns[1:] else []
        for column in sorted(columns, key=[*odd, *columns].index):
            change = changes.changed(column)
            what = f"{self.inquiry.name(self.key, column)} was changed in {counted(change.rows, 'row')}"
            yield from self._of_change(followed.CHANGED, change, column, what)

    def _repeated(self, changes: Changes) -> Iterator[Finding]:
        if EXTRA in self.needs:
            key, change = changes.present.key, changes.repeated
            same = " and ".join(f"`{name}`" for name in key) or "values"
            what = f"{self.table} gained {counted(change.rows, 'row')} with the same {same} as another"
            yield from self._of_change(followed.REPEATED, change, next(iter(key), None), what, whole_rows=True)

    def _removed(self, count: int) -> Iterator[Finding]:
        if LOST not in self.needs or count <= 0:
            return
        # A row whose key was changed, or a row of a table with no key, counts as one removed and one added.
        key = self.changes.present.key if self.changes else ()
        added = self.changes.added if self.changes else Change(0, set(), False)
        is_unclear = added.rows >= count / 2 and (added.is_unusual or not key)
        replaced = self.changes.replaced if self.changes else []
        column = (
            next(iter(replaced or key)) if is_unclear and added.rows >= count and len(replaced or key) == 1 else None
        )
        what = f"{self.table} lost {'or changed ' * is_unclear}{counted(count, 'row')}"
        what = f"{self.inquiry.name(self.key, column)} was changed in {counted(count, 'row')}" if column else what
        sought = [(self.key, one) for one in self.feeding.selections if one.referrer]
        for table_id, selection in dict.fromkeys([*sought, *(one for route in self.routes for one in route.sought)]):
            if gap := self._gap(table_id, selection):
                lacking = "it" if table_id == self.key else self.inquiry.name(table_id)
                text = f"since the data was good, {what}, and {lacking} {self._lacks(selection, gap)}"
                share = gap.failing / self.numbered
                yield self._finding(
                    followed.REMOVED, column, text, f"{what}.", share=share, sql=gap.sql, whole_rows=True
                )
                return
        text = f"since the data was good, {what}, {DEPENDS}"
        yield self._finding(followed.TOUCHED, column, text, f"{what}.", sql="", whole_rows=True)

    def _added(self, changes: Changes) -> Iterator[Finding]:
        change = changes.added
        if not change.rows or (covered := self._covered(change)) < MOST * self.numbered:
            return
        yield from self._odd(are_new=True)
        values = [column for column in columns_of(self.needs) if self.needs[column] is Part.VALUE]
        is_replaced = changes.removed.is_unusual
        if (self.is_keyed or is_replaced) and (values or is_replaced or EXTRA in self.needs):
            # A row whose key was changed counts as one removed and one added.
            keys = [one for one in changes.present.key if one in self.needs] if is_replaced else []
            column = next((own[0] for own in (keys, values) if len(own) == 1), None)
            text = f"since the data was good, {self.table} gained {counted(change.rows, 'row')}, "
            text += f"which reaches {self.failing.words(covered)}" if self.is_keyed else DEPENDS
            summary = f"New rows of {self.table} brought bad data" + (f" in `{column}`." if column else ".")
            # New rows say less if they are only a few of the rows that feed the failing ones.
            is_few = self.is_keyed and len(change.keys & self._fed.rows.keys()) < MOST * len(self._fed.rows)
            fields = {"share": covered / self.numbered * (FEW if is_few else 1), "whole_rows": EXTRA in self.needs}
            kind, sql = followed.TOUCHED if is_replaced else followed.ADDED, self._fed.sql if self.is_keyed else ""
            yield self._finding(kind, column, text, summary, sql=sql, **fields)

    def _odd(self, are_new: bool) -> Iterator[Finding]:
        """`are_new` says that new rows are known to feed the failing rows."""
        for one in self._oddities:
            what = f"{self.inquiry.name(self.key, one.trait.column)} {one.trait.words} in {counted(one.rows, 'row')}"
            text = what + f" that feed{'s' * (one.rows == 1)} {self.failing.words(one.covered)}" * self.is_keyed
            if self._compared.others and one.trait.sort != "unseen":
                text += f", and in {_some(one.others)} of the {self._compared.others:,} others"
            text += "; it had no such rows when the data was good" if one.is_new else ""
            fields = {"share": one.covered / self.numbered, "whole_rows": one.trait.sort == "repeat"}
            kind = self._odd_kind(one, are_new)
            yield self._finding(kind, one.trait.column, text, f"{what}.", sql=self._compared.sql, **fields)

    def _odd_kind(self, one: Oddity, are_new: bool) -> Kind:
        sort = one.trait.sort
        # A new key that finds no match may be right, and missing from the other table.
        is_key = self.needs.get(one.trait.column) is not Part.VALUE or self.failing.seeks_matches
        if not self.is_keyed or (sort == "unseen" and is_key):
            return followed.UNLIKE if one.is_new else followed.ADDED if are_new else followed.APART
        if one.is_new or (are_new and sort != "far"):
            return followed.NEW_VALUES
        if sort in PLAIN and not one.others:
            return followed.ONLY_THERE
        return followed.UNLIKE

    def _unmatched(self) -> Iterator[Finding]:
        for selection in (one for one in self.feeding.selections if one.referrer and LOST in self.needs):
            if (gap := self._gap(self.key, selection)) and gap.others:
                summary = f"{self.table} lacks rows that {self.inquiry.name(selection.referrer or 0)} refers to."
                kind = followed.UNMATCHED if self._may_be_behind(selection) else followed.NEVER_HAD
                fields = {"share": gap.failing / self.numbered, "sql": gap.sql, "whole_rows": True}
                yield self._finding(kind, None, f"{self.table} {self._lacks(selection, gap)}", summary, **fields)
                return

    def _may_be_behind(self, selection: Selection) -> bool:
        """A lookup that is loaded as usual and still lacks a key was more likely asked for a wrong one."""
        if not (changes := self.changes):
            return True
        holds_children = not set(changes.present.key) <= set(selection.columns())
        return changes.usually_grows and (holds_children or not changes.since_good[0].added)

    def _gap(self, table_id: int, selection: Selection) -> Gap | None:
        with suppress(NoAnswerError):
            gap = gap_of(selection, table_id, self.inquiry)
            return gap if gap.stands_out and gap.failing >= MOST * self.numbered else None
        return None

    def _lacks(self, selection: Selection, gap: Gap) -> str:
        text = f"lacks {counted(gap.keys, 'key')} behind {self.failing.words(gap.failing)}"
        others = f"{_some(gap.other_keys)} of the {gap.others:,} other keys"
        return text + f", and {others} that {self.inquiry.name(selection.referrer or 0)} refers to" * bool(gap.others)


def _some(count: int) -> str:
    return f"{count:,}" if count else "none"
