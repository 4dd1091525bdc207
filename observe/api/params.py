"""Types for parameters. They refuse values that the database cannot compare or store."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from lineage.events.values import moment


def _in_utc(at: datetime) -> datetime:
    if found := moment(at.isoformat()):
        return found
    raise ValueError("must be a time from 1970 to 2199")


Id = Annotated[int, Field(ge=0, lt=2**63)]
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]  # PostgreSQL cannot compare text with a NUL in it
Moment = Annotated[datetime, AfterValidator(_in_utc)]  # a time that names no zone is in UTC
