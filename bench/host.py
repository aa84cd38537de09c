"""A contender's process: `python -m bench.host MODULE:FUNCTION` times one call for each line of JSON that it reads.

It imports little, since a cold start is timed from before it begins.
"""

import json
import os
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
