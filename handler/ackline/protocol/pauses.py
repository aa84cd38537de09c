"""Which job types and lanes are paused. A pause is named "type:<type>" or "lane:<lane>"."""

import asyncio
import math
from contextlib import suppress
from dataclasses import dataclass

from ackline.model.errors import AcklineError
from ackline.ports import Ports
from ackline.protocol.records import Records

FRESH_FOR = 3
_NAME = "all"


@dataclass(frozen=True, slots=True)
class PauseList:
    active: dict[str, float]  # since when
    lifted: dict[str, float]  # the tick keeps emptying these shelves, for consumers that heard late


class Pauses:
    def __init__(self, ports: Ports) -> None:
        self.active: frozenset[str] = frozenset()
        self._now = ports.now
        self._records = Records(ports, "pauses", PauseList)
        self._checked = -math.inf
        self._known = False

    async def refresh(self, timeout: float = 1) -> None:
        """Keep `active` within a few seconds of the ledger. With the ledger down, it stays as it was.

        The first read gets longer, since it also opens the connection and there is nothing to fall back on.
        """
        if abs(self._now() - self._checked) < FRESH_FOR:
            return
        self._checked = self._now()
        with suppress(AcklineError, TimeoutError):
            async with asyncio.timeout(timeout if self._known else timeout * 5):
                self.active, self._known = frozenset((await self.read()).active), True

    async def read(self) -> PauseList:
        return (await self._records.read(_NAME)).value or PauseList({}, {})

    async def pause(self, name: str) -> None:
        def add(old: PauseList | None) -> PauseList:
            old = old or PauseList({}, {})
            return PauseList({name: self._now(), **old.active}, _without(old.lifted, name))

        await self._records.change(_NAME, add)

    async def resume(self, name: str) -> None:
        def lift(old: PauseList | None) -> PauseList | None:
            if old is None or name not in old.active:
                return old
            return PauseList(_without(old.active, name), {**old.lifted, name: self._now()})

        await self._records.change(_NAME, lift)

    async def forget(self, name: str, lifted_at: float) -> None:
        def drop(old: PauseList | None) -> PauseList | None:
            if old is None or old.lifted.get(name) != lifted_at:
                return old
            return PauseList(old.active, _without(old.lifted, name))

        await self._records.change(_NAME, drop)


def _without(pauses: dict[str, float], name: str) -> dict[str, float]:
    return {other: at for other, at in pauses.items() if other != name}
