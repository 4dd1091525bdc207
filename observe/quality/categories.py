"""Works out what sort of thing a check asserts, from its type, or else its SQL, or else its name."""

import re
from functools import lru_cache

from lineage.events.facts import UNIT_TEST, Definition
from observe.quality.terms import Dimension

DIMENSIONS = {
    "nulls": Dimension.COMPLETENESS,
    "uniqueness": Dimension.UNIQUENESS,
    "volume": Dimension.VOLUME,
    "freshness": Dimension.TIMELINESS,
    "range": Dimension.VALIDITY,
    "accepted_values": Dimension.VALIDITY,
    "pattern": Dimension.VALIDITY,
    "schema": Dimension.CONSISTENCY,
    "referential": Dimension.CONSISTENCY,
    "custom_sql": Dimension.VALIDITY,
}

# The first pattern that matches wins. The text is split into words and joined by "_", with a "_" at either end.
WORDS = [
    ("range", r"_unique_value_count_|_distinct_(check|count)_|_proportion_of_unique_"),
    ("nulls", r"_(not_be_null|not_null|notnull|non_null|null_check|nulls?|missing|completeness)_"),
    ("uniqueness", r"_(unique|uniqueness|duplicates?|primary_key)_"),
    ("volume", r"_(row_?count|volume|not_empty)_"),
    ("freshness", r"_(fresh|freshness|recency|recent|timeliness|stale)_"),
    ("schema", r"_(schema|column_to_exist|table_columns?|of_type|type_list)_"),
    ("referential", r"_(relationships?|references?|referential|foreign_key|reconciliation|orphans?)_"),
    ("accepted_values", r"_(accepted_values|in_set|value_set|invalid|valid_values)_"),
    ("pattern", r"_(regex|like_pattern|pattern|format|lengths?|parseable)_"),
    ("range", r"_(range|between|min|max|mean|median|avg|sum|stdev|quantile|positive|negative|aggregate)_"),
]
# These types say how a result is compared, and not what is measured.
VAGUE_KINDS = {"", "accepted_range", "accepted_values", "expression_is_true", "singular", "custom_sql", "sql", "metric"}
_NAME = r"[\w.\"]+"
_ONE_DAY = rf"( where {_NAME} ?[<>=]+ ?('\d{{4}}-[^']*'|current_date))?"
EXPRESSIONS = [
    ("volume", rf"(select )?count ?\( ?(\*|1) ?\)( ?(>=?|<=?|=|between) ?[\d and]+)?( from {_NAME}{_ONE_DAY})?;?"),
    ("nulls", rf"{_NAME} is not null|sum\(case when {_NAME} is null then 1 else 0 end\)"),
    ("nulls", rf"select count\(\*\) from {_NAME} where {_NAME} is null;?"),
    ("uniqueness", r"(select )?count\([\w.\"*]+\) ?[-=] ?count\(distinct.*|.* having count\((\*|1)\) ?> ?1\b.*"),
    ("freshness", rf".*max\({_NAME}\) ?(>|>=|=) ?(current_|now\(|'\d{{4}}-).*|.*(now\(\)|current_\w+) ?- ?max\(.*"),
]


def categorise(name: str, column: str, definition: Definition, table_count: int = 1) -> tuple[str, str]:
    """Returns the category and the quality dimension."""
    category = _category(name, column, definition.kind.lower(), definition.content[:2000])
    if definition.dimension in Dimension.values:
        return category, definition.dimension
    compares_tables = category == "custom_sql" and table_count > 1
    return category, (Dimension.CONSISTENCY if compares_tables else DIMENSIONS[category]).value


@lru_cache(maxsize=4096)
def _category(name: str, column: str, kind: str, content: str) -> str:
    if kind == UNIT_TEST:
        return "custom_sql"
    if kind not in VAGUE_KINDS and (category := _by_words(kind)):
        return category
    content = " ".join(content.lower().split())
    for category, pattern in EXPRESSIONS:
        if re.fullmatch(pattern, content):
            return category
    if column:
        return _by_words(name.lower().replace(column.lower(), "")) or _by_words(kind) or "custom_sql"
    if content or kind == "singular":
        return "custom_sql"  # A name is a poor guide to SQL that someone wrote by hand.
    return _by_words(name) or "custom_sql"


def _by_words(text: str) -> str:
    words = "_" + re.sub(r"[^a-z0-9]+", "_", text[:500].lower()) + "_"
    return next((category for category, pattern in WORDS if re.search(pattern, words)), "")
