"""Reads and saves the exposures that people declare."""

from urllib.parse import urlsplit

from django.db import transaction
from django.forms import model_to_dict

from observe.common.inputs import Fields, InputError, Place, parse_name, read_reference
from observe.exposures.models import Declaration, Statement
from observe.exposures.refresh import exposure_id, restate

KEYS = ["name", "project", "type", "url", "owners", "description", "datasets"]


def read_exposure(data: object, place: Place = ()) -> Declaration:
    """Returns a declaration that is not yet saved."""
    fields = Fields(data, place, KEYS)
    name, project = fields.need("name", parse_name), fields.get("project", parse_name, "")
    datasets = [list(read_reference(*item)) for item in fields.items("datasets")]
    if not datasets and not project:
        raise InputError(place, "Give the datasets that it reads, or the dbt project whose exposure this adds to.")
    return Declaration(
        id=exposure_id(project, name),
        project=project,
        name=name,
        kind=fields.get("type", parse_name, "").lower(),
        url=fields.get("url", _parse_address, ""),
        description=fields.get("description", str, ""),
        owners=fields.many("owners", parse_name),
        datasets=datasets,
    )


@transaction.atomic
def save_exposure(wanted: Declaration) -> tuple[bool, bool]:
    """Returns whether it was declared before, and whether it changed."""
    old = Declaration.objects.select_for_update().filter(id=wanted.id).first()
    if old and model_to_dict(old) == model_to_dict(wanted):
        return True, False
    wanted.save()
    restate([wanted])
    return old is not None, True


@transaction.atomic
def delete_declaration(id: int) -> bool:
    """What dbt says of the same exposure stays. Returns whether there was a declaration."""
    deleted, _ = Declaration.objects.filter(id=id).delete()
    Statement.objects.filter(subject=id, source=Statement.Source.PERSON).delete()
    return bool(deleted)


def _parse_address(text: str) -> str:
    if urlsplit(text).scheme not in ("http", "https"):
        raise ValueError("This must be an http or https address.")
    return text
