"""Removing jobs: discarding dead letters, cleaning up by age, and clearing a whole stack."""

from collections.abc import AsyncIterator, Collection
from functools import partial

from ackline.model.errors import InvalidInput
from ackline.model.row import Row
from ackline.oncall.filters import Match
from ackline.oncall.pacing import Progress, Report, work_through
from ackline.oncall.selection import Selection, Target, matching
from ackline.ports.control import Control
from ackline.producer.dispatcher import reservations
from ackline.protocol.link import Link
from ackline.protocol.shelves import Shelves
from ackline.rules import changes

FINISHED = ("succeeded", "cancelled", "dead")


async def discard(
    link: Link, selection: Selection, *, rate: float | None = None, progress: Progress | None = None
) -> Report:
    return await work_through([[target] for target in selection], partial(_discard, link), rate, progress)


async def finished_before(link: Link, states: Collection[str], before: float) -> Selection:
    """Only dead letters are in the index, so any other state takes a scan."""
    if not states or not set(states) <= set(FINISHED):
        raise InvalidInput(f"a state to clean up is one of {', '.join(FINISHED)}; got {', '.join(states) or 'none'}")
    if set(states) == {"dead"}:
        return await matching(link, Match(until=max(0, before)))
    found = [Target.of(row) async for row in _scan(link) if row.state in states and (row.finished_at or 0) <= before]
    return Selection(tuple(found))


async def clear(link: Link, control: Control, queues: Collection[str], progress: Progress | None = None) -> Report:
    """Rows go first. If this is cut short, what is left is messages that get acked, not jobs that wait for ever."""
    chains = [[Target.of(row)] async for row in _scan(link)]
    report = await work_through(chains, partial(_obliterate, link), None, progress)
    dedupe_keys = reservations(link.ports)
    async for item in link.ports.ledger.scan():
        if item.key.startswith(dedupe_keys.prefix):
            await dedupe_keys.delete(item.key.removeprefix(dedupe_keys.prefix), item.rev)
    for queue in queues:
        await control.purge(queue)
    return report


async def _scan(link: Link) -> AsyncIterator[Row]:
    async for item in link.ports.ledger.scan():
        if item.key.startswith(link.rows.prefix) and (row := link.rows.decode(item).value) and not row.removed:
            yield row


async def _discard(link: Link, target: Target) -> bool:
    kept = await link.rows.read(target.id)
    return kept.value is not None and target.still(kept.value) and await Shelves(link).remove(kept.value, kept)


async def _obliterate(link: Link, target: Target) -> bool:
    """Whatever the job has gone on to do since it was seen."""
    await link.rows.change(target.id, lambda row: changes.remove(row, link.now()) if row and not row.removed else row)
    return True
