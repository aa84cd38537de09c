"""Signature Version 4, for a request with no query string. The tests hold it to botocore's signer."""

import hashlib
import hmac
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from botocore.auth import SIGNED_HEADERS_BLACKLIST

_ALGORITHM = "AWS4-HMAC-SHA256"
_UNSIGNED = frozenset(SIGNED_HEADERS_BLACKLIST)


def signed(
    method: str, url: str, headers: Mapping[str, str], body: bytes, *, credentials: Any, region: str, service: str
) -> dict[str, str]:
    """`headers` with a signature over them and the body. Outside S3, the URL's path must be "/"."""
    _, host, path, *_ = urlsplit(url)
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    digest = hashlib.sha256(body).hexdigest()
    sent = {name.lower(): value for name, value in headers.items()} | {"host": host, "x-amz-date": stamp}
    if credentials.token:
        sent["x-amz-security-token"] = credentials.token
    if service == "s3":
        sent["x-amz-content-sha256"] = digest

    names = sorted(sent.keys() - _UNSIGNED)
    listed = ";".join(names)
    lines = "".join([f"{name}:{' '.join(sent[name].split())}\n" for name in names])
    request = hashlib.sha256(f"{method}\n{path}\n\n{lines}\n{listed}\n{digest}".encode()).hexdigest()
    scope = f"{stamp[:8]}/{region}/{service}/aws4_request"
    statement = f"{_ALGORITHM}\n{stamp}\n{scope}\n{request}".encode()
    signature = hmac.digest(_key(credentials.secret_key, scope), statement, "sha256").hex()
    sent["Authorization"] = (
        f"{_ALGORITHM} Credential={credentials.access_key}/{scope}, SignedHeaders={listed}, Signature={signature}"
    )
    return sent


@lru_cache(maxsize=16)
def _key(secret: str, scope: str) -> bytes:
    key = f"AWS4{secret}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    return key
