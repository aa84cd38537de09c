"""An HTTP POST, signed as Standard Webhooks specifies. The route is the event's type, and never an address."""

import hmac
import time
from base64 import b64decode, b64encode

import aiohttp
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, field_validator
from pydantic_core import to_json
from yarl import URL

from ackline import Retry
from jobs.notifications.failure import failure
from jobs.notifications.payload import Notification

_TIMEOUT = 15
_LEAST_KEY_BYTES = 24


class Webhook(BaseModel):
    """An address often holds a token, so it is kept out of errors as the secret is."""

    model_config = ConfigDict(extra="forbid")

    url: HttpUrl = Field(repr=False)
    keys: list[bytes] = Field(alias="secret", repr=False)

    @field_validator("url")
    @classmethod
    def _is_encrypted(cls, url: HttpUrl) -> HttpUrl:
        if url.scheme != "https" and url.host not in ("localhost", "127.0.0.1", "[::1]"):
            raise ValueError("must start with https://, except on loopback")
        return url

    @field_validator("keys", mode="before")
    @classmethod
    def _decoded(cls, secret: object) -> list[bytes]:
        """A list of secrets signs with each, while a receiver changes over."""
        secrets = secret if isinstance(secret, list) else [secret]
        try:
            keys = [b64decode(str(each).strip().removeprefix("whsec_"), validate=True) for each in secrets]
        except ValueError:
            keys = []
        if min(map(len, keys), default=0) < _LEAST_KEY_BYTES:
            raise ValueError(f"must be whsec_ and then at least {_LEAST_KEY_BYTES} random bytes in base64")
        return keys

    async def send(self, notification: Notification, id: str) -> str:
        body = to_json({"type": notification.route, "data": notification.content.model_dump(exclude_defaults=True)})
        now = str(int(time.time()))
        signatures = (hmac.digest(key, f"{id}.{now}.".encode() + body, "sha256") for key in self.keys)
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": now,
            "webhook-signature": " ".join(f"v1,{b64encode(signature).decode()}" for signature in signatures),
        }
        url = URL(str(self.url), encoded=True)  # or aiohttp would respell a signed query
        name = f"webhook {notification.channel!r}"
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT), trust_env=True) as session,
                session.post(url, data=body, headers=headers, allow_redirects=False) as reply,
            ):
                status = reply.status  # the body is never read: it could be endless, or echo the address
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Retry(f"{name} gave no answer: {type(error).__name__}", after=0) from None
        if 200 <= status < 300:
            return id
        advice = "; redirects are not followed, so configure the final address" if 300 <= status < 400 else ""
        raise failure(f"{name} answered {status}{advice}", status, reply.headers)
