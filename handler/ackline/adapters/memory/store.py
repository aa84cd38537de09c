"""The store in memory."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import IO

from ackline.model import limits
from ackline.model.errors import Conflict, NotFound, Refused
from ackline.ports.store import Download


class MemoryStore:
    def __init__(self, bucket: str) -> None:
        self.bucket = bucket
        self.objects: dict[str, bytes] = {}
        self.buckets = {bucket: self.objects}

    async def put(
        self,
        key: str,
        data: bytes | IO[bytes],
        *,
        content_type: str | None = None,
        if_absent: bool = False,
        if_match: str | None = None,
    ) -> str:
        old = self.objects.get(key)
        if if_absent and old is not None:
            raise Conflict(f"{key} already exists")
        if if_match and (old is None or _etag(old) != if_match):
            raise Conflict(f"{key} has changed")
        if not isinstance(data, bytes | bytearray):
            data.seek(0)
            data = data.read()
        self.objects[key] = bytes(data)
        return _etag(data)

    @asynccontextmanager
    async def open(self, key: str, *, bucket: str | None = None) -> AsyncIterator[Download]:
        bucket = bucket or self.bucket
        if bucket not in self.buckets:
            raise Refused(f"there is no bucket {bucket}")
        if (data := self.buckets[bucket].get(key)) is None:
            raise NotFound(f"there is no {key} in bucket {bucket}")
        yield Download(len(data), _etag(data), _chunks(data))

    async def delete(self, key: str) -> None:
        self.objects.pop(key, None)

    async def keys(self, prefix: str) -> AsyncIterator[str]:
        for key in sorted(key for key in self.objects if key.startswith(prefix)):
            yield key

    async def address(self, key: str) -> str:
        return f"s3://{self.bucket}/{key}"


def _etag(data: bytes) -> str:
    return f'"{hashlib.md5(data, usedforsecurity=False).hexdigest()}"'


async def _chunks(data: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(data), 256 * limits.KB):
        yield data[start : start + 256 * limits.KB]
