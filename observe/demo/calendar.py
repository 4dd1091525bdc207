from datetime import UTC, datetime, timedelta
from functools import cache

DAYS = 30


@cache
def last_start() -> datetime:
    """When the latest daily run began. It follows the clock, so that the demo looks the same at any hour."""
    now = datetime.now(UTC)
    return now.replace(minute=now.minute // 15 * 15, second=0, microsecond=0) - timedelta(hours=3)
