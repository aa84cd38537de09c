"""A received message's way through the worker: a slot, the consumer, and its verdict applied."""

import asyncio
from collections import deque
from collections.abc import Coroutine
from typing import Any

from ackline.consumer.consumer import Consumer
from ackline.consumer.shift import Shift
from ackline.model import limits
from ackline.model.message import is_ordered
from ackline.model.outcome import Release, Verdict
from ackline.rules.delivery import outage_release
from ackline.telemetry.logs import log
from ackline.worker.heartbeat import Heartbeat
from ackline.worker.holds import Hold
from ackline.worker.slots import Slots

_SUSPECT_WAIT = 10
# A follower that has waited this long is received afresh, so that it starts with most of SQS's 12 hours.
_STALE_AFTER = limits.HOUR


class Runner:
    def __init__(self, consumer: Consumer, shift: Shift, slots: Slots, heartbeat: Heartbeat) -> None:
        self._consumer = consumer
        self._shift = shift
        self._slots = slots
        self._holds = heartbeat.holds
        self._chains: set[asyncio.Task[None]] = set()
        self._closings: set[asyncio.Task[None]] = set()
        self._most_closings = 100 + 4 * slots.size

    def accept(self, holds: list[Hold]) -> None:
        """Start on one receive's messages. Those of an ordered group form a chain, and run one after another."""
        self._holds.update(holds)
        chains: dict[object, deque[Hold]] = {}
        for hold in holds:
            chains.setdefault(hold.delivery.group if is_ordered(hold.delivery.queue) else hold, deque()).append(hold)
        for chain in chains.values():
            self._spawn(self._chains, self._follow(chain, self._slots.take(chain[0])))

    async def finish(self) -> None:
        """Wait until every message has been deleted or given back."""
        while self._chains or self._closings:
            await asyncio.wait(self._chains | self._closings)

    def abandon(self) -> None:
        for task in self._chains | self._closings:
            task.cancel()

    async def _follow(self, chain: deque[Hold], slot: asyncio.Future[bool]) -> None:
        while True:
            hold = chain.popleft()
            started = await slot
            try:
                verdict = self._shift.guarded(hold.delivery, await self._decide(hold, started))
                closing = self._close(hold, verdict)
                # The slot is not kept for the ack, unless acks are piling up.
                if len(self._closings) > self._most_closings:
                    await closing
            finally:
                self._slots.leave(hold)
            if not chain:
                return
            if isinstance(verdict, Release) or not started or self._slots.closed or chain[0].age > _STALE_AFTER:
                break
            slot = self._slots.take(chain[0])
        for follower in chain:
            self._close(follower, verdict if isinstance(verdict, Release) else Release(0))

    async def _decide(self, hold: Hold, has_slot: bool) -> Verdict:
        consumer, slots = self._consumer, self._slots
        if hold not in self._holds or not hold.hidden:
            return Release(0)
        try:
            arrival = consumer.arrive(hold.delivery)
            if not has_slot:
                return await consumer.leases.defer(arrival)
            if verdict := await consumer.process(arrival, self._shift):
                return verdict
            slots.leave(hold)
            if await slots.take_all(hold) and (verdict := await consumer.process(arrival, self._shift, alone=True)):
                return verdict
            verdict = await consumer.leases.defer(arrival)
            return Release(_SUSPECT_WAIT) if verdict == Release(0) and not slots.closed else verdict
        except Exception:
            extra = {"action": "fault", "message_id": hold.delivery.message_id}
            log.exception("The message stays in its queue", extra=extra)
            return outage_release(hold.delivery)

    def _close(self, hold: Hold, verdict: Verdict) -> asyncio.Task[None]:
        self._holds.discard(hold)
        return self._spawn(self._closings, hold.close(verdict))

    def _spawn(self, tasks: set[asyncio.Task[None]], work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._shift.loop.create_task(work)
        tasks.add(task)
        task.add_done_callback(tasks.discard)
        return task
