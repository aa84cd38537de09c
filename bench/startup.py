"""How long the command takes to start."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from bench.rows import Race, Sample, check


def _run(expected: str, *arguments: str) -> Sample:
    started = time.perf_counter()
    printed = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout
    seconds = time.perf_counter() - started
    check(expected in printed, f"it did not print {expected!r}")
    return Sample(seconds, 1, 0)


@contextmanager
def _field() -> Iterator[Mapping[str, Callable[[], Sample]]]:
    yield {
        "ackline": partial(_run, "Usage", "-m", "ackline", "--help"),
        "floor": partial(_run, "hello", "-c", "print('hello')"),
    }


ROWS = [Race("help", "ackline --help, beside Python's own start", _field, "ms", 7, [], at_most={"ms": 300})]
