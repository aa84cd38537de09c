"""Sharing the temporary folder, which on Lambda holds 512 MB for a whole batch.

One job writes about 180 MiB at most: its upload, that upload inflated, and the artifact.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ackline import Snooze
from jobs.catalog.compiler.limits import MIB, Reserve

_SHARED_BYTES = 200 * MIB
_SMALL_BYTES = 1 * MIB

_held: dict[object, int] = {}  # each job's bytes, oldest job first
_lock = threading.Lock()


@contextmanager
def share() -> Iterator[Reserve]:
    """Gives a function to call before writing. When room is short it snoozes the job, which costs no attempt.

    A small job never waits. Nor does the oldest, so that one always finishes.
    """
    job = object()

    def reserve(size: int) -> None:
        with _lock:
            _held[job] += size
            if _held[job] > _SMALL_BYTES and job is not next(iter(_held)) and sum(_held.values()) > _SHARED_BYTES:
                _held[job] -= size
                raise Snooze("5s")

    with _lock:
        _held[job] = 0
    try:
        yield reserve
    finally:
        with _lock:
            del _held[job]
