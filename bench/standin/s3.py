"""S3's operations, on one bucket, addressed by path."""

from urllib.parse import parse_qsl, quote, unquote
from xml.sax.saxutils import escape

from ackline.adapters.memory.store import MemoryStore
from ackline.model.errors import Conflict, NotFound
from bench.standin import BUCKET
from bench.standin.wire import Fault, Reply, Request

_PAGE = 1000


class S3:
    def __init__(self) -> None:
        self.store = MemoryStore(BUCKET)

    async def PutObject(self, request: Request) -> Reply:
        conditions = {"if_absent": "if-none-match" in request.headers, "if_match": request.headers.get("if-match")}
        try:
            return Reply(200, headers={"ETag": await self.store.put(_key(request), request.body, **conditions)})
        except Conflict as conflict:
            raise Fault("PreconditionFailed", str(conflict), 412) from None

    async def GetObject(self, request: Request) -> Reply:
        try:
            async with self.store.open(_key(request)) as download:
                return Reply(200, b"".join([chunk async for chunk in download.chunks]), {"ETag": download.etag})
        except NotFound as missing:
            raise Fault("NoSuchKey", str(missing), 404) from None

    async def DeleteObject(self, request: Request) -> Reply:
        await self.store.delete(_key(request))
        return Reply(204)

    async def ListObjectsV2(self, request: Request) -> Reply:
        query = dict(parse_qsl(request.target.partition("?")[2]))
        after = query.get("continuation-token", "")
        keys = [key async for key in self.store.keys(query.get("prefix", "")) if key > after]
        parts = [f"<EncodingType>url</EncodingType><IsTruncated>{str(len(keys) > _PAGE).lower()}</IsTruncated>"]
        parts += [f"<Contents><Key>{quote(key)}</Key></Contents>" for key in keys[:_PAGE]]
        if len(keys) > _PAGE:
            parts.append(f"<NextContinuationToken>{escape(keys[_PAGE - 1])}</NextContinuationToken>")
        return Reply(200, f"<ListBucketResult>{''.join(parts)}</ListBucketResult>".encode())


def operation_of(request: Request) -> str:
    return f"{request.method.title()}Object" if _key(request) else "ListObjectsV2"


def _key(request: Request) -> str:
    return unquote(request.target.partition("?")[0][1:].partition("/")[2])
