"""Dispatching a stream of jobs in constant memory."""

import asyncio
import inspect
from collections import deque
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, Unpack

from pydantic import BaseModel

from ackline.model.errors import AcklineError, InvalidInput, Refused
from ackline.model.info import JobRef
from ackline.producer.plan import DispatchOptions, Plan
from ackline.producer.serialise import AnyPayload

E = TypeVar("E")

WINDOW = 500  # entries in flight
UNWATCHED_FAILURES = 1_000


class Dispatch:
    """An entry for `dispatch_many` with options of its own, which beat the call's."""

    __slots__ = ("options", "payload")

    def __init__(self, payload: AnyPayload, **options: Unpack[DispatchOptions]) -> None:
        self.payload = payload
        self.options = options


Entry = AnyPayload | Dispatch
Planner = Callable[[AnyPayload, DispatchOptions], Plan]


class Fate(NamedTuple):
    """What became of one entry: it has a `ref` or an `error`."""

    position: int
    entry: Entry
    ref: JobRef | None
    error: AcklineError | None


@dataclass(slots=True)
class Tally:
    sent: int = 0
    duplicates: int = 0
    failed: int = 0


class DispatchIncomplete(AcklineError):
    """Some entries were not accepted. Entries from position `taken` on were never read."""

    def __init__(self, tally: Tally, failures: list[Fate]) -> None:
        self.tally = tally
        self.failures = failures
        self.taken = tally.sent + tally.duplicates + tally.failed
        first = failures[0]
        super().__init__(
            f"{tally.failed} of {self.taken} entries were not dispatched; entry {first.position}: {first.error}"
        )


class Fates:
    """Gives each fate to `each`. With no `each`, a failure must not go unseen, so it raises at the end."""

    def __init__(self, each: Callable[[Fate], object] | None) -> None:
        if inspect.iscoroutinefunction(each):
            raise InvalidInput("each must be a plain function: nothing would await it")
        self._each = each
        self._tally = Tally()
        self._failures: list[Fate] = []

    @property
    def hopeless(self) -> bool:
        return len(self._failures) >= UNWATCHED_FAILURES

    def add(self, fate: Fate) -> None:
        if fate.ref is None:
            self._tally.failed += 1
        elif fate.ref.duplicate:
            self._tally.duplicates += 1
        else:
            self._tally.sent += 1
        if self._each:
            self._each(fate)
        elif fate.error:
            self._failures.append(fate)

    def close(self) -> Tally:
        if self._failures:
            raise DispatchIncomplete(self._tally, self._failures)
        return self._tally


def checked(entries: E) -> E:
    """A lone payload can be iterated too, and would give nonsense."""
    if isinstance(entries, BaseModel | Mapping | str):
        raise InvalidInput("dispatch_many takes an iterable of payloads; for one, use dispatch")
    return entries


class Sender:
    """Turns one call's entries into fates. Start them in order."""

    def __init__(self, plan: Planner, send: Callable[[Plan], Awaitable[JobRef]], options: DispatchOptions) -> None:
        self._plan = plan
        self._send = send
        self._options = options
        self._latest: dict[str, asyncio.Future[bool]] = {}  # whether each group's last entry was accepted

    def fate(self, position: int, entry: Entry) -> Coroutine[Any, Any, Fate]:
        """The entry is read now, not when the result is awaited: its source may go on to change it."""
        if isinstance(entry, Dispatch):
            payload, options = entry.payload, self._options | entry.options
        else:
            payload, options = entry, self._options
        plan: Plan | InvalidInput
        try:
            plan = self._plan(payload, options)
        except InvalidInput as error:
            plan = error
        return self._fate(position, entry, plan, options.get("group"))

    async def _fate(self, position: int, entry: Entry, plan: Plan | InvalidInput, group: object) -> Fate:
        try:
            ref = await (self._send_in_turn(plan, group) if isinstance(group, str) else self._send_now(plan))
        except AcklineError as error:
            return Fate(position, entry, None, error)
        return Fate(position, entry, ref, None)

    def _send_now(self, plan: Plan | InvalidInput) -> Awaitable[JobRef]:
        if isinstance(plan, InvalidInput):
            raise plan
        return self._send(plan)

    async def _send_in_turn(self, plan: Plan | InvalidInput, group: str) -> JobRef:
        """Nothing follows a failed entry in its group, so that sending the failures again keeps the order."""
        earlier = self._latest.get(group)
        accepted = self._latest[group] = asyncio.get_running_loop().create_future()
        ref = None
        try:
            if earlier and not await asyncio.shield(earlier):
                raise Refused(f"an earlier entry of group {group!r} was not accepted")
            ref = await self._send_now(plan)
        finally:
            accepted.set_result(ref is not None)
        if self._latest[group] is accepted:
            del self._latest[group]
        return ref


async def dispatch_many(
    sender: Sender, entries: Iterable[Entry] | AsyncIterable[Entry], each: Callable[[Fate], object] | None
) -> Tally:
    fates = Fates(each)
    window: deque[asyncio.Task[Fate]] = deque()
    position = 0
    try:
        async for entry in entries if isinstance(entries, AsyncIterable) else _in_turn(entries):
            window.append(asyncio.create_task(sender.fate(position, entry)))
            position += 1
            while window and (len(window) >= WINDOW or window[0].done()):
                fates.add(await window.popleft())
            if fates.hopeless:
                break
    finally:
        while window:  # even if the iterable raised, the caller learns of everything that was taken from it
            fates.add(await window.popleft())
    return fates.close()


async def _in_turn(entries: Iterable[Entry]) -> AsyncIterable[Entry]:
    for entry in entries:
        yield entry
