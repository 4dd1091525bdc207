"""The parts of a page that are folded away until the reader opens them."""

from typing import NamedTuple

from django.http import HttpRequest

MOST_UP_FRONT = 15  # A fold with more rows than this is sent empty, and `static/js/folds.js` asks for it when it opens.


class Fold(NamedTuple):
    id: str
    title: str
    contents: str  # This says in a few words what is inside. It is empty if nothing is, and the fold is then hidden.
    is_open: bool
    is_drawn: bool


def fold(request: HttpRequest, id: str, title: str, contents: str, rows: int = 0) -> Fold:
    """Describes a fold. It is open if the address names it, as in `?open=repair`."""
    is_open = id in request.GET.getlist("open")
    return Fold(id, title, contents, is_open, is_open or rows <= MOST_UP_FRONT)
