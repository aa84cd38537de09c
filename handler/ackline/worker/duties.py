"""What a worker does beside its jobs: what Lambda's other triggers would, and keeping its own record."""

import asyncio
import heapq
import os
import platform
from collections.abc import Awaitable, Callable, Sequence

from ackline.consumer.shift import Running, Shift
from ackline.model import limits
from ackline.model.errors import AcklineError
from ackline.protocol.leases import Leases
from ackline.protocol.link import Link
from ackline.protocol.records import Kept
from ackline.protocol.workers import LISTED_JOBS, RunningJob, WorkerInfo, worker_records
from ackline.rules.arrival import arrive
from ackline.telemetry.logs import log
from ackline.worker.holds import Hold, receive
from ackline.worker.lanes import Lane
from ackline.worker.slots import Slots

_BURIAL_TIME = 30
_BURIAL_BATCHES = 100


async def attempt(duty: str, work: Callable[[], Awaitable[object]]) -> None:
    try:
        await work()
    except Exception as error:
        trace = None if isinstance(error, AcklineError) else error
        log.error(
            "The %s failed: %s", duty.replace("_", " "), error, extra={"action": f"{duty}_failed"}, exc_info=trace
        )


async def repeat(duty: str, work: Callable[[], Awaitable[object]], pause: Callable[[], float]) -> None:
    while True:
        await attempt(duty, work)
        await asyncio.sleep(pause())


async def bury(leases: Leases, queue: str, wait: int) -> None:
    """Turn what native redrive gave up on into dead letters, up to a thousand at a time."""

    async def one(hold: Hold) -> None:
        await hold.close(await leases.bury(arrive(hold.delivery)))

    for _ in range(_BURIAL_BATCHES):
        if not (holds := await receive(leases.link, queue, limits.SQS_BATCH_ENTRIES, wait, _BURIAL_TIME)):
            return
        await asyncio.gather(*map(one, holds))


class Presence:
    """The worker's record in the ledger."""

    def __init__(self, link: Link, shift: Shift, slots: Slots, lanes: Sequence[Lane]) -> None:
        self.id = link.ports.token()[:12]
        self._link = link
        self._shift = shift
        self._slots = slots
        self._lanes = tuple(lane.name for lane in lanes)
        self._started_at = link.now()
        self._records = worker_records(link.ports)
        self._kept: Kept[WorkerInfo] = Kept(None, None)

    async def write(self) -> None:
        longest = heapq.nsmallest(
            LISTED_JOBS, map(self._describe, self._shift.running), key=lambda job: (job.started_at, job.id)
        )
        info = WorkerInfo(
            id=self.id,
            host=platform.node(),
            pid=os.getpid(),
            state="draining" if self._slots.closed else "running",
            lanes=self._lanes,
            slots=self._slots.size,
            busy=len(self._shift.running),
            jobs=tuple(longest),
            started_at=self._started_at,
            seen_at=self._link.now(),
        )
        self._kept = await self._records.change(self.id, lambda _: info, self._kept)

    async def erase(self) -> None:
        """A write that was cut off may have landed, so the revision is read afresh."""
        if rev := (await self._records.read(self.id, tries=1)).rev:
            await self._records.delete(self.id, rev)

    def _describe(self, job: Running) -> RunningJob:
        row = job.lease.row
        return RunningJob(row.id, row.type, self._link.stack.lane(row.queue), row.attempts, row.started_at or 0)
