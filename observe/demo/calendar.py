from datetime import UTC, datetime, timedelta
from functools import cache

DAYS = 30


@cache
def last_start() -> datetime:
    """Returns when the latest daily run began: about three hours ago, so that the demo looks the same at any hour."""
    now = datetime.now(UTC)
    return now.replace(minute=now.minute // 15 * 15, second=0, microsecond=0) - timedelta(hours=3)
