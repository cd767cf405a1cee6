"""Times are Unix milliseconds inside the project, and UTC dates at its edges."""

import time
from datetime import date, datetime, timedelta, timezone

from a2dcdr.errors import UserError

DAY = 86_400_000
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def present() -> int:
    return time.time_ns() // 1_000_000


def to_moment(value: str | date) -> datetime:
    """Reads an ISO 8601 date or time. One without a zone is in UTC."""
    try:
        moment = datetime.fromisoformat(str(value).strip().replace("Z", "+00:00"))
    except ValueError:
        raise UserError(
            f'Expected a date such as 2024-03-31 or 2024-03-31T14:05:00Z, got "{value}".'
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc)


def to_milliseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(milliseconds=1)


def to_iso(milliseconds: int) -> str:
    moment = _EPOCH + timedelta(milliseconds=milliseconds)
    return moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds")
