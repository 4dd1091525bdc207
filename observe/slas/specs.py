"""The fields of an SLA as people write them. The YAML file, the form and the API are all built on these lists."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from lineage.core.ids import job_id
from observe.common.durations import format_duration, parse_duration
from observe.common.inputs import Fields, Place, parse_flag, parse_name, read_reference
from observe.products.specs import find_product
from observe.slas.models import Sla
from observe.slas.schedule import as_written, parse_cron, parse_zone

KINDS_WITH_WINDOW = (Sla.Kind.DEADLINE, Sla.Kind.QUALITY)
QUALITY_WINDOW = timedelta(days=7)
LONGEST_QUALITY_WINDOW = timedelta(days=31)
OWNER_HELP = "An email address here gets the alerts. A team's name can be matched by a route."


@dataclass(frozen=True)
class SlaField:
    key: str  # Its name in the file, the form and the API.
    attribute: str  # Where `Sla` stores it.
    parse: Callable[[str], object]
    label: str  # A field with no label is left out of the form.
    help: str = ""
    examples: tuple[str, ...] = ()
    json_type: object = str | None
    default: object = None
    write: Callable[[Any], object] = lambda value: value  # The reverse of `parse`.
    restarts: bool = True  # Whether a change gives the SLA new terms.


def parse_percent(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]+)? ?%?", text) or not 0 < (number := float(text.rstrip("% "))) <= 100:
        raise ValueError(f"'{text}' is not a share above 0% and up to 100%.")
    if number <= 1 and not text.endswith("%"):
        raise ValueError(f"'{text}' could mean {number * 100:g}% or {number:g}%. Write it with a percent sign.")
    return number


# An SLA has exactly one of these, which decides its kind.
KINDS = [
    SlaField(
        "deadline",
        "cron",
        parse_cron,
        "Delivered by",
        help="A time of day, or a cron schedule such as 30 6 * * 1-5.",
        examples=("06:30", "30 6 * * 1-5"),
        write=as_written,
    ),
    SlaField("freshness", "limit", parse_duration, "Never older than", examples=("6h",), write=format_duration),
    SlaField("duration", "limit", parse_duration, "Each run ends within", examples=("45m",), write=format_duration),
    SlaField(
        "quality",
        "target",
        parse_percent,
        "Share of checks that pass",
        examples=("99%",),
        json_type=str | float | None,
        write="{:g}%".format,
    ),
]
OPTIONS = [
    SlaField("timezone", "zone", parse_zone, "Time zone", json_type=str, default="UTC"),
    SlaField(
        "window",
        "window",
        parse_duration,
        "Look back",
        help="Optional. A deadline looks back to the one before it (18h if daily), and quality 7d.",
        write=lambda window: format_duration(window) or None,
    ),
    SlaField(
        "require_checks",
        "require_checks",
        parse_flag,
        "A write counts only if its checks do not fail",
        json_type=bool,
        default=True,
    ),
    SlaField(
        "warn_early",
        "warn_early",
        parse_flag,
        "Warn when it will probably be missed",
        json_type=bool,
        default=True,
        restarts=False,
    ),
    SlaField("paused", "paused", parse_flag, "", json_type=bool | None),
    SlaField("owner", "owner", parse_name, "Owner", help=OWNER_HELP, json_type=str, default="", restarts=False),
    SlaField("description", "description", str, "Description", json_type=str, default="", restarts=False),
]
SLA_KEYS = ["name", *Sla.On.values, *(field.key for field in KINDS + OPTIONS)]


def read_sla(data: object, place: Place = (), paused: bool = False) -> Sla:
    """Returns an SLA that is not yet saved. `paused` holds if the data does not say."""
    fields = Fields(data, place, SLA_KEYS)
    sla = Sla(
        name=fields.need("name", parse_name),
        on=fields.one_of(*Sla.On.values),
        kind=fields.one_of(*Sla.Kind.values),
        **{option.attribute: fields.get(option.key, option.parse, option.default) for option in OPTIONS},
    )
    if "paused" not in fields:
        sla.paused = paused
    if sla.on == Sla.On.PRODUCT:
        sla.product = fields.need("product", find_product)
    else:
        reference = read_reference(fields.data[sla.on], (*place, sla.on))
        sla.subject_namespace, sla.subject_name = reference
        sla.subject = job_id(*reference) if sla.on == Sla.On.JOB else reference.id

    if sla.window and sla.kind not in KINDS_WITH_WINDOW:
        raise fields.error("window", "Only deadline and quality SLAs have a window.")
    kind = _kind_field(sla)
    setattr(sla, kind.attribute, fields.need(kind.key, kind.parse))
    if sla.kind == Sla.Kind.QUALITY:
        sla.window = sla.window or QUALITY_WINDOW
        if sla.window > LONGEST_QUALITY_WINDOW:
            raise fields.error("window", f"A quality SLA looks back at most {LONGEST_QUALITY_WINDOW.days} days.")
    return sla


def write_sla(sla: Sla) -> dict[str, object]:
    """Returns the data that `read_sla` reads back as the same SLA."""
    subject = sla.about if sla.product else {"namespace": sla.subject_namespace, "name": sla.subject_name}
    terms = {field.key: field.write(getattr(sla, field.attribute)) for field in [_kind_field(sla), *OPTIONS]}
    return {"name": sla.name, sla.on: subject} | terms


def _kind_field(sla: Sla) -> SlaField:
    return next(field for field in KINDS if field.key == sla.kind)
