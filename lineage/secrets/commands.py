"""Finds the passwords that well-known commands take under a flag whose name does not give them away."""

import re
from itertools import pairwise
from typing import NamedTuple

from lineage.secrets.names import Secrecy, secrecy_of
from lineage.secrets.values import MASK, is_secret, quoted_at, replaced

# Words are separated by spaces on a command line, and by quotes and a comma in a printed list of arguments.
_APART = r"""(?:\\?["'],[ ]?|(?:\s|\\\n)++)"""
_REST_OF_COMMAND = r"""(?:\\?["'],|(?=[\s\\]))(?:"[^"\n]*+"|'[^'\n]*+'|\\\r?\n|[^\n|;&]|[|;&](?=\w))*+"""
WORD = re.compile(r"""(?:[^\s"'\\;]|;(?=\w)|\\(?!["'\n]))++""")
FLAG = re.compile(r"-[\w.-]++")
# Halves of surrogate pairs stand in for these characters, since no stored text has any.
HIDDEN = {ord(character): 0xD800 + ord(character) for character in "'\"\\ \t\r\n,;|&"}
SHOWN = {hidden: shown for shown, hidden in HIDDEN.items()}
PORTS = re.compile(r"\d{2,5}:\d{2,5}")


class Command(NamedTuple):
    names: tuple[str, ...]
    line: re.Pattern[str]
    flag: re.Pattern[str]
    after: str  # The password follows this character in the flag's value. If it is empty, the value is the password.
    once: bool  # Only the first match is the password, since what follows is another command or a path.


def _command(names: str, flag: str, after: str = "", once: bool = False) -> Command:
    line = re.compile(rf"(?<![\w-])(?:{'|'.join(names.split())})[a-z_.-]{{0,12}}+{_REST_OF_COMMAND}")
    return Command(tuple(names.split()), line, re.compile(rf"""(?<=[\s"'])(?:{flag})"""), after, once)


COMMANDS = [
    _command("curl", rf"--(?:proxy-)?user(?:=|{_APART})|-[sSfLkvi]{{0,6}}[uU]{_APART}?", ":"),
    _command("mysql mariadb", r"""-p(?![\s,]|\\?["'][,\]])"""),
    _command("sshpass", rf"-p{_APART}?", once=True),
    _command("login beeline mongo cqlsh", rf"-p{_APART}"),
    _command("sqlcmd bcp", rf"-P{_APART}?"),
    _command("redis-cli", rf"-a{_APART}"),
    _command("ldap", rf"-w{_APART}"),
    _command("sqlplus sqlldr expdp impdp", r"(?:(?i:userid)=)?(?=[\w$#]{1,60}+/)", "/", once=True),
]


def redact_commands(text: str) -> str:
    for command in COMMANDS:
        if any(name in text for name in command.names):
            lines = command.line.finditer(text)
            text = replaced(text, [(line.span(), _redact_line(command, line[0])) for line in lines])
    return text


def _redact_line(command: Command, line: str) -> str:
    changes, done = [], 0
    while done < len(line) and (flag := command.flag.search(line, done)):
        word = WORD.match(line, flag.end())
        start, end = quoted_at(line, flag.end()) or (word.span() if word else (flag.end(), flag.end()))
        done = end + 1
        if command.after:
            start = line.find(command.after, start, end) + 1 or end
        if command.after == "/" and (host := line.rfind("@", start, end)) >= 0:
            end = host
        value = line[start:end]
        is_other = value.startswith(("-", "{{", "$(", ",")) or PORTS.fullmatch(value)
        if is_secret(Secrecy.CERTAIN, value) and not is_other:
            changes.append(((start, end), MASK))
        if command.once:
            break
    return replaced(line, changes)


def redact_arguments(arguments: list[str]) -> list[str]:
    """Redacts a command that is given as a list, where a flag and its value are separate members."""
    # The list is searched as it would be printed. Quotes and separators inside its members are hidden first.
    printed = "'" + "', '".join(argument.translate(HIDDEN) for argument in arguments) + "'"
    members = redact_commands(printed)[1:-1].split("', '")
    found = [
        member.translate(SHOWN) if member != argument.translate(HIDDEN) else argument
        for member, argument in zip(members, arguments, strict=True)
    ]
    for index, (flag, value) in enumerate(pairwise(arguments), 1):
        if FLAG.fullmatch(flag) and not value.startswith("-") and is_secret(secrecy_of(flag), value):
            found[index] = MASK
    return found
