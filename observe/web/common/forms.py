"""What the forms of several pages share."""

from collections.abc import Iterator
from contextlib import contextmanager

from django import forms
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from lineage.core.names import DatasetName
from lineage.graph.lookup import find_by_name, qualified_name
from lineage.store.models import Dataset, Job
from observe.common.inputs import InputError
from observe.products.models import Product


def lines_field(label: str, help: str) -> forms.CharField:
    return forms.CharField(label=label, help_text=help, required=False, widget=forms.Textarea({"rows": 2}))


def lines_of(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip()]


def products_field() -> "forms.ModelMultipleChoiceField[Product]":
    products, widget = Product.objects.order_by("name"), forms.CheckboxSelectMultiple
    return forms.ModelMultipleChoiceField(
        products, to_field_name="name", label="Data products", required=False, widget=widget
    )


@contextmanager
def reporting(form: forms.Form) -> Iterator[None]:
    """Shows an input error beside the field that it is about."""
    try:
        yield
    except InputError as error:
        key, nested = "".join(map(str, error.place[:1])), "_".join(map(str, error.place[:2]))
        field = next((name for name in (key, nested) if name in form.fields), None)
        form.add_error(field, str(error).replace(f"'{key}' is", "This is"))


def was_deleted(request: HttpRequest, model: type[Model], id: int | None) -> bool:
    """Tells whether this is the edit of something that was deleted while its form was open."""
    return id is not None and request.method == "POST" and not model._default_manager.filter(pk=id).exists()


def offer_as_new(request: HttpRequest, form: forms.Form, template: str, page: str) -> HttpResponse:
    """Shows what was typed again, in a form that posts to the page for a new one."""
    form.add_error(None, "This has been deleted meanwhile. Save it once more to create it again.")
    return render(request, template, {"form": form, "action": reverse(page)})


def spell(namespace: str, name: str) -> str:
    """Writes a name in the form that `look_up` reads."""
    return f"{name} in {namespace}"


def look_up(model: type[Dataset | Job], text: str, key: str) -> DatasetName:
    """Reads a name that was typed. With a namespace, it is kept as it was spelled and need not exist yet."""
    found = [DatasetName(row.namespace, row.name) for row in find_by_name(model, text)[:5]]
    if (typed := qualified_name(text)) and all(each.name.lower() != text.lower() for each in found):
        return typed
    if len(found) > 1:
        raise InputError((key,), f"Several have this name. Write {' or '.join(repr(spell(*each)) for each in found)}.")
    if not found:
        advice = f"No event has named '{text}'. For one that is still to come, write '{text} in NAMESPACE'."
        raise InputError((key,), advice if text else "This is missing.")
    return found[0]
