"""What a forecast returns. SLAs store it as JSON, so ids are strings."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from observe.tracing.answer import Ref

Progress = Literal["done", "running", "failed", "waiting"]


class Leg(Struct, frozen=True):
    """A job on the critical path. Times that are still to come are estimates."""

    job: Ref
    progress: Progress
    start: datetime
    end: datetime
    usual_seconds: float


class Forecast(Struct, frozen=True, kw_only=True):
    deadline: datetime
    summary: str  # names stand between backticks
    at_risk: bool = False
    chance: float | None = None  # of a miss; None with too little history
    estimate: datetime | None = None  # of delivery
    needs_rerun: bool = False  # a job has failed, and the estimate is for running it again now
    path: list[Leg] = []
