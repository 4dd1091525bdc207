"""A quick look at a whole event. Most hold nothing that could mark a secret, and so skip the search for one."""

import re

from lineage.ingest.secrets.commands import COMMANDS
from lineage.ingest.secrets.names import AMBIGUOUS_KEYS, SECRET_KEYS
from lineage.ingest.secrets.shapes import TOKENS

WORDS = [b"pwd", b"secret", b"token", b"credential", b"identified", b"bearer ", b"cookie", b"hooks.slack.com"]
WORDS += [b"\\u0000", *(hint.encode() for hint in TOKENS)]
# A program matters only in a text that has a flag, except for Oracle's, which have patterns below.
PROGRAMS = tuple(name.encode() for command in COMMANDS for name in command.names)
FLAG = re.compile(rb"""-(?:(?<=[\s"']-)|(?<=\\[nt]-))-?[a-z]""")

# Each pattern starts with plain letters, which a search finds many times as fast as a choice between words.
_KINDS = "|".join(f"(?<={kind}key)|(?<={kind}.key)" for kind in (*SECRET_KEYS, *AMBIGUOUS_KEYS))
PATTERNS = [
    re.compile(rb'pass(?![ _]value|[a-oq-vx-z]|(?<=:"pass)")'),
    re.compile(rb"auth(?!ors?\b|ent)"),
    re.compile(rf'key(?<!"key)(?:{_KINDS}|(?<=[?&]key))'.encode()),
    re.compile(rb"sig(?:=|nature=|(?<=accesssig)|(?<=access.sig))"),
    re.compile(rb"azure.?sas"),
    re.compile(rb"sql(?:plus|ldr)"),
    re.compile(rb"pdp(?:(?<=expdp)|(?<=impdp))"),
]
# Read backwards, this is an @ with a colon or a slash earlier in its word, or with a quote just before it.
LOGIN_BACKWARDS = re.compile(rb'@(?:"|[^\s"@:/]*+[:/])')


def may_hold_secrets(encoded: bytes) -> bool:
    lowered = encoded.lower()
    return (
        any(word in lowered for word in WORDS)
        or b"_KEY" in encoded
        or any(pattern.search(lowered) for pattern in PATTERNS)
        or (b"@" in lowered and bool(LOGIN_BACKWARDS.search(lowered[::-1])))
        or (bool(FLAG.search(lowered)) and any(program in lowered for program in PROGRAMS))
    )
