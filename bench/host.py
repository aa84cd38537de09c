"""A contender's process: `python -m bench.host MODULE:FUNCTION` times one call for each line of JSON that it reads.

It imports little, since a cold start is timed from before it begins.
"""

import json
import os
import resource
import sys
import time
from importlib import import_module

from bench.contenders import done

FUNCTION_TIMEOUT = 60


class LambdaContext:
    function_name = "bench"

    def __init__(self) -> None:
        self._ends = time.monotonic() + FUNCTION_TIMEOUT

    def get_remaining_time_in_millis(self) -> int:
        return int((self._ends - time.monotonic()) * 1000)


def peak_mb() -> float:
    """This process's peak memory. On Linux `ru_maxrss` starts at the parent's, which would hide a smaller one."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    with open("/proc/self/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM:")) / 2**10


def serve(address: str) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what the contender prints goes to its log
    module, _, name = address.partition(":")
    function = getattr(import_module(module), name)
    for line in sys.stdin:
        event = json.loads(line)
        done.clear()
        started = time.perf_counter()
        result = function(event, LambdaContext())
        seconds = time.perf_counter() - started
        print(json.dumps({"seconds": seconds, "result": result, "done": done}), file=replies)


if __name__ == "__main__":
    serve(sys.argv[1])
