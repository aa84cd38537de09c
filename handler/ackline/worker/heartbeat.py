"""Renewing messages' visibility and jobs' leases, and telling a job in time when that fails."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from ackline.consumer.shift import Running, Shift
from ackline.protocol.link import Link
from ackline.telemetry.logs import labels, log
from ackline.worker.holds import Hold, visibility_for

_BEATS = 30  # in the length of one lease


class Heartbeat:
    """The lease keeps a tracked job to one consumer, even past SQS's 12 hours. An untracked one has only visibility."""

    def __init__(self, link: Link, shift: Shift, lease: float) -> None:
        self.holds: set[Hold] = set()
        self._link = link
        self._shift = shift
        self._lease = lease
        self._visibility = visibility_for(lease)
        self._beat = lease / _BEATS
        self._notice = lease / 6  # how long a job gets to stop, before another consumer may start it
        self._renewals: dict[Hold | Running, asyncio.Task[None]] = {}
        self._blocked = 0.0  # how long the event loop has been held up for, in all
        self._next_beat = shift.loop.time()

    async def run(self) -> None:
        loop = self._shift.loop
        try:
            while True:
                self._next_beat = loop.time() + self._beat
                await asyncio.sleep(self._beat)
                self._blocked = self._time_blocked()
                self._renew_what_is_due()
        finally:
            for renewal in self._renewals.values():
                renewal.cancel()

    def _renew_what_is_due(self) -> None:
        hidden_enough = self._shift.loop.time() + self._visibility - self._lease / 3
        for hold in self.holds:
            if hold.hidden_until <= hidden_enough and hold not in self._renewals:
                self._start(hold, self._keep_hidden(hold))
        leased_enough = self._link.now() + self._lease * 2 / 3
        for job in self._shift.running:
            row = job.lease.stored
            if row and not job.lease.lost and (row.lease_until or 0) <= leased_enough and job not in self._renewals:
                self._start(job, self._keep_leased(job))

    def _start(self, subject: Hold | Running, renewal: Coroutine[Any, Any, None]) -> None:
        task = self._renewals[subject] = self._shift.loop.create_task(renewal)
        task.add_done_callback(lambda _: self._renewals.pop(subject))

    async def _keep_hidden(self, hold: Hold) -> None:
        left = hold.hidden_until - self._shift.loop.time()
        problem = await self._persist(partial(hold.extend, self._visibility), left) if left > 0 else "it ran out"
        if problem is None or hold.closed:
            return
        self.holds.discard(hold)
        extra = {"action": "visibility_lost", "queue": hold.delivery.queue, "message_id": hold.delivery.message_id}
        log.warning("The message could not be kept hidden: %s", problem, extra=extra)
        for job in self._shift.running:
            if job.lease.arrival.delivery is hold.delivery and job.lease.stored is None:
                job.interrupt()

    async def _keep_leased(self, job: Running) -> None:
        lease, blocked_before = job.lease, self._time_blocked()
        left = (lease.row.lease_until or 0) - self._link.now()
        problem = await self._persist(lambda: lease.update(lease_until=self._link.now() + self._lease), left)
        if job not in self._shift.running:
            return
        extra = labels(lease.row.id, lease.row.type, lease.attempt, lease.row.trace)
        if problem:
            extra["action"] = "renewal_failed"
            log.error("The job is told to stop, as its lease could not be renewed: %s", problem, extra=extra)
            job.interrupt(blame=self._time_blocked() - blocked_before > self._notice / 2)
            await asyncio.sleep(self._lease / 3)  # a handler that goes on regardless still needs its lease
        elif lease.lost:
            job.interrupt()

    async def _persist(self, renew: Callable[[], Awaitable[object]], left: float) -> str | None:
        """Try until little of `left` remains. Gives what went wrong, or None on success."""
        problem = "there was no answer in time"
        try:
            # After a pause of the whole process it may be late already, but the job may well be ours still.
            async with asyncio.timeout(max(left - self._notice, self._notice)):
                while True:
                    try:
                        await renew()
                    except Exception as error:
                        problem = str(error)
                        await asyncio.sleep(self._beat)
                    else:
                        return None
        except TimeoutError:
            return problem

    def _time_blocked(self) -> float:
        return self._blocked + max(0, self._shift.loop.time() - self._next_beat)
