"""One tick."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from ackline.producer.dispatcher import Dispatcher
from ackline.protocol.link import Link
from ackline.protocol.pulse import LAST, Pulse, ScheduleSummary, pulses
from ackline.protocol.rows import DEAD
from ackline.protocol.shelves import Shelves
from ackline.telemetry.logs import log
from ackline.telemetry.metrics import Metrics
from ackline.tick import cron
from ackline.tick.schedule import Schedule

Part = Callable[[], Awaitable[int]]


class Tick:
    def __init__(self, link: Link, metrics: Metrics, schedules: Sequence[Schedule], keep_dead: float | None) -> None:
        self._link = link
        self._metrics = metrics
        self._schedules = schedules
        self._keep_dead = keep_dead
        self._shelves = Shelves(link)
        self._dispatcher = Dispatcher(link)

    async def run(self, allowed: float) -> dict[str, int]:
        """Do what is due within `allowed` seconds; the next tick does the rest.

        Every part runs even if another fails. The first failure is then raised, and the tick isn't counted.
        """
        link, shelves = self._link, self._shelves
        parts: list[tuple[str, Part]] = [
            ("unparked", shelves.send_due),
            ("unparked", shelves.send_resumed),
            ("swept", shelves.sweep),
        ]
        parts += [("scheduled", partial(cron.dispatch_due, each, link, self._dispatcher)) for each in self._schedules]
        if self._keep_dead is not None:
            parts.append(("swept", partial(shelves.remove_before, DEAD, link.now() - self._keep_dead)))
        done: Counter[str] = Counter()

        async def count(name: str, part: Part) -> None:
            try:
                async with asyncio.timeout(allowed):
                    rows = await part()
                done[name] += rows
            except TimeoutError:
                log.warning("The tick ran out of time; the next one will go on", extra={"action": "tick_cut_off"})

        work = [self._record(), *(count(name, part) for name, part in parts)]
        for outcome in await asyncio.gather(*work, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
        self._metrics.count("Ticks")
        if done.total():
            log.info("Tick", extra={"action": "tick", **done})
        return dict(done)

    async def _record(self) -> None:
        now = self._link.now()
        summaries = (
            ScheduleSummary(each.name, each.type, each.rule, next(each.slots_after(now), None))
            for each in self._schedules
        )
        pulse = Pulse(now, tuple(summaries))
        await pulses(self._link.ports).change(LAST, lambda last: last if last and last.at >= now else pulse)
