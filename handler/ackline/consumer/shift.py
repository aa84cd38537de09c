"""A stretch of time in which a process runs jobs: one Lambda invocation, or a worker's life."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from ackline.model import limits
from ackline.model.message import Delivery, is_ordered
from ackline.model.outcome import Release, Verdict
from ackline.protocol.leases import Lease

WORKER_TIMEOUT = 15 * limits.MINUTE


class Running(Protocol):
    lease: Lease

    def interrupt(self, *, blame: bool = False) -> None:
        """Stop the handler, and give the job back uncharged. `blame` says that something blocked the loop."""


class Shift:
    """`deadline` is on the event loop's clock, and `lease_until()` on the wall's."""

    def __init__(self, lease_until: Callable[[], float], deadline: float = math.inf, reserve: float = 5) -> None:
        self.loop = asyncio.get_running_loop()
        self.lease_until = lease_until
        self.deadline = deadline  # no handler runs past it
        self.length = self.remaining()
        self.default_timeout = WORKER_TIMEOUT if deadline == math.inf else self.length
        self.reserve = reserve  # the time after the deadline that is kept for settling
        self.running: set[Running] = set()
        self.strays: set[asyncio.Future[Any]] = set()  # handlers that were told to stop, and have not
        self.ending: asyncio.Future[None] = self.loop.create_future()  # the process is about to end
        self.chores: set[asyncio.Task[None]] = set()
        self.on_stray: Callable[[], None] = lambda: None

    def remaining(self) -> float:
        return self.deadline - self.loop.time()

    def fits(self, own: float | None) -> bool:
        return self.deadline - self.loop.time() > (own or 0)

    def end(self) -> None:
        if not self.ending.done():
            self.ending.set_result(None)

    async def outlast(self, handler: asyncio.Future[Any]) -> bool:
        """Wait for a handler that was told to stop. False if only the end of the process will stop it."""
        await asyncio.wait([handler], timeout=self.reserve / 10)
        if not handler.done():
            self.add_stray(handler)
            self.on_stray()
            await asyncio.wait([handler, self.ending], return_when=asyncio.FIRST_COMPLETED)
        return handler.done()

    def guarded(self, delivery: Delivery, verdict: Verdict) -> Verdict:
        """An ordered message may be a stray's own. It stays until the process has ended, and holds its group."""
        if not (self.strays and self.ending.done() and is_ordered(delivery.queue)):
            return verdict
        return Release(max(round(self.reserve) + 2, verdict.wait if isinstance(verdict, Release) else 0))

    def add_stray(self, handler: asyncio.Future[Any]) -> None:
        self.strays.add(handler)
        handler.add_done_callback(self.strays.discard)

    def chore(self, work: Coroutine[Any, Any, None]) -> None:
        """Run optional work beside the jobs. It must catch its own errors."""
        task = self.loop.create_task(work)
        self.chores.add(task)
        task.add_done_callback(self.chores.discard)

    async def finish_chores(self, timeout: float) -> None:
        if self.chores:
            _, unfinished = await asyncio.wait(self.chores, timeout=max(0, timeout))
            for task in unfinished:
                task.cancel()
