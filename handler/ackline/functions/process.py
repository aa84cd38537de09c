"""What a Lambda process keeps between invocations."""

import asyncio
import atexit
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ackline.adapters.aws.session import Session
from ackline.adapters.connect import connect, stack_named
from ackline.protocol.blocking import running_loop
from ackline.telemetry.logs import use_structured_logs

T = TypeVar("T")


class Process:
    """One event loop for life, since an SDK client is bound to the loop that opened it."""

    def __init__(self) -> None:
        use_structured_logs()
        self._session = Session()
        self.ports = connect(stack_named(), self._session)
        self.on_exit: list[Callable[[], Awaitable[None]]] = [self._session.close]
        self._loop = asyncio.new_event_loop()
        # The usual pool is a handful of threads, which handlers' to_thread calls could all take from DNS.
        self._loop.set_default_executor(ThreadPoolExecutor(512))
        self._turn = threading.Lock()
        atexit.register(self._close)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Lambda calls one invocation at a time from a plain thread. A test may do neither."""
        if running_loop():
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(self.run, work).result()
        with self._turn:
            return self._loop.run_until_complete(work)

    def _close(self) -> None:
        for close in reversed(self.on_exit):
            self._loop.run_until_complete(close())
        self._loop.close()


def remaining(context: Any) -> float:
    """Seconds left in the invocation. A test may pass no context, and then has Lambda's usual longest."""
    milliseconds = getattr(context, "get_remaining_time_in_millis", None)
    return float(milliseconds()) / 1000 if milliseconds else 900
