"""Working through many packages, a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_AT_ONCE = 10


async def in_parallel(work: Callable[[Item], Awaitable[Result]], items: Sequence[Item]) -> list[Result]:
    """Results come in the items' order. The first error stops the rest, and is raised."""
    waiting = enumerate(items)
    results: dict[int, Result] = {}

    async def take_turns() -> None:
        for position, item in waiting:
            results[position] = await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(_AT_ONCE):
                group.create_task(take_turns())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [results[position] for position in range(len(items))]
