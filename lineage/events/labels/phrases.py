"""Words for what a type of check asserts, given the arguments that are known."""

import json
import re
from collections.abc import Callable

from lineage.events.labels.marks import code
from lineage.events.values import Json

MOST_VALUES, LONGEST_VALUE = 4, 60
COLUMN_KEYS = ("column_name", "model", "quote", "quote_values", "quote_columns")  # These change nothing asserted.
RELATION = re.compile(r"""\s*(?:\{\{\s*)?(?:ref|source)\((?P<names>[^()]*)\)(?:\s*\}\})?\s*""")
MEASURES = {"min": "minimum", "max": "maximum", "avg": "mean", "stdev": "standard deviation"}
MEASURES |= {"unique_value_count": "distinct values", "value_lengths": "length"}
MEASURES |= {"stddev": "standard deviation", "min_length": "minimum length", "max_length": "maximum length"}
MEASURES |= {"avg_length": "mean length", "proportion_of_unique_values": "share of distinct values"}
MEASURES |= {name: name for name in ("mean", "median", "sum")}
AGGREGATE = re.compile(rf"expect_column_({'|'.join(MEASURES)})_to_be_between")
# The name of an expectation is a sentence, such as expect_column_most_common_value_to_be_in_set.
EXPECTATION = re.compile(r"expect_(?P<what>[a-z0-9_]+?)_(?P<negated>not_)?to_(?P<verb>[a-z0-9_]+)")
# One of these arguments completes that sentence.
OBJECTS = ["value", "value_set", "type_", "type_list", "column_type", "column_type_list", "column_set", "sum_total"]
OBJECTS += ["threshold", "regex_list", "like_pattern", "like_pattern_list", "strftime_format"]
OF_COLUMNS = re.compile(r"(?:column_pair|select_column|compound_columns|multicolumn|column)(?:_values?$|_|$)")


def value(given: object) -> str:
    """Shows a number as it is, a list by its first items, and other values as names."""
    if isinstance(given, list):
        more = f" and {len(given) - MOST_VALUES:,} more" if len(given) > MOST_VALUES else ""
        return ", ".join(value(json.dumps(one) if isinstance(one, list) else one) for one in given[:MOST_VALUES]) + more
    if isinstance(given, int | float):
        return json.dumps(given).removesuffix(".0")
    text = " ".join((given if isinstance(given, str) else json.dumps(given, ensure_ascii=False))[:1000].split())
    return code((text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 1]}…") or "''")


def measure(name: str, subject: str) -> str:
    return f"{MEASURES.get(name, name)} of {subject}"


def within(low: str, high: str, above: bool = False, below: bool = False) -> str:
    """`above` and `below` say that the low or the high limit is itself not allowed."""
    if low and high and not (above or below):
        return f"exactly {low}" if low == high else f"between {low} and {high}"
    sides = [low and f"{'above' if above else 'at least'} {low}", high and f"{'below' if below else 'at most'} {high}"]
    return " and ".join(filter(None, sides))


def phrase(kind: str, columns: list[str], arguments: Json) -> str:
    """Puts a check into words. The arguments that its type's words do not use follow in brackets."""
    left = {key: given for key, given in arguments.items() if given is not None and key not in COLUMN_KEYS}
    subject = ", ".join(map(code, columns))
    if aggregate := AGGREGATE.fullmatch(kind):
        text = subject and _range(measure(aggregate[1], subject), left)
    else:
        write, needs_column = PHRASES.get(kind, (None, False))
        text = write(subject, left) if write and (subject or not needs_column) else ""
    text = text or _spelt_out(kind, subject, left) or code(kind) + (f" of {subject}" if subject else "")
    rest = "; ".join(f"{code(key)} {value(left[key])}" for key in sorted(left)[:MOST_VALUES])
    return f"{text} ({rest}{'; …' * (len(left) > MOST_VALUES)})" if left else text


def _spelt_out(kind: str, subject: str, arguments: Json) -> str:
    """Reads the type of an expectation that has no words of its own, or whose column is not known."""
    if not (found := EXPECTATION.fullmatch(kind[:200])):
        return ""
    what = found["what"]
    if subject and (prefix := OF_COLUMNS.match(what)):
        what = what[prefix.end() :].removeprefix("values_")
    what = " of ".join(filter(None, [what.replace("_", " "), subject]))
    verb = ("not " if found["negated"] else "") + found["verb"].replace("_", " ")
    if verb == "be between":
        return _range(what, arguments)
    given = _take(arguments, *OBJECTS)
    return f"{what} must {verb} {given}".rstrip()


def _take(arguments: Json, *keys: str) -> str:
    """Removes the first of these arguments that is given, and returns it in words."""
    return next((value(arguments.pop(key)) for key in keys if arguments.get(key) not in (None, [])), "")


def _range(subject: str, arguments: Json) -> str:
    low, high = _take(arguments, "min_value"), _take(arguments, "max_value")
    strict = _flag(arguments, "strictly", True) | _flag(arguments, "inclusive", False)
    above, below = _flag(arguments, "strict_min", True), _flag(arguments, "strict_max", True)
    return f"{subject} {within(low, high, strict or above, strict or below) or 'within its range'}"


def _flag(arguments: Json, key: str, wanted: bool) -> bool:
    """Removes an argument that is true or false, and tells whether it has the wanted value."""
    return isinstance(arguments.get(key), bool) and arguments.pop(key) is wanted


def _one_of(subject: str, arguments: Json) -> str:
    return f"{subject} one of {_take(arguments, 'values', 'value_set') or 'its accepted values'}"


def _none_of(subject: str, arguments: Json) -> str:
    return f"{subject} none of {_take(arguments, 'values', 'value_set') or 'its refused values'}"


def _relation(arguments: Json, key: str, field: str = "") -> str:
    """Names the model or source that an argument such as `ref('orders')` refers to, with its column if one is given."""
    found = RELATION.fullmatch(str(arguments.get(key, ""))[:1000])
    names = re.findall(r"""(?:^|,)\s*['"]([^'"]+)['"]""", found["names"]) if found else []
    if not found or not names:
        return ""
    del arguments[key]
    version = re.findall(r"""\bv(?:ersion)?\s*=\s*['"]?([\w.]+)""", found["names"])
    column = [str(arguments.pop(field))] if field in arguments else []
    return code(".".join([*names, *(f"v{one}" for one in version), *column]))


def _found_in(subject: str, arguments: Json) -> str:
    return f"{subject} found in {_relation(arguments, 'to', 'field') or 'its parent table'}"


def _unique_together(subject: str, arguments: Json) -> str:
    columns = _take(arguments, "combination_of_columns", "column_list") or subject
    return f"{columns} unique together" if columns else "a combination of columns unique"


def _expression(subject: str, arguments: Json) -> str:
    if expression := _take(arguments, "expression"):
        return f"{subject} {expression}".lstrip()
    return f"an expression of {subject} true" if subject else "an expression true"


def _compared(words: str) -> Callable[[str, Json], str]:
    return lambda subject, arguments: f"{words} {_relation(arguments, 'compare_model') or 'another table'}"


def _pattern(words: str) -> Callable[[str, Json], str]:
    return lambda subject, arguments: f"{subject} {words} {_take(arguments, 'regex', 'like_pattern') or 'its pattern'}"


def _fixed(words: str) -> Callable[[str, Json], str]:
    return lambda subject, arguments: f"{subject} {words}"


def _row_count(subject: str, arguments: Json) -> str:
    exact = _take(arguments, "value")
    return f"row count exactly {exact}" if exact else _range("row count", arguments)


# Each type has the function that writes its words, and whether those words need a column. The types that begin with
# "expect_" belong both to Great Expectations and to the package dbt_expectations.
PHRASES: dict[str, tuple[Callable[[str, Json], str] | None, bool]] = {
    kind: (write, needs_column)
    for kinds, write, needs_column in [
        ("not_null expect_column_values_to_not_be_null", _fixed("not null"), True),
        ("expect_column_values_to_be_null", _fixed("null"), True),
        ("unique expect_column_values_to_be_unique", _fixed("unique"), True),
        ("not_empty_string", _fixed("not empty"), True),
        ("not_constant", _fixed("not constant"), True),
        ("at_least_one", _fixed("has a value"), True),
        ("expect_column_to_exist", _fixed("exists"), True),
        ("accepted_values expect_column_values_to_be_in_set", _one_of, True),
        ("not_accepted_values expect_column_values_to_not_be_in_set", _none_of, True),
        ("accepted_range expect_column_values_to_be_between", _range, True),
        ("relationships relationships_where", _found_in, True),
        ("expect_column_values_to_match_regex", _pattern("matches"), True),
        ("expect_column_values_to_not_match_regex", _pattern("does not match"), True),
        ("expect_column_values_to_match_like_pattern", _pattern("like"), True),
        ("unique_combination_of_columns expect_compound_columns_to_be_unique", _unique_together, False),
        ("expression_is_true", _expression, False),
        ("unexpected_rows_expectation", lambda subject, arguments: "no unexpected rows", False),
        ("equal_rowcount expect_table_row_count_to_equal_other_table", _compared("as many rows as"), False),
        ("fewer_rows_than", _compared("fewer rows than"), False),
        ("equality", _compared("same rows as"), False),
        ("expect_table_row_count_to_be_between expect_table_row_count_to_equal", _row_count, False),
    ]
    for kind in kinds.split()
}
