"""Reads events from files and folders.

A file holds JSON Lines, one event, an array or replies of Marquez's events API, plain or as gzip or xz.
"""

import gzip
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, NamedTuple, cast

from lineage.events.decoding import value_end
from lineage.events.event import NotAnEventError, parent_of
from lineage.events.values import mapping, moment, string
from lineage.ingest.acceptance import MAX_BYTES, Accepted, decode, read_form, stored_form

PIECE = 256 * 1024
SMALL = 2 * PIECE  # Any JSON of this size can be decoded at once.
INDENT = 8
OPENERS: dict[str, Callable[[IO[bytes]], object]] = {".gz": gzip.open, ".xz": lzma.open}
BETWEEN = re.compile(r"(?:[ \t\r\n,]|\xef\xbb\xbf)*+")
TOTAL = r'"totalCount"\s*:\s*\d+'
REPLY_OPENS = re.compile(rf'\{{\s*(?:{TOTAL}\s*,\s*)?"events"\s*:\s*\[')
REPLY_CLOSES = re.compile(rf"(?:{TOTAL}\s*)?\}}")
LOOK_AHEAD = 256  # A match of `REPLY_OPENS` or `REPLY_CLOSES` fits in this many characters.
_decode = json.JSONDecoder(parse_constant=lambda _: None).raw_decode


class BadLine(NamedTuple):
    path: Path
    number: int
    reason: str

    def __str__(self) -> str:
        return f"{self.path}, line {self.number}: {self.reason}"


class Line(NamedTuple):
    """A redacted JSON value that has yet to be read as an event. It is cheap to pass to another process."""

    path: Path
    number: int
    text: bytes
    pipeline_run: str  # This is the id of the run's root, if it has a run.
    at: datetime | None


def event_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = (file for file in path.rglob("*") if file.is_file())
    return sorted(file for file in files if not any(part.startswith(".") for part in file.relative_to(path).parts))


def read_lines(path: Path, file: IO[bytes]) -> Iterator[Line | BadLine]:
    opener = OPENERS.get(path.suffix.lower())
    scanner = _Scanner(cast(IO[bytes], opener(file)) if opener else file)
    try:
        while scanner.next_value():
            line = scanner.line
            try:
                yield _line(path, line, scanner.take())
            except NotAnEventError as error:
                yield BadLine(path, line, str(error))
        if scanner.read_error:
            raise scanner.read_error
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        yield BadLine(path, scanner.line, f"the rest of the file cannot be read: {error}")


def _line(path: Path, number: int, content: object) -> Line:
    parent = parent_of(mapping(content, "run", "facets"))
    root = parent.root_run_id if parent else string(mapping(content, "run").get("runId"))
    return Line(path, number, stored_form(content), root, moment(mapping(content).get("eventTime")))


def accept_lines(lines: Iterable[Line], on_bad: Callable[[BadLine], None]) -> Iterator[Accepted]:
    for line in lines:
        try:
            yield read_form(line.text)
        except NotAnEventError as error:
            on_bad(BadLine(line.path, line.number, str(error)))


class _Scanner:
    """Yields the JSON values at the top of a stream, and the members of arrays there, holding one at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.text = ""  # This has one character for each byte, so that it takes no more memory than they do.
        self.at = 0
        self.line = 1
        self.column = 0
        self.ended = self.in_reply = False
        self.read_error: Exception | None = None

    def next_value(self) -> bool:
        while True:
            gap = BETWEEN.match(self.text, self.at)
            assert gap
            self._advance(gap.end())
            if len(self.text) - self.at < LOOK_AHEAD and self._read():
                continue
            if self.at == len(self.text):
                return False
            if self.text[self.at] in "[]":
                self._advance(self.at + 1)
            elif wrapping := REPLY_OPENS.match(self.text, self.at) or (
                self.in_reply and REPLY_CLOSES.match(self.text, self.at)
            ):
                self.in_reply = wrapping.re is REPLY_OPENS
                self._advance(wrapping.end())
            else:
                return True

    def take(self) -> object:
        # The standard library decodes a small value as it finds its end, and says where a bad value goes wrong.
        while True:
            window, start = self.text, self.at
            if len(window) - start > SMALL:
                window, start = window[start : start + SMALL], 0
            try:
                value, end = _decode(window, start)
            except (ValueError, RecursionError) as error:
                # No token spans two lines, so more text cannot fix an error that lies before the end of a line.
                error_at = error.pos if isinstance(error, json.JSONDecodeError) else start
                if window.find("\n", error_at) < 0:
                    if len(window) - start < SMALL and self._read_more():
                        continue
                    if len(window) - start >= SMALL and (size := self._size()):
                        return self._take(size)
                raise NotAnEventError(self._skip(error)) from None
            if not window[start:end].isascii():
                return self._take(end - start)
            self._advance(self.at + end - start)
            return value

    def _size(self) -> int | None:
        """Reads on until the array or object that starts here is whole."""
        while not (size := value_end(self.text[self.at :].encode("latin-1"))) and self._read_more():
            pass
        return size

    def _take(self, size: int) -> object:
        body = self.text[self.at : self.at + size].encode("latin-1")
        self._advance(self.at + size)
        try:
            body.decode()
        except UnicodeDecodeError:
            raise NotAnEventError("not UTF-8 text") from None
        return decode(body)

    def _read_more(self) -> bool:
        held = len(self.text) - self.at
        return held <= MAX_BYTES and self._read(min(max(PIECE, held), MAX_BYTES + 1 - held))

    def _skip(self, error: Exception) -> str:
        """Moves on to the next brace that begins a line and is indented no further than the bad value."""
        next_event = re.compile(rf"\n[ \t]{{0,{min(self.column, INDENT)}}}(?=\{{)")
        reason = f"not valid JSON: {error.msg}" if isinstance(error, json.JSONDecodeError) else "not valid JSON"
        if len(self.text) - self.at > MAX_BYTES and not next_event.search(self.text, self.at):
            reason = f"not valid JSON, or larger than {MAX_BYTES // 2**20} MB"
        elif "\x00" in self.text[self.at : self.at + 4]:
            reason = "not UTF-8 text; save the file as UTF-8"
        while not (found := next_event.search(self.text, self.at)):
            self._advance(max(self.at, len(self.text) - 1 - INDENT))
            if not self._read():
                self._advance(len(self.text))
                return reason
        self._advance(found.end())
        return reason

    def _advance(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        newline = self.text.rfind("\n", self.at, to)
        self.column = to - newline - 1 if newline >= 0 else self.column + to - self.at
        self.at = to

    def _read(self, size: int = PIECE) -> bool:
        if self.ended:
            return False
        pieces = []
        try:
            # The reads are small, so that everything before the damage in a compressed file is still loaded.
            while size > 0 and (piece := self.file.read1(size)):  # type: ignore[attr-defined]
                pieces.append(piece)
                size -= len(piece)
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            self.read_error = error
        self.ended = size > 0
        self.text, self.at = self.text[self.at :] + b"".join(pieces).decode("latin-1"), 0
        return bool(pieces)
