"""What the forms of several pages share."""

from collections.abc import Iterator
from contextlib import contextmanager

from django import forms

from observe.common.inputs import InputError


def lines_field(label: str, help: str) -> forms.CharField:
    return forms.CharField(label=label, help_text=help, required=False, widget=forms.Textarea({"rows": 2}))


@contextmanager
def reporting(form: forms.Form) -> Iterator[None]:
    """Shows an input error beside the field that it is about."""
    try:
        yield
    except InputError as error:
        key = str(error.place[0]) if error.place else ""
        form.add_error(key if key in form.fields else None, str(error).replace(f"'{key}' is", "This is"))
