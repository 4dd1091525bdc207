"""Tests an edit by working the check out twice in one warehouse: with the model's new SQL, and with its old."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from sqlglot import exp

from lineage.sql.diff import sql_diff
from lineage.sql.rebuilt.queries import Rebuilt, rebuild
from lineage.sql.rebuilt.templates import fill, slots
from observe.common.wording import counted
from observe.tracing.answer import Finding
from observe.tracing.evidence import followed
from observe.tracing.following.failing import Failing
from observe.tracing.following.inquiry import Inquiry
from observe.tracing.following.needs import columns_of
from observe.tracing.following.routes import Stop
from observe.tracing.rows import Write
from observe.warehouses.errors import NoAnswerError
from observe.warehouses.lookups import checksum

MOST_EDITS = 8
MOST = 0.5  # An edit accounts for the failure if the old SQL removes at least this share of the failing rows.


class Outcome(NamedTuple):
    rows: int
    checksum: int


def edit_of(stop: Stop) -> str | None:
    """Gives the diff between a model's SQL while the data was good and the SQL of the version that was read."""
    log, good, read = stop.state.log, stop.good_write, stop.state.write
    if not (good and read and log.sql(good) and log.sql(read)) or log.sql(good) == log.sql(read):
        return None
    lineage = log.lineage(read)
    if not lineage.inputs:  # The dates in a calendar's SQL are all that it has.
        return sql_diff(log.sql(good), log.sql(read), lineage.recipe.dialect)
    return log.parameters(read.job_id).diff(log.sql(good), log.sql(read), lineage.recipe.dialect)


class Replay:
    def __init__(self, stops: dict[int, Stop], failing: Failing, inquiry: Inquiry) -> None:
        self.stops, self.failing, self.inquiry = stops, failing, inquiry

    def findings(self) -> Iterator[Finding]:
        edited = [key for key, stop in self.stops.items() if not stop.is_source and edit_of(stop)]
        testable = [key for key in edited if self._is_testable(key)][:MOST_EDITS]
        found = [one for key in testable if (one := self._test([key]))]
        # An edit to a macro can break a check through each of several models, so that undoing one is not enough.
        if len(testable) > 1 and all(one.defect != followed.EDIT.name for one in found):
            together = self._test(testable)
            if together and together.defect == followed.EDIT.name:
                mattering = [one for one in found if one.verdict == "present"]
                first = int(max(mattering, key=lambda one: one.share).dataset_id) if mattering else testable[-1]
                found = list(filter(None, [self._test(sorted(testable, key=first.__ne__))]))
        yield from found

    def _is_testable(self, key: int) -> bool:
        """An edit to the filter by which an incremental model picks its new rows leaves no trace in a whole build."""
        old, new = (self._query(key, one)[0] for one in (self.stops[key].good_write, self.stops[key].state.write))
        return bool(old.sql and new.sql) and old.filters == new.filters

    def _test(self, edited: list[int]) -> Finding | None:
        """Gives a finding about the first of these models, or None if the new SQL does not give failing rows again."""
        for keeps_increments in (False, True):
            with suppress(NoAnswerError):
                new = self._outcome(edited, False, keeps_increments)
                if new.rows and (keeps_increments or self.failing.selects_rows or new == self._stored()):
                    return self._judge(edited, new, self._outcome(edited, True, keeps_increments))
        return None

    def _judge(self, edited: list[int], new: Outcome, old: Outcome) -> Finding:
        stop, table = self.stops[edited[0]], self.inquiry.name(edited[0])
        which = table + (f" and {counted(len(edited) - 1, 'other model')}" if edited[1:] else "")
        if old == new:
            text = f"the check gives the same result with the old SQL of {which}"
            return self.inquiry.finding(followed.HARMLESS_EDIT, stop.path, text)
        column = self._edited_column(stop)
        path, share = (*stop.path[:-1], (edited[0], column)), 1 - old.rows / new.rows
        summary = f"A change to the SQL of {table} broke {f'`{column}`' if column else 'its rows'}."
        if share < MOST or not self.failing.selects_rows:
            text = f"the check gives another result with the old SQL of {which}"
            if (
                share <= 0 and new.rows > 1 and self.failing.selects_rows
            ):  # The edit changes failing rows that would have failed without it.
                return self.inquiry.finding(
                    followed.HARMLESS_EDIT, stop.path, f"as many rows fail with the old SQL of {which}"
                )
            return self.inquiry.finding(followed.EDIT_MATTERS, path, text, summary, share=share if share > 0 else 1.0)
        text = f"on the same data, the check fails on {counted(new.rows, 'row')} with the new SQL of {which}, and on "
        text += f"{old.rows or 'none'} with the old"
        return self.inquiry.finding(followed.EDIT, path, text, summary, share=share, whole_rows=column is None)

    def _edited_column(self, stop: Stop) -> str | None:
        good, new = stop.good_write, stop.lineage
        assert good
        assert new
        old = stop.state.log.lineage(good)
        for column in (column for route in stop.routes.values() for column in columns_of(route.needs)):
            before, after = old.value(column), new.value(column)
            if before and after and before.shape != after.shape and new.inputs:
                return column
        return None

    def _stored(self) -> Outcome:
        return self._ask(self.failing.sql(self.inquiry))

    def _outcome(self, edited: Collection[int], is_old: bool, keeps_increments: bool) -> Outcome:
        """Builds, inside one query, the edited models and every model between them and the check.

        An incremental model is built whole, or else left as it is stored, since its history can be what fails.
        """
        built: dict[int, str | None] = {}

        def table(key: int) -> str | None:
            """Gives None for a table that is read as it is stored."""
            if key in built or not (stop := self.stops.get(key)) or not stop.lineage:
                return built.get(key)
            built[key] = None
            inputs = {one: table(one) for one in stop.lineage.inputs}
            if key in edited or any(inputs.values()):
                query, ids = self._query(key, stop.good_write if is_old and key in edited else stop.state.write)
                if not query.sql:
                    raise NoAnswerError("a model's SQL cannot be rebuilt")
                if key in edited or not (query.filters and keeps_increments):
                    built[key] = self.inquiry.step(filled(query, ids), "model")
            return built[key]

        def filled(query: Rebuilt, ids: list[int]) -> str:
            return fill(query.sql, lambda place: table(ids[int(place)]) or self.inquiry.source(ids[int(place)]))

        if not slots(sql := filled(self.failing.query, self.failing.ids)):
            raise NoAnswerError("the check reads no model that was built again")
        return self._ask(sql)

    def _ask(self, sql: str) -> Outcome:
        inquiry = self.inquiry
        row = inquiry.text(*(f"q.{inquiry.quoted(name)}" for name in self.failing.query.columns))
        total = f"SUM({checksum(inquiry.dialect, exp.Var(this=row)).sql(inquiry.dialect)})"
        return Outcome(*inquiry.counts(["COUNT(*)", total], f"({sql}) q"))

    def _query(self, key: int, write: Write | None) -> tuple[Rebuilt, list[int]]:
        """A query that loads only a part of its table says nothing of the rest."""
        log = self.stops[key].state.log
        if not write or key not in self.inquiry.tables:
            return Rebuilt(), []
        setting, ids = self.inquiry.setting(log.lineage(write).inputs, key)
        query = rebuild(log.sql(write), setting)
        return query if query.filters or log.mode(write) in ("replace", "view", "") else Rebuilt(), ids
