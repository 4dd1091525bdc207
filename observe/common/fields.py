"""Declares the fields of something that people set up, such as an SLA or a route.

Each thing lists its fields once, in its `specs.py`. `Entry` reads them from YAML, a form or a request, and
`write_entry` does the reverse. `observe.web.common.forms` builds the form from the same list, and `observe.api.bodies`
the schema.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from django.db.models import Model

from lineage.core.ids import job_id
from lineage.core.names import DatasetName
from observe.common.inputs import Fields, InputError, Place, choice_of, parse_name, read, read_reference


@dataclass(frozen=True)
class Field:
    key: str  # Its name in YAML, the form and the API.
    label: str = ""  # The form uses the key if there is no label.
    help: str = ""
    parse: Callable[[str], Any] = str  # Raises `ValueError` with a message for the person who wrote the text.
    _: KW_ONLY
    write: Callable[[Any], Any] = lambda value: value  # Turns the stored value back into what a person would write.
    attribute: str = ""  # Its name on the model, where that is not the key.
    json_type: Any = str  # For a list, this is the type of each value.
    many: bool = False
    required: bool = False
    default: Any = None
    choices: Callable[[], Mapping[str, str]] | None = None  # Gives the values that the form offers, with their labels.
    placeholder: str = ""  # The form shows this while the field is empty.

    def read(self, fields: Fields) -> Any:
        if self.many:
            return list(dict.fromkeys(self.read_one(*item) for item in fields.items(self.key)))
        if self.key in fields:
            return self.read_one(fields.data[self.key], (*fields.place, self.key))
        return fields.need(self.key, self.parse) if self.required else self.default

    def read_one(self, value: object, place: Place) -> Any:
        return read(value, place, self.parse)

    def attributes(self, value: Any) -> dict[str, Any]:
        return {self.attribute or self.key: value}

    def written(self, thing: Any) -> Any:
        value = getattr(thing, self.attribute or self.key)
        return self.default if value in (None, "") else self.write(value)

    def text(self, value: Any) -> str:
        """Gives the text that a form shows for one value from `written`."""
        return str(value)


def choice(key: str, labels: Mapping[str, str], **options: Any) -> Field:
    """Declares a field that takes one of a fixed set of values, or with `many=True` several of them."""
    return Field(key, parse=choice_of(labels), choices=lambda: labels, json_type=tuple(labels), **options)


@dataclass(frozen=True, kw_only=True)
class Reference(Field):
    """Names a dataset or a job by its namespace and name."""

    json_type: Any = DatasetName

    def read_one(self, value: object, place: Place) -> DatasetName:
        return read_reference(value, place)

    def text(self, value: Any) -> str:
        return f"{value['name']} in {value['namespace']}"


class Subject(Reference):
    """The one dataset or job that an SLA or a monitor rule is on. Its key is "dataset" or "job"."""

    def attributes(self, value: DatasetName) -> dict[str, Any]:
        id = job_id(*value) if self.key == "job" else value.id
        return {"on": self.key, "subject": id, "subject_namespace": value.namespace, "subject_name": value.name}

    def written(self, thing: Any) -> Any:
        return {"namespace": thing.subject_namespace, "name": thing.subject_name} if thing.on == self.key else None


NAME = Field("name", parse=parse_name, required=True)
DESCRIPTION = Field("description", default="")


class Entry(Fields):
    """Reads the declared fields. `values` holds each value that is not None, by its name on the model."""

    def __init__(self, data: object, place: Place, declared: Sequence[Field], other_keys: Iterable[str] = ()) -> None:
        super().__init__(data, place, [*(field.key for field in declared), *other_keys])
        self.values: dict[str, Any] = {}
        for field in declared:
            if (value := field.read(self)) is not None:
                self.values |= field.attributes(value)


def write_entry(thing: object, declared: Iterable[Field]) -> dict[str, Any]:
    """Gives the data that `Entry` reads back as the same thing."""
    return {field.key: field.written(thing) for field in declared}


def refuse_taken_name(model: type[Model], noun: str, name: str, id: int | None) -> None:
    """Refuses a name that any row has, other than the row with this id."""
    if model._default_manager.filter(name=name).exclude(pk=id or 0).exists():
        raise InputError(("name",), f"Another {noun} is named '{name}'.")
