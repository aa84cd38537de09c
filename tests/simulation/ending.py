"""The invariants that must hold once nothing is left to happen."""

import json

from tests.simulation.app import SLOTS
from tests.simulation.evidence import Violation


def conclude(world):
    judge = world.judge
    events = [json.loads(message.body) for message in world.queues.messages(world.stack.queue("events"))]
    for at, id in SLOTS.items():
        if judge.cursors and at > judge.cursors[0]:
            judge.accepted("cron", id)
    for record in judge.records.values():
        row = record.row
        # An untracked success writes nothing, not even to a row that a duplicate delivery has made.
        if not any(run.ending == "returned" and not run.leased for run in record.runs):
            judge.check(row or not record.accepted, "nothing lost", record, "left no trace")
            judge.check(not row or row.finished, "nothing lost", record, f"is {row and row.state} for ever")
        if row and row.state == "dead":
            _check_envelopes(world, record, [e for e in events if (e["type"], e["subject"]) == ("job.dead", row.id)])
    for queue in world.queues.names():
        if queue != world.stack.queue("events") and world.queues.messages(queue):
            world.fail(Violation("nothing lost", f"{queue} is never emptied"))


def _check_envelopes(world, record, envelopes):
    judge, row, spec = world.judge, record.row, record.spec
    ids = {envelope["id"] for envelope in envelopes}
    judge.check(len(ids) <= row.replays + 1, "envelope", record, "has more envelopes than deaths")
    letter = next((envelope["data"] for envelope in envelopes if envelope["id"] == row.death_id), None)
    judge.check(letter and letter["reason"] == row.reason, "envelope", record, "is dead without one")
    if letter:
        key = (letter["body_ref"] or "").removeprefix(f"s3://{world.store.bucket}/")
        body = letter["body"] or world.store.objects.get(key, b"").decode()
        judge.check(f'"{spec.name}"' in body and f'"{"x" * spec.size}"' in body, "envelope", record, "lacks its body")
