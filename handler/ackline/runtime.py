"""An app at work on one stack: what Lambda, the worker and the test sandbox each hold one of."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from ackline.consumer.consumer import Consumer
from ackline.consumer.program import Program
from ackline.consumer.services import Services
from ackline.ports import Ports
from ackline.protocol.link import Link
from ackline.tick.schedule import Schedule
from ackline.tick.tick import Tick


class Definition(NamedTuple):
    """An `App`'s arguments, checked."""

    program: Program
    schedules: Sequence[Schedule]
    keep_dead: float | None


class Runtime:
    def __init__(self, definition: Definition, ports: Ports) -> None:
        self.link = Link(ports)
        self.services = Services(definition.program, self.link)
        self.consumer = Consumer(self.services)
        self.metrics = self.services.metrics
        self.tick = Tick(self.link, self.metrics, definition.schedules, definition.keep_dead)
        self._lifespan: asyncio.Task[None] | None = None
        self._opened = asyncio.Event()
        self._closing = asyncio.Event()

    async def open(self) -> None:
        """Enter the app's lifespan, once. If that raises, so does this, and the next call tries again."""
        if self._opened.is_set():
            return
        if self._lifespan is None or self._lifespan.done():
            self._lifespan = asyncio.create_task(self._hold_lifespan())
        opened = asyncio.create_task(self._opened.wait())
        try:
            await asyncio.wait([self._lifespan, opened], return_when=asyncio.FIRST_COMPLETED)
        finally:
            opened.cancel()
        if self._lifespan.done():
            self._lifespan.result()

    async def close(self) -> None:
        self._closing.set()
        self.services.close()
        if self._lifespan and self._opened.is_set():
            await self._lifespan
        elif self._lifespan:
            self._lifespan.cancel()

    async def _hold_lifespan(self) -> None:
        """One task enters and leaves it, which task groups and cancel scopes inside it need."""
        try:
            async with self.services.program.lifespan() as self.services.resources:
                self._opened.set()
                await self._closing.wait()
        finally:
            self._opened.clear()
