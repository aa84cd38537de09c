"""Fetching a payload that is not in its message. It happens under the lease: a large one can end a process."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from ackline.consumer.program import Program
from ackline.model.errors import InvalidInput, NotFound, Refused, Unavailable
from ackline.model.message import Attributes
from ackline.model.outcome import Doomed, Refunded
from ackline.model.text import clip
from ackline.protocol.blobs import Blobs
from ackline.protocol.leases import Lease, Leases
from ackline.rules import bodies
from ackline.rules.arrival import Arrival
from ackline.rules.bodies import Content, Payload, Pointer, malformed

_RETRY_AFTER = 30


class Opened(NamedTuple):
    content: Payload | Doomed | Refunded
    attributes: Attributes


def is_elsewhere(arrival: Arrival) -> bool:
    stamp = arrival.stamp
    return isinstance(arrival.content, Pointer) or "stored" in stamp or "detached" in stamp


async def fetch(lease: Lease, leases: Leases, program: Program, timeout: float) -> Opened:
    """An outage is no fault of the job's, so it is refunded."""
    try:
        async with asyncio.timeout(timeout):
            return await _fetch(lease, leases.link.blobs, program)
    except (Unavailable, TimeoutError) as error:
        leases.outage(lease.arrival, "fetch", error)
        return Opened(Refunded(_RETRY_AFTER, suspect=lease.row.suspect), {})


async def _fetch(lease: Lease, blobs: Blobs, program: Program) -> Opened:
    def read(body: str) -> Content:
        return bodies.read(body, program.type_of, program.routes)

    arrival = lease.arrival
    content, attributes = arrival.content, arrival.attributes
    try:
        if arrival.stamp.get("stored"):
            if (original := lease.row.original) is None:
                return Opened(malformed("the message stands for a job that is not in the ledger"), {})
            content, attributes = read(await blobs.body(original) or ""), await blobs.attributes(original)
        elif arrival.stamp.get("detached") and (blob := arrival.stamp.get("blob")):
            content = read(await blobs.get(blob))
    except (InvalidInput, NotFound, Refused) as error:
        content = malformed(f"the job's stored body can't be read: {error}")
    if isinstance(content, Pointer):
        content = await _follow(content, blobs, program, read)
    return Opened(content, attributes)


async def _follow(pointer: Pointer, blobs: Blobs, program: Program, read: Callable[[str], Content]) -> Payload | Doomed:
    address = clip(f"s3://{pointer.bucket}/{pointer.key}", 1100)
    if pointer.bucket not in program.payload_buckets:
        return malformed(f"the body points to {address}, and that bucket is not in App(payload_buckets=…)")
    try:
        content = read(await blobs.fetch(pointer.key, pointer.bucket))
    except NotFound:
        return malformed(f"the body points to {address}, which does not exist")
    except (InvalidInput, Refused) as error:
        return malformed(f"the body points to {address}, which can't be read: {error}")
    return malformed(f"{address} holds another pointer") if isinstance(content, Pointer) else content
