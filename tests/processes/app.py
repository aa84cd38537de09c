"""The jobs that real processes run. Each run leaves its start and end in a journal, which outlives a SIGKILL."""

import asyncio
import os
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from ackline import App, Context, Reject, Snooze, SyncContext, job

ATTEMPTS = 4
JOURNAL = "TEST_JOURNAL"


class Work(BaseModel):
    type: Literal["work"] = "work"
    does: Literal["succeed", "fail once", "snooze", "reject", "exit", "block"] = "succeed"
    seconds: float = 0
    not_before: float = 0
    padding: str = ""


class Threaded(BaseModel):
    type: Literal["threaded"] = "threaded"
    seconds: float = 0


class Stuck(BaseModel):
    type: Literal["stuck"] = "stuck"


def note(event, id):
    with Path(os.environ[JOURNAL]).open("a") as journal:
        journal.write(f"{event} {id} {os.getpid()} {time.time()}\n")


@contextmanager
def journalled(ctx):
    note("start", ctx.id)
    yield
    note("end", ctx.id)


@job
async def work(payload: Work, ctx: Context):
    with journalled(ctx):
        await asyncio.sleep(payload.seconds)
        match payload.does:
            case "fail once" if ctx.attempt == 1:
                raise KeyError("the first attempt fails")
            case "snooze" if time.time() < payload.not_before:
                raise Snooze(1)
            case "reject":
                raise Reject("it was told to")
            case "exit":
                os._exit(9)
            case "block":
                time.sleep(600)  # noqa: ASYNC251
    return len(payload.padding)


@job
def threaded(payload: Threaded, ctx: SyncContext):
    with journalled(ctx):
        time.sleep(payload.seconds)


@job(timeout=1)
def stuck(payload: Stuck, ctx: SyncContext):
    """The first attempt ignores its timeout, and keeps showing that it is alive."""
    with journalled(ctx):
        for _ in range(6000 if ctx.attempt == 1 else 0):
            note("alive", ctx.id)
            time.sleep(0.05)


lambda_handler = App([work, threaded, stuck], attempts=ATTEMPTS, backoff=0).lambda_handler
