"""What only on-call asks of AWS: finding queues, their age, emptying them, and switching Lambda's polling."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from ackline.model.errors import Refused


class Control(Protocol):
    async def named(self, prefix: str) -> list[str]:
        """The queues whose names start with `prefix`."""

    async def sources(self, queue: str) -> list[str]:
        """The queues whose redrive policy leads to `queue`."""

    async def ages(self, queues: Sequence[str]) -> Mapping[str, float]:
        """The age in seconds of each queue's oldest message, where it is known."""

    async def set_polling(self, queue: str, enabled: bool) -> None:
        """Enable or disable every Lambda event source mapping that reads `queue`."""

    async def purge(self, queue: str) -> None: ...


class NoControl:
    """For ports with no AWS behind them, such as a test sandbox's."""

    async def named(self, prefix: str) -> list[str]:
        return []

    async def sources(self, queue: str) -> list[str]:
        return []

    async def ages(self, queues: Sequence[str]) -> Mapping[str, float]:
        return {}

    async def set_polling(self, queue: str, enabled: bool) -> None:
        pass

    async def purge(self, queue: str) -> None:
        raise Refused(f"{queue} is not on SQS, so it can't be purged")
