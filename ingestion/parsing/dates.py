from datetime import UTC, datetime, timedelta
from email.utils import parsedate_tz

# 1970 and 1980 are what unset clocks say.
EARLIEST = datetime(1981, 1, 1, tzinfo=UTC)
CLOCK_SKEW = timedelta(days=2)


def parse_date(value: str) -> datetime | None:
    """In UTC. None if it is unreadable or absurd. A time with no zone is taken as UTC."""
    try:
        if fields := parsedate_tz(value[:200]):
            moment = datetime(*fields[:5], min(fields[5], 59), tzinfo=UTC)
            moment -= timedelta(seconds=fields[9] or 0)
        else:
            moment = datetime.fromisoformat(value.strip())
            moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError, IndexError):
        return None
    return plausible(moment)


def from_timestamp(seconds: float | None) -> datetime | None:
    try:
        return plausible(datetime.fromtimestamp(int(seconds or 0), UTC))
    except (ValueError, OverflowError, OSError):
        return None


def plausible(moment: datetime) -> datetime | None:
    return moment if EARLIEST <= moment <= datetime.now(UTC) + CLOCK_SKEW else None
