"""Search."""

from typing import Protocol

from ackline.model.search import Entry, Hit


class Index(Protocol):
    async def put(self, entry: Entry) -> None:
        """Safe to repeat, and to race: the entry with the greatest version stays."""

    async def search(self, query: str, limit: int) -> list[Hit]:
        """Best first. The query is plain text, never syntax."""
