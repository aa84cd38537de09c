"""The search back ends, chosen by `ACKLINE_SEARCH`."""

import os
from collections.abc import Callable
from functools import cached_property, partial

from ackline.adapters.aws.session import Session
from ackline.model.errors import InvalidInput
from ackline.model.search import Entry, Hit
from ackline.model.stack import Stack
from ackline.ports.index import Index
from ackline.ports.store import Store


def open_index(stack: Stack, session: Session, store: Store) -> Index | None:
    """Never raises and does no I/O: a bad setting fails each call on the index, so it can't stop a job."""
    return None if stack.search == "off" else _Deferred(partial(_chosen, stack, session, store))


class _Deferred:
    """Imports and builds its back end on first use."""

    def __init__(self, build: Callable[[], Index]) -> None:
        self._build = build

    @cached_property
    def _index(self) -> Index:
        return self._build()

    async def put(self, entry: Entry) -> None:
        await self._index.put(entry)

    async def search(self, query: str, limit: int) -> list[Hit]:
        return await self._index.search(query, limit)


def _chosen(stack: Stack, session: Session, store: Store) -> Index:
    kind, _, path = stack.search.partition(":")
    if kind == "sqlite" and path:
        from ackline.adapters.search.minilm import local_embedder
        from ackline.adapters.search.sqlite import SqliteIndex

        return SqliteIndex(path, local_embedder(_setting("ACKLINE_SEARCH_MODEL")))
    if stack.search == "s3vectors":
        from ackline.adapters.search.s3vectors import S3VectorsIndex
        from ackline.adapters.search.titan import Titan

        bucket = _setting("ACKLINE_VECTOR_BUCKET") or f"{stack.name}-vectors"
        return S3VectorsIndex(session, store, Titan(session), bucket, _setting("ACKLINE_VECTOR_INDEX") or "search")
    raise InvalidInput(f"ACKLINE_SEARCH must be s3vectors, sqlite:PATH or off; got {stack.search!r}")


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip()
