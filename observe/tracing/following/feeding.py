"""Compares the rows of a source that feed failing rows with its other rows, and with its profile from a good time."""

from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

from sqlglot import exp

from lineage.core.pairs import grouped_sets
from lineage.events.measurements import ColumnProfile, Profile
from lineage.sql.rebuilt.templates import slot
from observe.monitors.wording import amount
from observe.tracing.following.inquiry import Inquiry
from observe.tracing.following.needs import EXTRA, Needs, Part, columns_of
from observe.tracing.following.selections import Selection
from observe.warehouses.lookups import KEY_NAME, key_checksum
from observe.warehouses.quoting import literal

MOST_COLUMNS = 12
FAR = 8  # A number is far from the others if it is this many times their mean size, or as many times smaller.
MARGIN = 0.5  # A number is outside its earlier range if it is past an end by this share of that end.
FEW_VALUES = 50  # A column with no more values than this is a category.
RARE = 0.05  # A trait stands out only if at most this share of the other rows has it.

Sort = Literal["null", "blank", "repeat", "negative", "zero", "outside", "unseen", "far"]  # The plainest come first.
PLAIN: tuple[Sort, ...] = ("null", "blank", "repeat", "negative")  # These are seldom right, where other rows lack them.


class Trait(NamedTuple):
    column: str
    sort: Sort
    words: str  # These follow the name of the column.
    condition: str


class Oddity(NamedTuple):
    trait: Trait
    covered: int  # This many of the numbered failing rows are fed by a row with the trait.
    rows: int  # This many feeding rows have it.
    others: int  # This many other rows have it.
    is_new: bool  # The profile from a good time shows that the table did not have it then.


class Fed(NamedTuple):
    rows: Mapping[int, set[int]]  # The checksum of a key has the numbers of the failing rows that it feeds.
    sql: str


class Compared(NamedTuple):
    feeding: int
    others: int
    oddities: list[Oddity]
    sql: str


class Feeding:
    """The rows of one table that some selections pick. With no selection, every row feeds the failing row 1."""

    def __init__(self, dataset_id: int, selections: list[Selection], needs: Needs, inquiry: Inquiry) -> None:
        self.dataset_id, self.selections, self.needs, self.inquiry = dataset_id, selections, needs, inquiry
        self.table = inquiry.tables[dataset_id]

    def _picked(self, shown: str) -> str:
        froms = [one.rows(self.dataset_id, self.inquiry) for one in self.selections]
        picked = " UNION ALL ".join(f"SELECT k.f, {shown} AS id FROM {one}" for one in froms)
        return f"SELECT DISTINCT f, id FROM ({picked}) picked"

    def _column(self, key: str) -> str:
        return self.inquiry.term(slot(key), self.dataset_id)

    def fed(self, key: Collection[str]) -> Fed:
        """Asks of a small table which failing rows each of its rows feeds."""
        shown = key_checksum(self.table, list(key))
        for column in shown.find_all(exp.Column):
            column.set("table", exp.to_identifier("t"))
        pairs = self.inquiry.ask(f"SELECT id, f FROM ({self._picked(shown.sql(self.inquiry.dialect))}) fed")
        return Fed(grouped_sets((int(checksum), int(number)) for checksum, number in pairs), self.inquiry.last_sql)

    def compare(self, good: Profile | None, numbered: int) -> Compared:
        """Counts each trait among the feeding rows and among the others, in one query."""
        inquiry, columns = self.inquiry, [key for key in columns_of(self.needs) if key in self.table.entry.columns]
        columns = [key for key in columns if inquiry.is_scalar(self.dataset_id, key)][:MOST_COLUMNS]
        traits = [one for key in columns for one in self._traits(key, good.columns.get(key) if good else None)]
        traits += self._repeats()
        marks = [f"CASE WHEN {one.condition} THEN 1 END AS x{place}" for place, one in enumerate(traits)]
        texts = [key for key in columns if self.table.has(key, ["text"])]
        marks += [f"{self._column(key)} AS v{place}" for place, key in enumerate(texts)]
        marked = inquiry.step(
            f"SELECT {', '.join(['m.f', 'COALESCE(m.once, 1) AS once', *marks])} FROM {self._all()}", "rows"
        )
        shown = ["SUM(CASE WHEN f >= 0 THEN once END)", "COUNT(*) - COUNT(f)"]
        shown += [f"COUNT(DISTINCT v{place})" for place in range(len(texts))]
        for place in range(len(traits)):
            shown += [
                f"COUNT(DISTINCT CASE WHEN f > 0 THEN x{place} * f END)",
                f"SUM(CASE WHEN f >= 0 THEN x{place} * once END)",
                f"COUNT(CASE WHEN f IS NULL THEN x{place} END)",
            ]
        feeding, others, *numbers = inquiry.counts(shown, marked)
        distinct, numbers = dict(zip(texts, numbers, strict=False)), numbers[len(texts) :]
        found = []
        for trait, covered, rows, elsewhere in zip(traits, numbers[::3], numbers[1::3], numbers[2::3], strict=True):
            before = good.columns.get(trait.column) if good else None
            is_new = (
                good and before and _is_new(trait, rows, elsewhere, distinct.get(trait.column, 0), before, good.rows)
            )
            is_category = distinct.get(trait.column, 0) <= min(FEW_VALUES, others / 2)
            # With enough feeding rows, one of them has a rare trait by chance.
            chance = 1 - (1 - elsewhere / (others or 1)) ** (feeding / numbered)
            stands_out = others > 0 and elsewhere <= RARE * others and chance < 0.5
            is_known = (self.dataset_id, trait.column) in inquiry.proved and trait.sort in PLAIN
            if (
                rows
                and (is_new or is_known or (is_new is None and stands_out))
                and (trait.sort != "unseen" or is_category)
            ):
                trait = trait._replace(words="has a new value") if is_new and trait.sort == "unseen" else trait
                found.append(Oddity(trait, covered, rows, elsewhere, bool(is_new)))
        return Compared(feeding, others, found, inquiry.last_sql)

    def _all(self) -> str:
        """Gives each row for each failing row `m.f` that it feeds, or for none. `m.once` marks one of those copies."""
        source = f"{self.inquiry.source(self.dataset_id)} t"
        if not self.selections:
            return f"{source} CROSS JOIN (SELECT 1 AS f, 1 AS once) m"
        keys = dict.fromkeys(key for one in self.selections for key in one.columns())
        row = self.inquiry.text(*map(self._column, keys))
        once = "CASE WHEN f = MIN(f) OVER (PARTITION BY id) THEN 1 ELSE 0 END AS once"
        return f"{source} LEFT JOIN (SELECT f, id, {once} FROM ({self._picked(row)}) fed) m ON m.id = {row}"

    def _traits(self, key: str, before: ColumnProfile | None) -> Iterator[Trait]:
        column = self._column(key)
        yield Trait(key, "null", "is null", f"{column} IS NULL")
        if self.table.has(key, ["text"]):
            yield Trait(key, "blank", "is blank", f"TRIM({self.inquiry.text(column)}) = ''")
            elsewhere = f"COUNT(*) OVER (PARTITION BY {column}) > COUNT(m.f) OVER (PARTITION BY {column})"
            yield Trait(key, "unseen", "has a value that no other row has", f"{column} IS NOT NULL AND NOT {elsewhere}")
        if not self.table.has(key, ["number"]) or self.needs[key] is not Part.VALUE:
            return
        yield Trait(key, "negative", "is below 0", f"{column} < 0")
        yield Trait(key, "zero", "is 0", f"{column} = 0")
        if before and before.min is not None and before.max is not None:
            low, high = before.min - MARGIN * abs(before.min), before.max + MARGIN * abs(before.max)
            limits = " AND ".join(literal(one).sql(self.inquiry.dialect) for one in (low, high))
            words = f"is far outside its earlier range of {amount(before.min)} to {amount(before.max)}"
            yield Trait(key, "outside", words, f"{column} NOT BETWEEN {limits}")
        if KEY_NAME.search(key):
            return
        size = f"ABS({column} * 1.0)"
        usual = f"AVG(CASE WHEN m.f IS NULL THEN {size} END) OVER ()"
        yield Trait(key, "far", f"is over {FAR} times its usual size", f"{size} > {FAR} * {usual}")
        yield Trait(key, "far", f"is under 1/{FAR} of its usual size", f"{size} > 0 AND {size} * {FAR} < {usual}")

    def _repeats(self) -> list[Trait]:
        """The rows of a key that is joined, or that a check counts, should be as few as those of the other keys."""
        short = [one for one in self.selections if one.referrer or len(one.matches) == 1]
        if EXTRA not in self.needs or not short:
            return []
        key = ", ".join(self.inquiry.term(match.term, self.dataset_id) for match in short[0].matches)
        condition = f"SUM(COALESCE(m.once, 1)) OVER (PARTITION BY {key}) > 1"
        return [Trait(short[0].columns()[0], "repeat", "is repeated", condition)]


def _is_new(trait: Trait, rows: int, others: int, distinct: int, before: ColumnProfile, total: int) -> bool | None:
    """Gives None where the profile from the good time does not say."""
    match trait.sort:
        case "null" if not before.nulls or rows + others - before.nulls < rows / 2:
            return not before.nulls
        case "outside":
            return rows > others or None
        case "negative" if before.min is not None and before.min >= 0:
            return True
        case "zero" if before.min is not None and before.min > 0:
            return True
        case "repeat" if before.distinct == total - before.nulls:
            return True
        case "unseen" if before.distinct is not None and distinct > before.distinct:
            return True if others == 0 and before.distinct <= FEW_VALUES and rows < total else None
    return None
