"""Times: aware and in UTC everywhere, and whole microseconds in a store."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import TypeAlias

from lossless_memory.errors import InvalidInput

Clock: TypeAlias = Callable[[], datetime]
When: TypeAlias = datetime | date | str | float

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def now() -> datetime:
    return datetime.now(UTC)


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


def to_utc(value: object, what: str) -> datetime:
    """Read a datetime, a date, ISO 8601 text or epoch seconds. A naive time is UTC."""
    try:
        if isinstance(value, str):
            value = datetime.fromisoformat(value.strip())
        elif isinstance(value, int | float) and not isinstance(value, bool):
            value = datetime.fromtimestamp(value, UTC)
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
        if isinstance(value, date):
            return datetime(value.year, value.month, value.day, tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        pass
    raise InvalidInput(f"{what} is not a time: {value!r:.80}. Write it as 2024-01-19T14:30:00Z.")


def optional_utc(value: object, what: str) -> datetime | None:
    return None if value is None else to_utc(value, what)
