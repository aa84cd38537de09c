"""One call to an AWS service, with its errors as the job's fate."""

import os
from functools import cache
from typing import Any

from aiobotocore.config import AioConfig
from aiobotocore.session import get_session
from botocore.exceptions import ClientError

from jobs.notifications.failure import failure

# These come with status 400 or 403, and yet pass.
_PASSING = ("Throttl", "LimitExceeded", "SendingPaused", "ExpiredToken", "RequestExpired")

_session = cache(get_session)


async def call(service: str, operation: str, region: str | None, **params: Any) -> Any:
    # The job does the retrying: the SDK would repeat a send whose reply was merely slow.
    config = AioConfig(connect_timeout=5, read_timeout=15, retries={"total_max_attempts": 1})
    async with _session().create_client(service, region or os.environ.get("AWS_REGION"), config=config) as client:
        try:
            return await getattr(client, operation)(**params)
        except ClientError as error:
            problem, reply = error.response["Error"], error.response["ResponseMetadata"]
            code = problem.get("Code") or "Unknown"
            raise failure(
                f"{service} {operation}: {code}: {problem.get('Message', '')}",
                reply["HTTPStatusCode"],
                reply["HTTPHeaders"],
                passing=any(part in code for part in _PASSING),
            ) from None


def region_of(name: str) -> str | None:
    """The region in an ARN. The SDK doesn't follow it unasked."""
    return name.split(":")[3] if name.startswith("arn:") and name.count(":") > 3 else None
