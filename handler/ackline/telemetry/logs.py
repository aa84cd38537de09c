"""Ackline logs to the standard logger "ackline". The consumer's entry points make that Powertools JSON."""

import logging
from functools import cache

from aws_lambda_powertools import Logger
from aws_lambda_powertools.logging.formatter import LambdaPowertoolsFormatter

log = logging.getLogger("ackline")

# The keys live in a context variable that every Powertools logger reads, the user's own included.
label_this_task = LambdaPowertoolsFormatter().thread_safe_append_keys


@cache
def use_structured_logs() -> None:
    Logger(service="ackline")


def labels(id: str, type: str | None, attempt: int, trace: str | None) -> dict[str, str | int | None]:
    return {"job_id": id, "job_type": type, "attempt": attempt, "trace": trace}
