"""A job's life, step by step, as far as its row tells it."""

from datetime import datetime
from typing import NamedTuple

from ackline.model.duration import describe
from ackline.model.info import JobInfo


class Step(NamedTuple):
    tone: str
    title: str
    at: datetime | None = None
    detail: str = ""


def timeline(job: JobInfo) -> list[Step]:
    steps = [Step("queued", "Created", job.created_at)]
    replayed, previous, replays = Step("scheduled", "Replayed"), 0, job.replays
    for past in job.history:
        if past.attempt <= previous and replays:  # a replay starts the count again
            steps.append(replayed)
            replays -= 1
        previous = past.attempt
        title = f"Attempt {past.attempt} failed after {describe((past.ended_at - past.started_at).total_seconds())}"
        steps.append(Step("retrying", title, past.started_at, f"{past.error_type}: {past.error_message}"))
    if replays:  # one that follows a death with no attempt left no mark in the history
        failed_since = job.history and job.started_at == job.history[-1].started_at
        steps.insert(1 if failed_since else len(steps), replayed)
    return [*steps, _present(job)]


def _present(job: JobInfo) -> Step:
    if job.held_by:
        return Step("paused", "Held by a pause", detail=job.held_by.replace(":", " ", 1))
    match job.state:
        case "running":
            return Step("running", f"Attempt {job.attempts} is running", job.started_at)
        case "succeeded":
            return Step("succeeded", f"Attempt {job.attempts} succeeded", job.finished_at)
        case "dead":
            return Step("dead", f"Died: {job.reason}", job.finished_at)
        case "cancelled":
            return Step("cancelled", "Cancelled", job.finished_at)
        case "queued":
            return Step("queued", "Waiting in its lane")
    return Step(job.state, f"Attempt {job.attempts + 1} is due", job.due_at)
