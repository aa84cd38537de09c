"""`Client` and `SyncClient`: dispatching jobs and following them."""

import time
from collections import deque
from collections.abc import AsyncIterable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from typing import Any, Self, TypeVar, Unpack

from ackline.connection import Connection, background
from ackline.model.duration import Duration, seconds
from ackline.model.errors import InvalidInput
from ackline.model.info import JobInfo, JobRef
from ackline.model.search import Hit
from ackline.ports import Ports
from ackline.producer import bulk, tracker
from ackline.producer.bulk import Entry, Fate, Fates, Tally
from ackline.producer.plan import DispatchOptions, plan
from ackline.producer.serialise import AnyPayload
from ackline.protocol.artifacts import Artifacts
from ackline.protocol.blocking import SyncArtifacts, blocking

T = TypeVar("T")


class Client(Connection):
    """`async with Client("prod") as client`. The stack defaults to `ACKLINE_STACK`."""

    async def dispatch(self, payload: AnyPayload, **options: Unpack[DispatchOptions]) -> JobRef:
        """Returns once the job is accepted. Concurrent calls share SQS requests."""
        return await self._opened.dispatcher.dispatch(payload, options)

    async def dispatch_many(
        self,
        entries: Iterable[Entry] | AsyncIterable[Entry],
        *,
        each: Callable[[Fate], object] | None = None,
        **options: Unpack[DispatchOptions],
    ) -> Tally:
        """Dispatch a stream of payloads, or of `Dispatch(payload, **options)`, in constant memory.

        `each` is told every entry's fate, in order. Without it, any failure raises `DispatchIncomplete`.
        """
        return await bulk.dispatch_many(self._sender(options), bulk.checked(entries), each)

    def _sender(self, options: DispatchOptions) -> bulk.Sender:
        now = self._ports.now if self._ports else time.time
        return bulk.Sender(
            lambda payload, given: plan(payload, given, self.stack, now()),
            lambda planned: self._opened.dispatcher.send(planned),
            options,
        )

    async def find(self, job: str | JobRef) -> JobInfo | None:
        return await tracker.find(self._opened.link, job)

    async def wait(self, job: str | JobRef, timeout: Duration | None = "1m") -> Any:
        """The job's result, as JSON values. Raises `JobFailed` or `TimeoutError`."""
        return await tracker.wait(self._opened.link, job, None if timeout is None else seconds(timeout, "timeout"))

    async def cancel(self, job: str | JobRef) -> bool:
        """False if the job had already succeeded or died. Raises `NotFound`."""
        return await tracker.cancel(self._opened.link, job)

    async def search(self, query: str, limit: int = 10) -> list[Hit]:
        """Search what handlers gave to `ctx.index`."""
        if (index := self._opened.link.ports.index) is None:
            raise InvalidInput("search is off; set ACKLINE_SEARCH to s3vectors or sqlite:PATH")
        if not query.strip() or not 1 <= limit <= 100:
            raise InvalidInput("a search needs some text, and a limit from 1 to 100")
        return await index.search(query, limit)

    @property
    def artifacts(self) -> Artifacts:
        return Artifacts(self._opened.link.ports.store)


class SyncClient:
    """`Client`, blocking. Make one and share it: it is safe in threads and after a fork."""

    def __init__(self, stack: str | Ports | None = None) -> None:
        self._client = Client(stack)
        self.stack = self._client.stack
        background.close_with(self, self._client)

    def __enter__(self) -> Self:
        self._run(Client.__aenter__)
        return self

    def __exit__(self, *_: object) -> None:
        self._run(Client.__aexit__)

    def _run(self, call: Callable[[Client], Coroutine[Any, Any, T]], /) -> T:
        async def on_loop() -> T:
            return await call(self._client)

        running = background.submit(on_loop())
        try:
            return running.result()
        finally:
            running.cancel()  # after a KeyboardInterrupt

    dispatch = blocking(Client.dispatch)
    find = blocking(Client.find)
    wait = blocking(Client.wait)
    cancel = blocking(Client.cancel)
    search = blocking(Client.search)
    close = blocking(Client.close)

    @property
    def artifacts(self) -> SyncArtifacts:
        return SyncArtifacts(self)

    def dispatch_many(
        self,
        entries: Iterable[Entry],
        *,
        each: Callable[[Fate], object] | None = None,
        **options: Unpack[DispatchOptions],
    ) -> Tally:
        """As `Client.dispatch_many`. `entries` and `each` run in this thread, as a database cursor needs."""
        fates, sender = Fates(each), self._client._sender(options)
        window: deque[Future[Fate]] = deque()
        try:
            for position, entry in enumerate(bulk.checked(entries)):
                window.append(background.submit(sender.fate(position, entry)))
                while window and (len(window) >= bulk.WINDOW or window[0].done()):
                    fates.add(window.popleft().result())
                if fates.hopeless:
                    break
        finally:
            while window:
                fates.add(window.popleft().result())
        return fates.close()
