"""Who may run: so many jobs side by side, or one suspect alone."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

WAIT_FOR_SLOT = 1  # after this, a message is better off in its queue, where another worker can take it


class _Request(NamedTuple):
    occupant: object
    beside: int | None  # for one who wants to be alone, how many others don't count
    answer: asyncio.Future[bool]
    timer: asyncio.TimerHandle


class Slots:
    """Requests are answered with futures, and at once where possible, so that no poll can take the slot first."""

    def __init__(self, size: int, patience: float) -> None:
        self.size = size
        self.on_free: Callable[[], None] = lambda: None
        self.closed = False
        self._loop = asyncio.get_running_loop()
        self._occupants: set[object] = set()
        self._reserved = 0
        self._line: dict[object, _Request] = {}
        self._loner: object = None
        self._patience = self._first_patience = patience
        self._long_runners: set[object] = set()

    @property
    def free(self) -> int:
        """How many messages may be fetched."""
        return 0 if self._line else self._room()

    def reserve(self, count: int) -> None:
        """Keep slots for a receive that is under way."""
        self._reserved += count

    def unreserve(self, count: int) -> None:
        self._reserved -= count
        self._serve()

    def take(self, occupant: object) -> asyncio.Future[bool]:
        if self.free > 0:
            self._occupants.add(occupant)
            return self._answered(True)
        return self._wait(occupant, None, WAIT_FOR_SLOT)

    def take_all(self, occupant: object, beside: int = 0) -> asyncio.Future[bool]:
        """Start nothing else, and wait for the running jobs to end.

        A job of hours must not idle the worker for hours. So the wait is limited, and is not tried again until
        the jobs that outlasted it are over. The limit doubles each time, so that the turn is sure to come.
        """
        if len(self._long_runners) > beside:
            return self._answered(False)
        return self._wait(occupant, beside, self._patience)

    def leave(self, occupant: object) -> None:
        self._occupants.discard(occupant)
        self._long_runners.discard(occupant)
        if self._loner is occupant:
            self._loner = None
        self._serve()

    def close(self) -> None:
        self.closed = True
        for request in list(self._line.values()):
            self._answer(request, False)

    def _room(self) -> int:
        return 0 if self.closed or self._loner else self.size - len(self._occupants) - self._reserved

    def _answered(self, granted: bool) -> asyncio.Future[bool]:
        answer: asyncio.Future[bool] = self._loop.create_future()
        answer.set_result(granted)
        return answer

    def _wait(self, occupant: object, beside: int | None, limit: float) -> asyncio.Future[bool]:
        if self.closed:
            return self._answered(False)
        timer = self._loop.call_later(limit, self._give_up, occupant)
        request = self._line[occupant] = _Request(occupant, beside, self._loop.create_future(), timer)
        self._serve()
        return request.answer

    def _serve(self) -> None:
        if self._line:
            lone = [request for request in self._line.values() if request.beside is not None]
            for request in lone or list(self._line.values()):
                if self._room() > 0 if request.beside is None else len(self._occupants) <= request.beside:
                    self._grant(request)
        self.on_free()

    def _grant(self, request: _Request) -> None:
        self._occupants.add(request.occupant)
        if request.beside is not None:
            self._loner, self._patience = request.occupant, self._first_patience
        self._answer(request, True)

    def _give_up(self, occupant: object) -> None:
        request = self._line[occupant]
        if request.beside is not None and not self._loner and len(self._long_runners) <= request.beside:
            self._long_runners = set(self._occupants)
            self._patience *= 2
        self._answer(request, False)
        self._serve()

    def _answer(self, request: _Request, granted: bool) -> None:
        del self._line[request.occupant]
        request.timer.cancel()
        if not request.answer.done():
            request.answer.set_result(granted)
