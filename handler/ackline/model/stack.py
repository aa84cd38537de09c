"""A stack's name, and the names of the resources that follow from it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final, Self

from ackline.model.errors import InvalidInput

LANES: Final = ("high", "default", "low", "ordered")  # in order of priority
BACKSTOP_QUEUES: Final = ("backstop", "backstop.fifo")
MAX_RECEIVES: Final = 30
ORDERED_MAX_RECEIVES: Final = 1000

# The bucket's name, S-artifacts-<account>-<region>, must fit S3's 63 characters and its alphabet.
_STACK = re.compile(r"[a-z0-9](?:[a-z0-9-]{0,22}[a-z0-9])?")
_LANE = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}(?:\.fifo)?")
_QUEUE_SETTING = re.compile(r"ACKLINE_(\w+)_QUEUE")


@dataclass(frozen=True, slots=True)
class Stack:
    name: str
    table: str
    bucket: str | None = None  # None: named after the account and region, which the adapter knows
    search: str = "off"
    max_receives: int = MAX_RECEIVES
    overrides: Mapping[str, str] = field(default_factory=dict)  # existing queues' names, by setting

    @classmethod
    def named(cls, name: str | None, environ: Mapping[str, str]) -> Self:
        """The stack `name`, or `ACKLINE_STACK`, with the overrides in `environ`."""
        settings = {key: value.strip() for key, value in environ.items() if key.startswith("ACKLINE_")}
        own = settings.get("ACKLINE_STACK")
        if name and own and name != own:  # the overrides describe another stack
            settings = {"ACKLINE_SEARCH": settings.get("ACKLINE_SEARCH", "")}
        name = name or own
        if not name:
            raise InvalidInput("no stack is named; set ACKLINE_STACK, or pass the stack's name (--stack)")
        if not _STACK.fullmatch(name):
            raise InvalidInput(f"stack name {name!r} must be 1 to 24 of a-z, 0-9 and inner hyphens")
        receives = settings.get("ACKLINE_MAX_RECEIVES") or str(MAX_RECEIVES)
        if not receives.isdecimal():
            raise InvalidInput(f"ACKLINE_MAX_RECEIVES must be the lanes' maxReceiveCount; got {receives!r}")
        return cls(
            name=name,
            table=settings.get("ACKLINE_TABLE") or f"{name}-jobs",
            bucket=settings.get("ACKLINE_BUCKET") or None,
            search=settings.get("ACKLINE_SEARCH") or "off",
            max_receives=int(receives),
            overrides={
                found[1]: queue_name(value)
                for key, value in settings.items()
                if value and (found := _QUEUE_SETTING.fullmatch(key))
            },
        )

    def queue(self, lane: str) -> str:
        """The queue of a lane, or of "events", "backstop" or "backstop.fifo"."""
        default = f"{self.name}-{'ordered.fifo' if lane == 'ordered' else lane}"
        return self.overrides.get(re.sub(r"[.-]", "_", lane).upper(), default) if self.overrides else default

    def lane(self, queue: str) -> str:
        """The inverse of `queue`. A queue from outside the stack goes by its own name."""
        for setting, name in self.overrides.items():
            if name == queue:
                return setting.lower().replace("_fifo", ".fifo")
        lane = queue.removeprefix(f"{self.name}-")
        return "ordered" if lane == "ordered.fifo" else lane


def queue_name(address: str) -> str:
    """The name in a queue's name, URL or ARN."""
    return address.rpartition(":")[2].rpartition("/")[2]


def checked_lane(lane: str) -> str:
    if not isinstance(lane, str) or not _LANE.fullmatch(lane) or lane in ("events", *BACKSTOP_QUEUES):
        raise InvalidInput(
            f"{lane!r} can't be a lane: use up to 40 of a-z, 0-9, - and _ (then .fifo for an ordered one),"
            " other than events and backstop"
        )
    return lane
