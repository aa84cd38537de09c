"""As much HTTP/1.1 as the AWS SDKs speak. A general server would cost more CPU than the clients being timed."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    target: str
    headers: dict[str, str]  # by lower-case name
    body: bytes


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = {}


class Fault(Exception):
    """An error reply. Each protocol has its own way to spell one."""

    def __init__(self, code: str, message: str, status: int = 400, **fields: object) -> None:
        super().__init__(message)
        self.code, self.status, self.fields = code, status, fields


Answer = Callable[[Request], Awaitable[Reply]]


class Connection(asyncio.Protocol):
    def __init__(self, answer: Answer) -> None:
        self._answer = answer
        self._buffer = bytearray()
        self._head: Request | None = None
        self._task: asyncio.Task[None] | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def connection_lost(self, _: Exception | None) -> None:
        if self._task:  # or a long poll would take messages for a client that has gone
            self._task.cancel()

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        if self._head is None:
            head, blank, rest = self._buffer.partition(b"\r\n\r\n")
            if not blank:
                return
            self._head, self._buffer = _parsed(head.decode()), rest
            if "expect" in self._head.headers:
                self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        if len(self._buffer) >= int(self._head.headers.get("content-length", 0)):
            self._task = asyncio.create_task(self._respond(self._head._replace(body=bytes(self._buffer))))
            self._head, self._buffer = None, bytearray()

    async def _respond(self, request: Request) -> None:
        status, body, headers = await self._answer(request)
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Length: {len(body)}\r\n{lines}\r\n"
        self._transport.write(head.encode() + body)


def _parsed(head: str) -> Request:
    first, *lines = head.split("\r\n")
    method, target, _ = first.split(" ")
    fields = (line.partition(":") for line in lines)
    return Request(method, target, {name.lower(): value.strip() for name, _, value in fields}, b"")
