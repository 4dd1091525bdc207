"""Streams rows as a CSV download."""

import csv
from collections.abc import Iterable, Iterator
from io import StringIO

from django.http import StreamingHttpResponse


def csv_response(name: str, rows: Iterable[Iterable[object]]) -> StreamingHttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingHttpResponse(_lines(rows), content_type="text/csv; charset=utf-8", headers=headers)


def _lines(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    buffer = StringIO()
    buffer.write("\N{BYTE ORDER MARK}")  # Without it, Excel reads the file in the computer's legacy encoding.
    writer = csv.writer(buffer)
    for row in rows:
        writer.writerow(map(_escape_formula, row))
        if buffer.tell() > 65_536:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()


def _escape_formula(cell: object) -> object:
    """Quotes a cell that starts like a formula, which a spreadsheet would otherwise run."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
