"""Builds a form from the fields that a `specs.py` declares, and shows the errors in what was typed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, ClassVar, Self, TypeVar

from django import forms
from django.db.models import Model
from django.http import Http404, HttpRequest
from django.shortcuts import resolve_url
from django.urls import reverse

from lineage.core.names import DatasetName
from lineage.graph.lookup import find_by_name, qualified_name
from lineage.store.models import Dataset, Job
from observe.common.fields import DESCRIPTION, Field, Reference, write_entry
from observe.common.inputs import InputError
from observe.scope.products.specs import MOST_MEMBERS
from observe.scope.specs import Patterns

M = TypeVar("M", bound=Model)


class EntryForm(forms.Form):
    """Gathers text without checking it. `entry` shapes the text like an entry in YAML, for the reader in `specs.py`.

    `initial` has that shape too, as `write_entry` gives it.
    """

    declared: ClassVar[Sequence[Field]]
    groups: ClassVar[Mapping[str, Sequence[Field]]] = {}  # For a page that shows the fields in several cards.
    action = ""  # The address that the form posts to, if that is not its own.

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for field in self.declared:
            stored = self.initial.get(field.key)
            if stored is not None:
                self.initial[field.key] = _as_typed(field, stored)
            if field.key not in self.fields:
                self.fields[field.key] = _form_field(field, stored)
            if isinstance(field, Patterns):
                self.fields[field.key].widget.count_url = reverse(
                    "count-patterns", args=[field.key], query={"as_text": 1} if field.as_text else None
                )
            if field.many and field.choices and not (stored or field.choices() or field.key in self.data):
                del self.fields[field.key]  # There is nothing to tick.

    @classmethod
    def editing(
        cls, request: HttpRequest, model: type[M], id: int | None, new_page: str, initial: dict[str, Any] | None = None
    ) -> tuple[Self, M | None]:
        """Gives the form for the row with that id, and the row. With no id, the form starts from `initial`."""
        row, posted = model._default_manager.filter(pk=id).first(), request.method == "POST"
        form = cls(request.POST if posted else None, initial=cls.initial_for(row) if row else initial)
        if id is not None and not row:
            if not posted:
                raise Http404
            form.add_error(None, "This has been deleted meanwhile. Save it once more to create it again.")
            form.action = resolve_url(new_page)
        return form, row

    @classmethod
    def initial_for(cls, row: Any) -> dict[str, Any]:
        return write_entry(row, cls.declared)

    @property
    def parts(self) -> dict[str, list[forms.BoundField]]:
        return {name: [self[one.key] for one in own if one.key in self.fields] for name, own in self.groups.items()}

    def entry(self, typed: dict[str, Any] | None = None) -> dict[str, Any]:
        return {field.key: _as_written(field, (typed or self.cleaned_data).get(field.key)) for field in self.declared}


def lines_of(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _form_field(field: Field, stored: Any) -> forms.Field:
    options: dict[str, Any] = {"label": field.label or None, "help_text": field.help, "initial": field.default}
    options["required"] = field.required
    if field.choices and field.many:
        # A stored value that has been deleted stays ticked, so that saving cannot drop a condition unnoticed.
        offered = dict(field.choices())
        offered |= {value: value for value in stored or () if value not in offered}
        return forms.MultipleChoiceField(choices=offered, widget=forms.CheckboxSelectMultiple, **options)
    if field.choices:
        unset = {} if field.default else {"": field.placeholder or "Choose one"}
        return forms.ChoiceField(choices={**unset, **field.choices()}, **options)
    if field.json_type is bool:
        return forms.BooleanField(**options)
    attrs = {"placeholder": "One a line" if field.many else field.placeholder or False}
    if field.many or field is DESCRIPTION:
        return forms.CharField(widget=forms.Textarea({"rows": 2, **attrs}), **options)
    kind = "datetime-local" if field.json_type is datetime else "text"
    return forms.CharField(widget=forms.TextInput({"type": kind, **attrs}), **options)


def _as_typed(field: Field, value: Any) -> Any:
    if isinstance(value, list) and not field.choices:
        return "\n".join(map(field.text, value))
    if isinstance(value, bool) and field.choices:
        return str(value).lower()
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%M}"
    return field.text(value) if isinstance(value, dict) else value


def _as_written(field: Field, typed: Any) -> Any:
    def written(text: str) -> object:
        model = Job if field.key == "job" else Dataset
        return look_up(model, text, field.key)._asdict() if isinstance(field, Reference) else text

    if not typed or not isinstance(typed, str):
        return typed
    # Each name costs a query, so only enough are looked up for the check of the length to refuse the list.
    lines = lines_of(typed)[: MOST_MEMBERS + 1 if isinstance(field, Reference) else None]
    return list(map(written, lines)) if field.many else written(typed)


@contextmanager
def reporting(form: forms.Form) -> Iterator[None]:
    """Shows an input error beside the field that it is about."""
    try:
        yield
    except InputError as error:
        key, nested = "".join(map(str, error.place[:1])), "_".join(map(str, error.place[:2]))
        field = next((name for name in (key, nested) if name in form.fields), None)
        form.add_error(field, str(error).replace(f"'{key}' is", "This is"))


def spell(namespace: str, name: str) -> str:
    """Writes a name in the form that `look_up` reads."""
    return f"{name} in {namespace}"


def look_up(model: type[Dataset | Job], text: str, key: str) -> DatasetName:
    """Finds the dataset or job that a typed name means. "NAME in NAMESPACE" is taken as typed, and need not exist."""
    found = [DatasetName(row.namespace, row.name) for row in find_by_name(model, text)[:5]]
    if (typed := qualified_name(text)) and all(each.name.lower() != text.lower() for each in found):
        return typed
    if len(found) > 1:
        raise InputError((key,), f"Several have this name. Write {' or '.join(repr(spell(*each)) for each in found)}.")
    if not found:
        advice = f"No event has named '{text}'. For one that is still to come, write '{text} in NAMESPACE'."
        raise InputError((key,), advice if text else "This is missing.")
    return found[0]
