"""The kinds of row."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple


class Growth(NamedTuple):
    """One piece of work, at the usual size and at ten times it."""

    name: str
    measure: Callable[[int], float | Awaitable[float]]
    size: int
    of: str
    unit: str = "s"
    at_most: float = 15  # the larger figure over the usual one
    rounds: int = 3
