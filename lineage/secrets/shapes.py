"""Finds secrets that their own shape gives away, wherever they stand."""

import re
from typing import NamedTuple

from lineage.secrets.names import Secrecy
from lineage.secrets.values import MASK, is_secret, replaced


class Shape(NamedTuple):
    hint: str  # The pattern cannot match a text that lacks this, in lower case.
    pattern: re.Pattern[str]  # Its last group that matched is the secret.
    secrecy: Secrecy = Secrecy.CERTAIN


_USER = r"(?<![\w./:@$-])[A-Za-z][\w$#]{0,60}+"
_PASSWORD = r"""([^\s/'"@]{1,200}+)"""
_ORACLE_LOGIN = r"(?i:oracle:\w{1,8}+:|oracle://|\bconn(?:ect)?[ ]|userid=)"
_ORACLE_PASSWORD = rf"""(?:\\?"([^"\\\n]{{1,200}}+)\\?"|{_PASSWORD})"""
# A key runs to its closing line. If it was cut short, it runs for as long as the text looks like Base64.
_KEY_BODY = r"(?:[^-]|-(?!----))++(?=-----END)|(?:[A-Za-z0-9+/=\s]|\\++[rn])++"

SHAPES = [
    Shape("private key", re.compile(rf"-----BEGIN [A-Z ]{{0,20}}PRIVATE KEY(?: BLOCK)?-----({_KEY_BODY})")),
    # A password in a URL ought to be percent-encoded, but often holds an @ or a slash as it is.
    Shape("@", re.compile(r"""://[^\s/:'"]{0,200}+:([^\s/'"]{1,2000})(?=@)""")),
    Shape("@", re.compile(r"""://[\w.-]{1,200}+:(?!\d*+/|\[)((?:[^\s'"@?:]){1,200}+)(?=@)""")),
    Shape("@", re.compile(r"://([\w-]{32,200}+)(?=@(?![\w-]++\.(?:dfs|blob)\.))"), Secrecy.POSSIBLE),
    Shape("@", re.compile(rf"{_USER}:{_PASSWORD}(?=@(?:tcp\(|unix\(|[\w.-]{{1,200}}+(?::\d|/)))")),
    # Oracle writes user/password@host. Without more to go on, that could as well be owner/repository@branch.
    Shape("@", re.compile(rf"{_ORACLE_LOGIN}[\w$#]{{1,60}}+/{_ORACLE_PASSWORD}@")),
    Shape("@", re.compile(rf"{_USER}/{_ORACLE_PASSWORD}@(?=//|\(|(?!sha\d)[\w.-]{{1,200}}+(?::\d|/\w))")),
    Shape("@", re.compile(rf"""{_USER}/([^\s/'"@.]{{1,200}}+)@(?!sha\d|v?\d)\w"""), Secrecy.POSSIBLE),
    Shape("bearer ", re.compile(r"\b[Bb]earer ([\w.~+/=-]{8,}+)"), Secrecy.POSSIBLE),
    Shape("bearer ", re.compile(r"\bBearer (?!auth)([\w.~+/=-]{8,}+)")),
    Shape(
        "identified",
        re.compile(
            r"""\bidentified\s++(?:with\s++\w++\s++)?by\s++(?:password\s++|values\s++)?"""
            r"""(?:'((?:[^'\\\n]|\\.|'')*+)|\\?"([^"\\\n]*+))""",
            re.IGNORECASE,
        ),
    ),
    Shape("identified", re.compile(r"""\bIDENTIFIED\s++BY\s++(?!PASSWORD|VALUES|RANDOM)([\w$#]++)""")),
    Shape(
        "identified",
        re.compile(r"(?i)\b(?:user|to|role)\s++\S{1,99}+\s++identified\s++by\s++(?!password\s|values|random)([\w$#]+)"),
    ),
    Shape("password", re.compile(r"(?i)\bset password for \S{1,200}+ ?= ?(?:password\()?'((?:[^'\n]|'')*+)")),
    Shape("auth", re.compile(r"""(?:\bauth ?= ?|BasicAuth)\([^(),\n]{1,100}+, ?["']([^"'\n]*+)""")),
    Shape("hooks.slack.com", re.compile(r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]++)")),
]  # fmt: skip

# These begin the tokens of this server, GitHub, GitLab and Slack bots, and any JSON Web Token.
TOKENS = {
    "observe_": r"observe_[A-Za-z0-9]{40}",
    "ghp_": r"ghp_[A-Za-z0-9]{30,}+",
    "_pat_": r"github_pat_\w{30,}+",
    "glpat-": r"glpat-[\w-]{20,}+",
    "xoxb-": r"xoxb-[\w-]{20,}+",
    ".eyj": r"(?<![\w-])eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*+",
}
SHAPES += [Shape(hint, re.compile(f"({pattern})")) for hint, pattern in TOKENS.items()]


def redact_shapes(text: str) -> str:
    lowered = text.lower()
    for hint, pattern, secrecy in SHAPES:
        if hint in lowered:
            spans = [found.span(found.lastindex or 0) for found in pattern.finditer(text)]
            text = replaced(text, [(span, MASK) for span in spans if is_secret(secrecy, text[span[0] : span[1]])])
    return text
