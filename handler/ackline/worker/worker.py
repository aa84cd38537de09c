"""`Worker`: an app's jobs, run by polling, on any event loop."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from typing import Literal, Self

from ackline.adapters.aws.session import Session
from ackline.adapters.connect import connect, stack_named
from ackline.app import App
from ackline.model import limits
from ackline.model.duration import Duration, seconds
from ackline.model.errors import InvalidInput, WrongState
from ackline.ports import Ports
from ackline.protocol.shelves import LOOK_AHEAD
from ackline.runtime import Runtime
from ackline.telemetry.logs import log
from ackline.worker import startup
from ackline.worker.holds import checked_lease
from ackline.worker.lanes import checked_lanes
from ackline.worker.service import Service, Settings
from ackline.worker.service import WorkerStuck as WorkerStuck

Status = Literal["starting", "running", "cut_off", "draining", "stopped"]

MOST_SLOTS = 10_000
_CUT_OFF_AFTER = limits.MINUTE


class Worker:
    """`await worker.run()` until `stop()`, or `async with Worker(app):` to run beside other work.

    It installs no signal handler, and runs once. docs/worker.md describes every argument.
    """

    def __init__(
        self,
        app: App,
        stack: str | Ports | None = None,
        *,
        concurrency: int | None = None,
        lanes: Iterable[str] | None = None,
        lease: Duration = "30s",
        drain_timeout: Duration = "30s",
        tick_every: Duration = "1m",
    ) -> None:
        slots = app.definition.program.concurrency if concurrency is None else concurrency
        if not isinstance(slots, int) or not 1 <= slots <= MOST_SLOTS:
            raise InvalidInput(f"concurrency must be from 1 to {MOST_SLOTS:,}; got {slots!r}")
        if (between_ticks := seconds(tick_every, "the time between ticks", most=LOOK_AHEAD)) < 0.1:
            raise InvalidInput("the time between ticks must be at least 100ms")
        self.settings = Settings(
            concurrency=slots,
            lease=checked_lease(lease),
            drain_timeout=seconds(drain_timeout, "the drain timeout"),
            tick_every=between_ticks,
        )
        self.stack = stack.stack if isinstance(stack, Ports) else stack_named(stack)
        self._ports = stack if isinstance(stack, Ports) else None
        self._app = app
        self._lanes = checked_lanes(lanes)
        self._phase: Status = "starting"
        self._used = False
        self._started = asyncio.Event()
        self._stopping = asyncio.Event()
        self._service: Service | None = None
        self.failure: Exception | None = None  # what stopped it, once it had started
        self.on_give_up: Callable[[], None] = lambda: None  # called when it gives back jobs that are still running

    @property
    def status(self) -> Status:
        """Healthy is "running". "cut_off" means that some lane's receives have all failed for a minute."""
        if self._phase == "running" and self._service and self._service.intake.failing_for() > _CUT_OFF_AFTER:
            return "cut_off"
        return self._phase

    def stop(self) -> None:
        """Stop fetching, and make `run` return once the worker has drained. Call it on the worker's loop."""
        self._stopping.set()
        if self._service:
            self._service.stop_fetching()

    async def run(self) -> None:
        """Raises if start-up fails, or `WorkerStuck`. Cancelling it gives running jobs back without a drain."""
        if self._used:
            raise WrongState("this Worker has already been run; make another")
        self._used = True
        try:
            async with AsyncExitStack() as exits:
                if service := await self._start_unless_stopped(exits):
                    self._phase = "running"
                    self._started.set()
                    await self._stopping.wait()
                    self._phase = "draining"
                    await service.drain()
        finally:
            self._phase = "stopped"
        if self.failure:
            raise self.failure
        log.info("The worker has stopped", extra={"action": "worker_stopped"})

    async def __aenter__(self) -> Self:
        self._running = asyncio.create_task(self.run())
        self._running.add_done_callback(lambda _: self._started.set())
        try:
            await self._started.wait()
        except asyncio.CancelledError:
            self._running.cancel()
            raise
        if self._running.done():
            self._running.result()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stop()
        await self._running

    async def _start_unless_stopped(self, exits: AsyncExitStack) -> Service | None:
        starting = asyncio.create_task(self._start(exits))
        stopping = asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait([starting, stopping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopping.cancel()
            if starting.cancel():
                await asyncio.wait([starting])
        return None if starting.cancelled() else starting.result()

    async def _start(self, exits: AsyncExitStack) -> Service:
        if (ports := self._ports) is None:
            session = Session()
            exits.push_async_callback(session.close)
            ports = connect(self.stack, session)
        runtime = Runtime(self._app.definition, ports)
        found = await startup.find_queues(runtime.link, self._lanes)
        await startup.check_access(runtime.link, found)
        exits.push_async_callback(runtime.close)
        await runtime.open()
        service = self._service = Service(runtime, self.settings, found, self._fail)
        service.on_give_up = self.on_give_up
        exits.push_async_callback(service.close)
        await service.presence.write()
        await runtime.link.pauses.refresh()
        service.start()
        facts = {"stack": self.stack.name, "lanes": [lane.name for lane in found.lanes], "worker": service.presence.id}
        log.info("The worker has started", extra={"action": "worker_started", **facts, **self.settings._asdict()})
        return service

    def _fail(self, error: Exception) -> None:
        if self.failure is None:
            self.failure = error
            log.error("The worker is stopping: %s", error, extra={"action": "worker_failed"})
        self.stop()
