"""Picks the rows of a table that feed the failing rows, and carries that choice through a query to its inputs."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lineage.core.pairs import grouped
from lineage.sql.rebuilt.templates import fill, operand, slot, slots
from lineage.sql.rebuilt.ties import Link, ReadTerm, Ties
from observe.tracing.following.inquiry import Inquiry

MOST_KEYS = 12


class Match(NamedTuple):
    term: str  # Its slots are columns of the selected table.
    key: str  # The term equals this column of the keys.


class Selection(NamedTuple):
    """The rows of a table whose terms equal a row of some keys.

    Each row of the keys has the number `f` of the failing row that it comes from.
    """

    keys: str  # This is the slot of a step.
    matches: tuple[Match, ...]
    referrer: int | None = None  # The keys are those by which this table's rows are joined to the selected rows.
    all_keys: str = ""  # This step has the same keys for all rows, whether or not they feed a failing row.

    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for match in self.matches for column in slots(match.term)))

    def key_columns(self) -> str:
        return ", ".join(dict.fromkeys(match.key for match in self.matches))

    def condition(self, dataset_id: int, inquiry: Inquiry) -> str:
        """Compares the row `t` with the keys `k`: as the join did, or else so that a null equals a null."""
        terms = [inquiry.term(operand(match.term), dataset_id) for match in self.matches]
        keys = [f"k.{match.key}" for match in self.matches]
        if self.referrer:
            return " AND ".join(f"{term} = {key}" for term, key in zip(terms, keys, strict=True))
        return f"{inquiry.text(*terms)} = {inquiry.text(*keys)}"

    def rows(self, dataset_id: int, inquiry: Inquiry) -> str:
        """Gives a FROM clause in which `t` is a selected row, and `k.f` a failing row that it feeds."""
        keys = f"(SELECT DISTINCT f, {self.key_columns()} FROM {self.keys}) k"
        return f"{inquiry.source(dataset_id)} t JOIN {keys} ON {self.condition(dataset_id, inquiry)}"


def is_carried_whole(selection: Selection, ties: Ties) -> bool:
    """Tells whether some table that every row comes from has all the keys, so that they need not be looked up."""
    whole = [read for read, own in carried(selection, ties).items() if len(own.matches) == len(selection.matches)]
    return any(not ties.reads[read].optional for read in whole)


def carried(selection: Selection, ties: Ties, within: frozenset[ReadTerm] | None = None) -> dict[int, Selection]:
    """Gives each read the keys that can be put in its terms. `within` allows only the terms of a partition."""
    found = {}
    for read in range(len(ties.reads)):
        terms = {
            column: operand(term)
            for column in selection.columns()
            for own, term in ties.columns.get(column, ())
            if own == read and (within is None or (own, term) in within)
        }
        known = [match for match in selection.matches if terms.keys() >= set(slots(match.term))]
        matches = tuple(Match(fill(match.term, terms.__getitem__), match.key) for match in known)
        if any(slots(match.term) for match in matches):
            found[read] = selection._replace(matches=matches)
    return found


def looked_up(selection: Selection, dataset_id: int, ties: Ties, inquiry: Inquiry) -> Selection | None:
    """Selects the same rows by those of their own columns that the table's query takes from its inputs."""
    tied = [column for column, terms in ties.columns.items() if terms and inquiry.is_scalar(dataset_id, column)]
    columns = ([column for column in tied if inquiry.identifies(dataset_id, column)] or tied)[: 3 * MOST_KEYS]
    if not columns:
        return None
    shown = ", ".join(f"{inquiry.term(slot(column), dataset_id)} AS k{n}" for n, column in enumerate(columns))
    keys = inquiry.step(f"SELECT DISTINCT k.f, {shown} FROM {selection.rows(dataset_id, inquiry)}")
    all_keys = inquiry.step(f"SELECT DISTINCT 0 AS f, {shown} FROM {inquiry.source(dataset_id)} t")
    return Selection(keys, tuple(Match(slot(column), f"k{n}") for n, column in enumerate(columns)), None, all_keys)


class Selected(NamedTuple):
    selection: Selection
    joined_by: tuple[tuple[int, tuple[str, ...]], ...] = ()  # These reads and columns join it to the first read.


def spread(own: Mapping[int, Selection], ties: Ties, ids: list[int], inquiry: Inquiry) -> dict[int, Selected]:
    """Selects rows of as many reads as can be reached: by a join to a selected read, or else by a read's own keys."""
    found: dict[int, Selected] = {}
    tables = [ids[read.table] for read in ties.reads]
    while True:
        links = grouped((link.reads[1], link) for link in _both_ways(ties.links) if link.reads[0] in found)
        waiting = [read for read in range(len(tables)) if read not in found and (read in own or read in links)]
        if not waiting:
            return found
        read = min(waiting, key=lambda one: (ties.reads[one].optional, one))
        if read not in links:
            found[read] = Selected(own[read])
            continue
        # Several reads are joined by the same terms if they are the branches of a union.
        terms = max((link.far_terms for link in links[read]), key=len)
        alike = [link for link in links[read] if link.far_terms == terms]
        alike = [link for link in alike if not ties.reads[link.reads[0]].optional] or alike
        joined_by = [(read, _columns(terms))]
        for link in alike:
            joined_by += [*found[link.reads[0]].joined_by, (link.reads[0], _columns(link.near_terms))]
        # A join can take its keys from several tables, and then only the query's own rows have them all together.
        every = {column for link in links[read] for column in _columns(link.far_terms)}
        whole = tuple(one for one in own[read].matches if set(slots(one.term)) <= every) if read in own else ()
        if read in own and not ties.reads[read].optional and set(_columns(terms)) <= set(own[read].columns()):
            selection = own[read]
        elif len(whole) > len(terms):
            selection = own[read]._replace(matches=whole, referrer=own[read].referrer or tables[alike[0].reads[0]])
        else:
            selection = _joined(
                [(link, tables[link.reads[0]], found[link.reads[0]].selection) for link in alike], inquiry
            )
        found[read] = Selected(selection, tuple(dict.fromkeys(joined_by)))


def _joined(sides: list[tuple[Link, int, Selection]], inquiry: Inquiry) -> Selection:
    """Selects the rows that are joined to the selected rows of these tables."""
    keys, all_keys = [], []
    for link, table, selection in sides:
        shown = ", ".join(f"{inquiry.term(term, table)} AS k{n}" for n, term in enumerate(link.near_terms))
        keys.append(f"SELECT DISTINCT k.f, {shown} FROM {selection.rows(table, inquiry)}")
        all_keys.append(f"SELECT DISTINCT 0 AS f, {shown} FROM {inquiry.source(table)} t")
    link, referrer, _ = sides[0]
    matches = tuple(Match(term, f"k{n}") for n, term in enumerate(link.far_terms))
    return Selection(
        inquiry.step(" UNION ALL ".join(keys)), matches, referrer, inquiry.step(" UNION ALL ".join(all_keys))
    )


def _columns(terms: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(column for term in terms for column in slots(term))


def _both_ways(links: tuple[Link, ...]) -> Iterator[Link]:
    for link in links:
        yield link
        yield Link((link.reads[1], link.reads[0]), link.far_terms, link.near_terms)


class Gap(NamedTuple):
    """The keys of a selection that its table lacks."""

    failing: int  # This many of the numbered failing rows seek such a key.
    keys: int
    sought: int
    other_keys: int  # This many of the joining table's other keys are lacking too.
    others: int
    sql: str

    @property
    def stands_out(self) -> bool:
        return self.keys > 0 and self.other_keys * self.sought * 3 <= self.keys * self.others


def gap_of(selection: Selection, dataset_id: int, inquiry: Inquiry) -> Gap:
    names, source = selection.key_columns(), inquiry.source(dataset_id)
    every = f"SELECT f, {names} FROM {selection.keys}"
    every += f" UNION ALL SELECT -1 AS f, {names} FROM {selection.all_keys}" if selection.all_keys else ""
    known = " AND ".join(f"{match.key} IS NOT NULL" for match in selection.matches)
    lacking = inquiry.step(f"SELECT f, {names} FROM ({every}) every_key WHERE {known}")
    on = selection.condition(dataset_id, inquiry)
    held = f"SELECT DISTINCT {', '.join(f'k.{name}' for name in names.split(', '))}"
    held += f" FROM (SELECT DISTINCT {names} FROM {lacking}) k JOIN {source} t ON {on}"
    same = " AND ".join(f"s.{match.key} = h.{match.key}" for match in selection.matches)
    key, lacks = (
        inquiry.text(*(f"s.{match.key}" for match in selection.matches)),
        f"h.{selection.matches[0].key} IS NULL",
    )
    conditions = [f"f >= 0 AND {lacks}", "f >= 0", lacks, "1 = 1"]
    shown = [f"COUNT(DISTINCT CASE WHEN f > 0 AND {lacks} THEN f END)"]
    shown += [f"COUNT(DISTINCT CASE WHEN {condition} THEN {key} END)" for condition in conditions]
    failing, keys, sought, all_lacking, total = inquiry.counts(shown, f"{lacking} s LEFT JOIN ({held}) h ON {same}")
    return Gap(failing, keys, sought, all_lacking - keys, total - sought, inquiry.last_sql)
