"""Who may reach the dashboard. It shows payloads, and acts with its server's AWS credentials."""

import hmac
import inspect
import ipaddress
from base64 import b64decode
from collections.abc import Awaitable, Callable, Iterable
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from ackline.model.errors import InvalidInput

Authorize = Callable[[Request], bool | Awaitable[bool]]

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self';"
    " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_READS = ("GET", "HEAD")


class Guard:
    def __init__(
        self, password: str | None, authorize: Authorize | None, no_auth: bool, hosts: Iterable[str], read_only: bool
    ) -> None:
        if password == "":
            raise InvalidInput("the dashboard's password is empty")
        if password is None and authorize is None and not no_auth:
            raise InvalidInput(
                "the dashboard shows payloads and can delete jobs, so it needs password= or authorize=;"
                " pass no_auth=True only if something in front of it does the authenticating"
            )
        self._password = password
        self._authorize = authorize
        self._hosts = {*LOOPBACK_NAMES, *map(_checked_host, [hosts] if isinstance(hosts, str) else hosts)}
        self._read_only = read_only

    async def refusal(self, request: Request) -> Response | None:
        if not self._is_our_host(request):
            return PlainTextResponse("This host name is not allowed. Add it with --allow-host, or hosts=.", 400)
        if _is_cross_site(request):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if self._password is not None and not hmac.compare_digest(_password_in(request), self._password.encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="Ackline", charset="UTF-8"'}
            return PlainTextResponse("Sign in with any name and the dashboard's password.", 401, challenge)
        if self._authorize:
            allowed = self._authorize(request)
            if not (await allowed if inspect.isawaitable(allowed) else allowed):
                return PlainTextResponse("You may not use this dashboard.", 403)
        if self._read_only and request.method not in _READS:
            return PlainTextResponse("This dashboard is read-only.", 403)
        return None

    def _is_our_host(self, request: Request) -> bool:
        """A page elsewhere can point its own name at this address, but it can't make the browser say ours."""
        host = _host_name(request.headers.get("host", ""))
        reached = (request.scope.get("server") or [None])[0]
        return host in self._hosts or (host == reached and _address(host) is not None)


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _address(host: str | None) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host or "")
    except ValueError:
        return None


def _host_name(authority: str) -> str | None:
    try:
        parts = urlsplit(f"//{authority}")
    except ValueError:
        return None
    return parts.hostname if parts.netloc == authority and "@" not in authority else None


def _checked_host(host: str) -> str:
    name = host if _address(host) else _host_name(host)
    if not name or "*" in name:
        raise InvalidInput(f"an allowed host is one exact name, such as ops.example.com; got {host!r}")
    return name


def _is_cross_site(request: Request) -> bool:
    """A link from an alarm or a chat may open a page. Nothing else may come from another origin."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        opening = request.method in _READS and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not opening
    # Over plain HTTP, off loopback, browsers send only Origin. A request with neither is not a browser's.
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers["host"].lower()


def _password_in(request: Request) -> bytes:
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    try:
        return b64decode(encoded).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
