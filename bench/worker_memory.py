"""A worker's peak memory, after 20,000 jobs and after 200,000."""

import asyncio
import json
import os
import sys
from typing import Literal

from pydantic import BaseModel

from ackline import App, SyncContext, job
from bench.contenders import QUEUE
from bench.processes import python
from bench.rows import Growth, check
from bench.standin import StandIn

_PATIENCE = 300
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Untracked(BaseModel):
    type: Literal["untracked"]


class Tracked(BaseModel):
    type: Literal["tracked"]


@job(track=False)
async def untracked(payload: Untracked) -> None:
    await asyncio.sleep(0)


@job
def tracked(payload: Tracked, ctx: SyncContext) -> str:
    ctx.log.debug("Running")
    return ctx.id


app = App([untracked, tracked])


def _body(n: int) -> str:
    """Mostly untracked jobs. A tenth are tracked and run in threads, and one in a thousand becomes a dead letter."""
    return json.dumps({"type": "unknown" if n % 1000 == 0 else "tracked" if n % 10 == 0 else "untracked", "n": n})


def peak(size: int) -> float:
    command = ["-m", "ackline", "worker", "--app", "bench.worker_memory:app"]
    with StandIn(latency=False) as aws, python(command) as worker:
        aws.fill(QUEUE, map(_body, range(size)))  # after the fork, whose memory would count as the worker's
        check(aws.drained(QUEUE, _PATIENCE), f"{aws.depth(QUEUE)} of {size} jobs were left after {_PATIENCE} s")
        check(aws.depth("bench-events") == size // 1000, "some job died that should have run")
        worker.terminate()
        _, status, usage = os.wait4(worker.pid, 0)
        check(status == 0, f"the worker ended with status {status}")
    return usage.ru_maxrss * _RSS_UNIT / 1e6


ROWS = [Growth("worker-memory", peak, size=20_000, of="jobs", unit="MB", at_most=1.1, rounds=1)]
