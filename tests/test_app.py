import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Literal

import pytest
from pydantic import BaseModel

import ackline
from ackline import App, Context, InvalidInput, Schedule, Snooze, job
from ackline.testing import Sandbox


class Go(BaseModel):
    type: Literal["go"] = "go"


class Untyped(BaseModel):
    name: str


async def go(payload: Go): ...
async def unannotated(payload): ...
async def untyped(payload: Untyped): ...
async def greedy(payload: Go, ctx, more): ...
async def generator(payload: Go):
    yield


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: job(unannotated), "annotate 'payload' with a pydantic model"),
        (lambda: job(untyped), "Untyped needs a field such as type"),
        (lambda: job(greedy), r"must take \(payload\) or \(payload, ctx\)"),
        (lambda: job(generator), "is a generator"),
        (lambda: job(attempts=0)(go), "attempts must be"),
        (lambda: job(timeout="soon")(go), "timeout must be seconds"),
        (lambda: job(timeout=0)(go), "more than zero"),
        (lambda: App([go]), "marked with @job"),
        (lambda: App([job(go), job(go)]), "both handle 'go'"),
        (lambda: App([], keep_finished="1m"), "at least 1h"),
        (lambda: App([], schedules=[Schedule(Go(), every="1h")] * 2), "two schedules are named 'go'"),
    ],
)
def test_a_mistake_in_a_definition_is_refused_when_it_is_made(mistake, cause):
    with pytest.raises(InvalidInput, match=cause):
        mistake()


@pytest.mark.parametrize(
    ("written", "length"),
    [(90, 90), (timedelta(days=1), 86_400), ("500ms", 0.5), ("10m", 600), ("1h 30m", 5400), ("2.5", 2.5)],
)
def test_durations(written, length):
    assert Snooze(written).wait == length


@pytest.mark.parametrize("written", [-1, float("nan"), True, "", "5 minutes", "-1s", "1M", None, "400d"])
def test_what_is_not_a_duration(written):
    with pytest.raises(InvalidInput):
        Snooze(written)


def test_a_lifespan_that_fails_charges_no_job_and_is_tried_again():
    log = []

    @asynccontextmanager
    async def lifespan():
        log.append("open")
        if len(log) == 1:
            raise ConnectionError("no database")
        yield
        log.append("close")

    @job
    async def work(payload: Go, ctx: Context):
        return ctx.attempt

    with Sandbox(App([work], lifespan=lifespan)) as sandbox:
        ref = sandbox.dispatch(Go())
        with pytest.raises(ConnectionError):
            sandbox.drain()
        sandbox.advance("10m")
        assert sandbox.find(ref).result == 1
    assert log == ["open", "open", "close"]


def test_every_public_name_loads():
    assert all(getattr(ackline, name).__name__ == name for name in ackline.__all__)


def test_a_producer_imports_no_consumer():
    check = "import sys; from ackline import Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert not [name for name in loaded if name.startswith(("ackline.consumer", "aws_lambda_powertools"))]
