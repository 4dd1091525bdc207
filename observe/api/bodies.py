"""What the routes that take a body share. A body has the keys of an entry in the file of `observe apply`."""

from collections.abc import Iterator
from contextlib import contextmanager

from ninja import Schema
from ninja.errors import HttpError

from observe.common.inputs import InputError


class Strict(Schema):
    model_config = {"extra": "forbid"}


class Reference(Strict):
    namespace: str
    name: str


@contextmanager
def refusing_bad_input() -> Iterator[None]:
    """Turns an input error into a 400 that names the key."""
    try:
        yield
    except InputError as error:
        raise HttpError(400, ": ".join(filter(None, [error.where, str(error)]))) from None
