"""Creating a stack's queues, table and bucket on an emulator."""

import json
from functools import cache
from typing import Any

import botocore.session

from ackline.adapters.aws.dynamodb import INDEX
from ackline.local.embedded import REGION
from ackline.model import limits
from ackline.model.message import is_ordered
from ackline.model.stack import BACKSTOP_QUEUES, LANES, ORDERED_MAX_RECEIVES, Stack

FUNCTION_TIMEOUT = 60
ACCOUNT = "123456789012"  # moto's


def create_stack(
    endpoint: str, stack: Stack, lanes: tuple[str, ...] = LANES, visibility: int = 6 * FUNCTION_TIMEOUT
) -> None:
    _create_queues(client_for("sqs", endpoint), stack, lanes, visibility)
    _create_table(client_for("dynamodb", endpoint), stack)
    client_for("s3", endpoint).create_bucket(Bucket=stack.bucket or f"{stack.name}-artifacts-{ACCOUNT}-{REGION}")


@cache
def client_for(service: str, endpoint: str) -> Any:
    """A botocore client for an emulator."""
    credentials = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
    return _session().create_client(service, REGION, endpoint_url=endpoint, **credentials)


_session = cache(botocore.session.get_session)


def _create_queues(sqs: Any, stack: Stack, lanes: tuple[str, ...], visibility: int) -> None:
    def create(queue: str, days: int, **attributes: str) -> None:
        attributes |= {"MessageRetentionPeriod": str(days * limits.DAY), "VisibilityTimeout": str(visibility)}
        if is_ordered(queue):
            attributes |= {"FifoQueue": "true"}
        sqs.create_queue(QueueName=queue, Attributes=attributes)

    for name in ("events", *BACKSTOP_QUEUES):
        create(stack.queue(name), days=14)
    for queue in map(stack.queue, lanes):
        target, receives = (
            ("backstop.fifo", ORDERED_MAX_RECEIVES) if is_ordered(queue) else ("backstop", stack.max_receives)
        )
        redrive = {
            "deadLetterTargetArn": f"arn:aws:sqs:{REGION}:{ACCOUNT}:{stack.queue(target)}",
            "maxReceiveCount": receives,
        }
        # Redrive keeps a message's age, so the backstop's queues must keep messages for longer than the lanes do.
        create(queue, days=13, RedrivePolicy=json.dumps(redrive))


def _create_table(dynamodb: Any, stack: Stack) -> None:
    keys = [{"AttributeName": "shelf", "KeyType": "HASH"}, {"AttributeName": "position", "KeyType": "RANGE"}]
    dynamodb.create_table(
        TableName=stack.table,
        BillingMode="PAY_PER_REQUEST",
        AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in ("id", "shelf", "position")],
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        GlobalSecondaryIndexes=[{"IndexName": INDEX, "KeySchema": keys, "Projection": {"ProjectionType": "ALL"}}],
    )
    lifetime = {"Enabled": True, "AttributeName": "expires"}
    dynamodb.update_time_to_live(TableName=stack.table, TimeToLiveSpecification=lifetime)
