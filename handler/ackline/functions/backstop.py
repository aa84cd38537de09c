"""The backstop function. It imports no job code, so it works when the consumer can't even start."""

import asyncio
from collections.abc import Sequence
from functools import cache
from typing import Any

from ackline.functions import sqs_event
from ackline.functions.process import Process, remaining
from ackline.model.message import Delivery
from ackline.protocol.leases import Leases
from ackline.protocol.link import Link
from ackline.rules.arrival import arrive
from ackline.rules.delivery import Policy
from ackline.telemetry.metrics import Metrics


def lambda_handler(event: Any, context: Any) -> dict[str, Any]:
    process, leases = _started()
    deliveries = sqs_event.deliveries(event, leases.link.stack.queue("backstop"))
    try:
        return process.run(bury(leases, deliveries, remaining(context)))
    finally:
        leases.metrics.flush()


async def bury(leases: Leases, deliveries: Sequence[Delivery], allowed: float) -> dict[str, Any]:
    """Turn what native redrive gave up on into dead letters."""
    by = asyncio.get_running_loop().time() + allowed * 0.9
    verdicts = await asyncio.gather(*(leases.bury(arrive(delivery)) for delivery in deliveries))
    return await sqs_event.answer(leases.link.outbox, deliveries, verdicts, by)


@cache
def _started() -> tuple[Process, Leases]:
    process = Process()
    stack = process.ports.stack
    return process, Leases(Link(process.ports), Policy(stack), Metrics(stack.name))
