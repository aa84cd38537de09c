"""The built-in job that writes a search entry which its own job could not."""

import asyncio
from typing import Literal

from pydantic import BaseModel, ConfigDict

from ackline.consumer.context import Context
from ackline.consumer.definition import job
from ackline.model import limits
from ackline.model.search import Entry
from ackline.model.signals import Reject, Snooze


class WriteEntry(BaseModel):
    model_config = ConfigDict(defer_build=True)

    type: Literal["ackline.index"]
    entry: Entry
    since: float


@job(track=True)
async def write_entry(payload: WriteEntry, ctx: Context) -> None:
    """Snoozes through an outage of up to a day, so that it doesn't flood the dead letters."""
    services = ctx._attempt.services
    if (index := services.link.ports.index) is None:
        return
    try:
        async with asyncio.timeout(min(30, ctx.remaining * 0.9)):
            await index.put(payload.entry)
    except Exception as error:
        waited = services.link.now() - payload.since
        if waited > limits.DAY:
            raise Reject(f"search has been failing for a day: {error!r}") from error
        services.metrics.count("IndexFailures", payload.type)
        ctx.log.warning("Search is still failing: %r", error, action="index_failed")
        raise Snooze(min(limits.SQS_DELAY, max(5, waited / 2))) from error
