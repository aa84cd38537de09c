"""Changes that were started from a page. A long one goes on after its request, and every page shows its progress."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable

from ackline.model.errors import AcklineError
from ackline.oncall.pacing import Progress, Report

_ANSWER_WITHIN = 1
_REMEMBERED = 100

Work = Callable[[Progress], Awaitable[str]]  # gives the line to show when it is done


class Activity:
    def __init__(self, title: str, work: Work) -> None:
        self.id = secrets.token_hex(6)
        self.title = title
        self.report: Report | None = None
        self.task = asyncio.ensure_future(work(self._note))

    @property
    def running(self) -> bool:
        return not self.task.done()

    @property
    def failed(self) -> bool:
        return self.task.cancelled() or self.task.exception() is not None

    @property
    def outcome(self) -> str:
        if self.task.cancelled():
            return f"{self.title}: stopped after {self.report.done if self.report else 0:,}. The rest are untouched."
        try:
            return self.task.result()
        except AcklineError as error:
            return f"{self.title} failed: {error}"

    def _note(self, report: Report) -> None:
        self.report = report


class Activities:
    def __init__(self, changed: Callable[[], object]) -> None:
        self._changed = changed
        self._all: dict[str, Activity] = {}

    async def start(self, title: str, work: Work) -> Activity:
        """Raises the work's error, if it fails at once."""
        activity = Activity(title, work)
        self._all[activity.id] = activity
        for old in [each for each in self._all.values() if not each.running][:-_REMEMBERED]:
            del self._all[old.id]
        activity.task.add_done_callback(lambda _: self._changed())
        await asyncio.wait([activity.task], timeout=_ANSWER_WITHIN)
        self._changed()
        if not activity.running and not activity.task.cancelled():
            activity.task.result()
        return activity

    def shown(self, finished: str | None) -> list[Activity]:
        """Those still running, and the one that this page was opened to report."""
        return [activity for activity in self._all.values() if activity.running or activity.id == finished]

    async def stop(self, id: str | None = None) -> None:
        """One, or all. Every operation can be interrupted, and run again."""
        tasks = [activity.task for activity in self.shown(None) if id in (None, activity.id)]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
