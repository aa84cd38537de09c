"""Whether another attempt can help."""

import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from ackline import Reject, Retry

_LONGEST_WAIT = 7 * 24 * 3600


def failure(message: str, status: int, headers: Mapping[str, str], *, passing: bool = False) -> Reject | Retry:
    """What to raise for an HTTP reply that is not a success. `passing` overrules the status."""
    if passing or status >= 500 or status in (408, 409, 425, 429):
        return Retry(message, after=min(max(0, _wait(headers.get("retry-after", ""))), _LONGEST_WAIT))
    return Reject(message)


def _wait(retry_after: str) -> float:
    """The header holds seconds or a date. Anything else leaves the wait to the job's backoff."""
    try:
        date = parsedate_tz(retry_after)
        return mktime_tz(date) - time.time() if date else float(retry_after)
    except (ValueError, OverflowError):
        return 0
