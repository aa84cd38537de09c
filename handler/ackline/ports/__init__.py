"""What Ackline needs from the outside world. Adapters raise `Unavailable` or `Refused` when a call fails."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from ackline.model.stack import Stack
from ackline.ports.index import Index
from ackline.ports.ledger import Ledger
from ackline.ports.queues import Queues
from ackline.ports.store import Store


@dataclass(frozen=True, slots=True)
class Ports:
    stack: Stack
    queues: Queues
    ledger: Ledger
    store: Store
    index: Index | None  # None when search is off
    now: Callable[[], float]
    random: Random

    def token(self) -> str:
        return f"{self.random.getrandbits(96):024x}"
