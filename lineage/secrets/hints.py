"""Scans a whole event for words that could mark a secret. Most events have none, and skip the slow search."""

import re

from ahocorasick_rs import BytesAhoCorasick, Implementation

from lineage.secrets.commands import COMMANDS
from lineage.secrets.names import AMBIGUOUS_KEYS, SECRET_KEYS
from lineage.secrets.shapes import TOKENS

WORDS = [b"pwd", b"secret", b"token", b"credential", b"identified", b"bearer ", b"cookie", b"hooks.slack.com"]
WORDS += [b"sqlplus", b"sqlldr", b"expdp", b"impdp", b"\\u0000", *(hint.encode() for hint in TOKENS)]
# A program's name is a hint only beside a flag. Oracle's programs need no flag, so they are in `WORDS`.
PROGRAMS = tuple(name.encode() for command in COMMANDS for name in command.names)
FLAG = re.compile(rb"""-(?:(?<=[\s"']-)|(?<=\\[nt]-))-?[a-z]""")

# Each of these words is a hint only where its pattern is found.
_KINDS = "|".join(f"(?<={kind}key)|(?<={kind}.key)" for kind in (*SECRET_KEYS, *AMBIGUOUS_KEYS))
PATTERNS = {
    b"pass": re.compile(rb'pass(?![ _]value|[a-oq-vx-z]|(?<=:"pass)")'),
    b"auth": re.compile(rb"auth(?!ors?\b|ent)"),
    b"key": re.compile(rf'key(?<!"key)(?:{_KINDS}|(?<=[?&]key))'.encode()),
    b"sig": re.compile(rb"sig(?:=|nature=|(?<=accesssig)|(?<=access.sig))"),
    b"azure": re.compile(rb"azure.?sas"),
}
# Read backwards, this is an @ with a colon or a slash earlier in its word, or with a quote just before it.
LOGIN_BACKWARDS = re.compile(rb'@(?:"|[^\s"@:/]*+[:/])')

_SOUGHT = [*WORDS, *PATTERNS]
_find_words = BytesAhoCorasick(_SOUGHT, implementation=Implementation.DFA).find_matches_as_indexes
PIECE = 1024 * 1024  # Words are sought a piece at a time, which bounds the list of places where they are found.


def may_hold_secrets(encoded: bytes) -> bool:
    lowered = encoded.lower()
    for start in range(0, len(lowered), PIECE):
        for index, at, _ in _find_words(lowered[start : start + PIECE + 100], overlapping=True):
            pattern, at = PATTERNS.get(_SOUGHT[index]), start + at
            if not pattern or pattern.match(lowered, at) or encoded[max(at - 1, 0) : at + 3] == b"_KEY":
                return True
    return (b"@" in lowered and bool(LOGIN_BACKWARDS.search(lowered[::-1]))) or (
        bool(FLAG.search(lowered)) and any(program in lowered for program in PROGRAMS)
    )
