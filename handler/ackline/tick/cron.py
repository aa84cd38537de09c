"""Dispatching each schedule's due slots. A slot's job id is fixed, so overlapping ticks need no leader."""

import asyncio
from dataclasses import dataclass
from itertools import islice, takewhile

from ackline.model import limits
from ackline.model.duration import iso, moment, seconds
from ackline.model.message import Options
from ackline.producer.dispatcher import Dispatcher
from ackline.producer.plan import DispatchOptions
from ackline.protocol.link import Link
from ackline.protocol.records import Records
from ackline.telemetry.logs import log
from ackline.tick.schedule import Schedule

# A slot before the next tick is sent now with a delay, so that it runs on time.
LOOK_AHEAD = 90
_SLOTS_AT_ONCE = 100


@dataclass(frozen=True, slots=True)
class Cursor:
    done_until: float


async def dispatch_due(schedule: Schedule, link: Link, dispatcher: Dispatcher) -> int:
    """Gives the number of jobs that it made. The cursor moves only after they are sent."""
    cursors = Records(link.ports, "schedule", Cursor)
    now = link.now()
    kept = await cursors.change(schedule.name, lambda cursor: cursor or Cursor(now - limits.MINUTE))
    assert kept.value
    start = max(kept.value.done_until, now - schedule.catch_up)
    if next(schedule.slots_after(kept.value.done_until), now) <= start:
        extra = {"action": "slots_skipped", "schedule": schedule.name}
        log.warning("Slots before %s are past the schedule's catch_up", iso(start), extra=extra)
    horizon = now if schedule.options.get("group") else now + LOOK_AHEAD
    due = takewhile(lambda slot: slot <= horizon, schedule.slots_after(start))
    made = 0
    while slots := list(islice(due, _SLOTS_AT_ONCE)):
        made += sum(await asyncio.gather(*(_dispatch(schedule, slot, dispatcher) for slot in slots)))

        def advance(cursor: Cursor | None, last: float = slots[-1]) -> Cursor:
            return cursor if cursor and cursor.done_until >= last else Cursor(last)

        kept = await cursors.change(schedule.name, advance, kept)
    return made


async def _dispatch(schedule: Schedule, slot: float, dispatcher: Dispatcher) -> bool:
    label = f"{moment(slot):%Y-%m-%dT%H:%M:%SZ}"
    given: DispatchOptions = {**schedule.options, "job_id": f"{schedule.name}@{label}", "expires": None}
    plan = dispatcher.plan(schedule.payload, given)
    options: Options = {**plan.options}
    if not schedule.options.get("group"):
        options["due"] = slot
    if (expires := schedule.options.get("expires")) is not None:
        options["expires"] = slot + seconds(expires)  # type: ignore[arg-type]  # Schedule refuses a datetime
    return not (await dispatcher.send(plan._replace(options=options))).duplicate
