"""What the last tick saw, for on-call, who don't have the application's code."""

from dataclasses import dataclass

from ackline.ports import Ports
from ackline.protocol.records import Records

LAST = "last"


@dataclass(frozen=True, slots=True)
class ScheduleSummary:
    name: str
    type: str
    rule: str
    next_at: float | None


@dataclass(frozen=True, slots=True)
class Pulse:
    at: float
    schedules: tuple[ScheduleSummary, ...] = ()


def pulses(ports: Ports) -> Records[Pulse]:
    return Records(ports, "tick", Pulse)
