"""Lengths of time and moments, as users write them."""

import math
import re
from datetime import UTC, datetime, timedelta

from ackline.model import limits
from ackline.model.errors import InvalidInput

Duration = float | timedelta | str

_UNITS = {"ms": 0.001, "s": 1, "m": limits.MINUTE, "h": limits.HOUR, "d": limits.DAY}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def seconds(value: Duration, name: str = "duration", *, most: float = math.inf) -> float:
    """Read seconds, a timedelta, or text such as "500ms", "30s" or "1h30m"."""
    length = _length(value)
    if not 0 <= length < math.inf:
        raise InvalidInput(
            f'{name} must be seconds, a timedelta or text such as "500ms", "30s", "10m", "2h" or "1d",'
            f" and not negative; got {value!r}"
        )
    if length > most:
        raise InvalidInput(f"{name} can be at most {describe(most)}; got {value!r}")
    return length


def _length(value: object) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    if isinstance(value, str) and (text := value.strip()):
        if _NUMBER.fullmatch(text):
            return float(text)
        if not _PART.sub("", text):
            return sum(float(amount) * _UNITS[unit] for amount, unit in _PART.findall(text))
    return math.nan


def retention(value: Duration, name: str) -> float:
    """Read how long rows are kept."""
    length = seconds(value, name, most=3660 * limits.DAY)
    if length < limits.SHORTEST_RETENTION:
        raise InvalidInput(f"{name} must be at least 1h, or a duplicate could run a job again; got {value!r}")
    return length


def describe(length: float) -> str:
    """The inverse of `seconds`, rounded for people."""
    for unit in ("d", "h", "m", "s"):
        if length >= _UNITS[unit]:
            return f"{round(length / _UNITS[unit], 1):g}{unit}"
    return f"{length * 1000:.0f}ms"


def timestamp(value: datetime, name: str) -> float:
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise InvalidInput(f"{name} must be a datetime with a time zone; got {value!r}")
    return value.timestamp()


def moment(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)


def iso(at: float) -> str:
    return moment(at).isoformat(timespec="milliseconds").replace("+00:00", "Z")
