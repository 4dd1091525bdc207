"""Judges whether the value of a setting is a secret, and finds where a quoted value ends."""

import re

from lineage.secrets.names import Secrecy

MASK = "[redacted]"

# Tasks and columns are often the keys of a mapping, whose values are then states, types or counts.
HARMLESS = re.compile(
    r"""
    (?i: true | false | yes | no | on | off | none | null | nil | undefined | required | optional | enabled | disabled
    | success(?:ful)? | succeeded | (?:upstream_)?fail(?:ed|ure)? | pass(?:ed)? | error | warn(?:ing)? | ok | skipped
    | running | queued | scheduled | deferred | removed | restarting | up_for_re(?:try|schedule) | sensing | no_status
    | shutdown | pending | started | completed? | aborted | cancell?ed | unknown | expired | invalid | missing
    | awaiting_input
    | str(?:ing)? | text | (?:n?var)?char2?(?:\(\d+\))? | character\ varying(?:\(\d+\))?
    | long | float(?:\d\d)? | double | numeric | number | bool(?:ean)? | bytes | bytea | binary | uuid | jsonb? | object
    | (?:big|small)?int(?:eger|\d\d)? | date | timestamp )
    | -?\d{1,3}(?:\.\d+)? | [-*%_.?|>\s]* | \s+(?:\+|\|\|)\s.*
    # These stand for a value that is kept elsewhere.
    | \$[A-Z_][A-Z_0-9]* | \$\d | \$\{[\w.]+\} | \$\([^()]*\) | \$?\{\{[^{}]*\}\} | %s | %\(\w+\)s | <[a-z_ -]+>
    | \{[a-z_.]*\} | ~?/[\w./-]*\.[a-z0-9]{2,6}
    """,
    re.VERBOSE,
)
NUMBER_OR_TIME = re.compile(r"[-+]?[\d.,]{1,15}|\d{4}-\d\d-\d\d[\d:.TZ +-]*")
_WORD = r"(?:[A-Z]?[a-z]{1,15}+|[A-Z]{1,15}+)"
WORDS = re.compile(rf"{_WORD}|{_WORD}\d{{0,2}}+(?:[-_. ]++{_WORD}\d{{0,2}}+)++")
DISTINCTIVE_WORD = re.compile(r"[A-Za-z0-9]{8,}+")

# A value whose quote is never closed runs to the end of its line. The quotes are escaped in JSON within JSON.
QUOTED = re.compile(
    r"""[bfrEN]?(?:
        \"\"\"(?P<triple>(?:[^"]|"(?!""))*+)
      | '(?P<single>(?:[^'\\\n]|\\.|'')*+)
      | "(?P<double>(?:[^"\\\n]|\\.)*+)
      | \\{1,7}+["'](?P<escaped>(?:[^"'\\\n]|\\++(?!["']))*+)
    )""",
    re.VERBOSE,
)

Span = tuple[int, int]


def is_secret(secrecy: Secrecy, value: str) -> bool:
    if not secrecy or value == MASK or (len(value) <= 300 and HARMLESS.fullmatch(value)):
        return False
    if secrecy == Secrecy.CERTAIN:
        return True
    if len(value) < 6 or NUMBER_OR_TIME.fullmatch(value):
        return False
    return secrecy == Secrecy.LIKELY or not WORDS.fullmatch(value)


def without_possible_secrets(text: str) -> str:
    """Masks every long word that could be a secret, whatever stands around it."""
    return DISTINCTIVE_WORD.sub(lambda word: MASK if is_secret(Secrecy.POSSIBLE, word[0]) else word[0], text)


def quoted_at(text: str, start: int) -> Span | None:
    """Returns the span between the quotes, if a quoted value starts here."""
    found = QUOTED.match(text, start)
    return found.span(found.lastgroup) if found and found.lastgroup else None


def replaced(text: str, changes: list[tuple[Span, str]]) -> str:
    """Replaces spans that are in order and do not overlap."""
    pieces, done = [], 0
    for (start, end), new in changes:
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])
