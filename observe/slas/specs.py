"""SLAs and products as people write them. Files, forms and the API all come through here."""

import re
from datetime import timedelta
from typing import Any

from lineage.core.ids import job_id
from observe.common.durations import format_duration, parse_duration
from observe.common.inputs import Fields, Place, parse_flag, parse_name, read_reference
from observe.products.specs import find_product
from observe.slas.models import Sla
from observe.slas.schedule import as_written, parse_cron, parse_zone

Kind = Sla.Kind
SLA_KEYS = [
    "name", *Sla.On.values, *Kind.values, "timezone", "window", "require_checks", "warn_early", "paused", "owner",
    "description",
]  # fmt: skip
QUALITY_WINDOW = timedelta(days=7)
LONGEST_QUALITY_WINDOW = timedelta(days=31)


def parse_percent(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]+)? ?%?", text) or not 0 < (number := float(text.rstrip("% "))) <= 100:
        raise ValueError(f"'{text}' is not a share above 0% and up to 100%.")
    if number <= 1 and not text.endswith("%"):
        raise ValueError(f"'{text}' could mean {number * 100:g}% or {number:g}%. Write it with a percent sign.")
    return number


def read_sla(data: object, place: Place = (), paused: bool = False) -> Sla:
    """Not yet saved. `paused` is what holds if the data does not say."""
    fields = Fields(data, place, SLA_KEYS)
    sla = Sla(
        name=fields.need("name", parse_name),
        on=fields.one_of(*Sla.On.values),
        kind=fields.one_of(*Kind.values),
        zone=fields.get("timezone", parse_zone, "UTC"),
        window=fields.get("window", parse_duration, None),
        require_checks=fields.get("require_checks", parse_flag, True),
        warn_early=fields.get("warn_early", parse_flag, True),
        paused=fields.get("paused", parse_flag, paused),
        owner=fields.get("owner", parse_name, ""),
        description=fields.get("description", str, ""),
    )
    if sla.on == Sla.On.PRODUCT:
        sla.product = fields.need("product", find_product)
    else:
        reference = read_reference(fields.data[sla.on], (*place, sla.on))
        sla.subject_namespace, sla.subject_name = reference
        sla.subject = job_id(*reference) if sla.on == Sla.On.JOB else reference.id

    if sla.kind == Kind.DEADLINE:
        sla.cron = fields.need("deadline", parse_cron)
    elif sla.kind == Kind.QUALITY:
        sla.target, sla.window = fields.need("quality", parse_percent), sla.window or QUALITY_WINDOW
        if sla.window > LONGEST_QUALITY_WINDOW:
            raise fields.error("window", f"A quality SLA looks back at most {LONGEST_QUALITY_WINDOW.days} days.")
    elif sla.window:
        raise fields.error("window", "Only deadline and quality SLAs have a window.")
    else:
        sla.limit = fields.need(sla.kind, parse_duration)
    return sla


def write_sla(sla: Sla) -> dict[str, Any]:
    """What `read_sla` reads back as the same SLA."""
    subject = sla.about if sla.product else {"namespace": sla.subject_namespace, "name": sla.subject_name}
    terms = (sla.cron and as_written(sla.cron)) or (f"{sla.target:g}%" if sla.target else format_duration(sla.limit))
    return {
        "name": sla.name,
        sla.on: subject,
        sla.kind: terms,
        "timezone": sla.zone,
        "window": format_duration(sla.window) or None,
        **{key: getattr(sla, key) for key in ("require_checks", "warn_early", "paused", "owner", "description")},
    }
