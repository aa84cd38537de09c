"""Pausing and resuming a job type or a lane."""

import asyncio
from dataclasses import dataclass
from functools import partial

from ackline.model.errors import AcklineError, InvalidInput
from ackline.model.message import is_ordered
from ackline.model.stack import checked_lane
from ackline.model.text import checked_name
from ackline.ports.control import Control
from ackline.protocol.link import Link
from ackline.protocol.patience import persist
from ackline.protocol.pauses import FRESH_FOR
from ackline.protocol.shelves import Shelves

# Until every consumer has heard of a resume, and the index shows what they parked, released jobs would park again.
NEWS_TRAVELS = FRESH_FOR + 1


@dataclass(frozen=True, slots=True)
class Resumed:
    was_paused: bool
    released: int  # parked jobs that went back to their lanes


async def pause(link: Link, control: Control, *, type: str | None = None, lane: str | None = None) -> None:
    name, queue = _subject(link, type, lane)
    if queue:
        await persist(partial(link.ports.queues.locate, queue))  # a mistyped lane must not look paused
    await link.pauses.pause(name)
    if failure := await _set_polling(control, queue, False):
        raise AcklineError(
            f"lane {lane} is paused, but Lambda may still poll it, which uses up its messages' receives: {failure}."
            " Pause it again once that is put right"
        )


async def resume(link: Link, control: Control, *, type: str | None = None, lane: str | None = None) -> Resumed:
    """Safe to repeat. If it is cut short after lifting the pause, the tick releases the rest."""
    name, queue = _subject(link, type, lane)
    was_paused = name in (await link.pauses.read()).active
    # Polling comes back first, so that an interruption can't leave a lane that is stopped and doesn't say so.
    failure = await _set_polling(control, queue, True)
    await link.pauses.resume(name)
    if failure:
        raise AcklineError(
            f"lane {lane} is resumed, but Lambda may not be polling it: {failure}."
            " Resume it again once that is put right"
        )
    if was_paused and not (queue and is_ordered(queue)):
        await asyncio.sleep(NEWS_TRAVELS)
    return Resumed(was_paused, await Shelves(link).send_held(name))


def _subject(link: Link, type: str | None, lane: str | None) -> tuple[str, str | None]:
    """The pause's name, and a lane's queue."""
    if type is not None and lane is None:
        return f"type:{checked_name(type, 'a job type')}", None
    if lane is not None and type is None:
        queue = link.stack.queue(checked_lane(lane))
        return f"lane:{link.stack.lane(queue)}", queue
    raise InvalidInput("name either a job type or a lane")


async def _set_polling(control: Control, queue: str | None, enabled: bool) -> AcklineError | None:
    """Ordered jobs can't park without losing their places, so their lane must not be polled at all."""
    if queue and is_ordered(queue):
        try:
            await control.set_polling(queue, enabled)
        except AcklineError as error:
            return error
    return None
