"""Many callers of a producer at once."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

THREADS = 32  # more only fight for the interpreter's lock
loop = asyncio.new_event_loop()


async def from_tasks(send: Callable[[int], Awaitable[object]], numbers: Iterable[int], tasks: int) -> None:
    left = iter(numbers)

    async def caller() -> None:
        for n in left:
            await send(n)

    await asyncio.gather(*(caller() for _ in range(tasks)))


def from_threads(send: Callable[[int], object], numbers: Iterable[int]) -> None:
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(send, numbers))
