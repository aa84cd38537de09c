"""What turns text into a vector, and the parts of an entry that every index reads."""

from collections.abc import Sequence
from typing import Protocol

EXCERPT_CHARS = 300


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Vectors are comparable only under one name."""

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """A vector of length 1 for each text. Of a text that is too long for the model, it reads the start."""


def passage(title: str, text: str) -> str:
    """What is embedded for an entry."""
    return f"{title}: {text}" if title else text
