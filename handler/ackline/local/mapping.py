"""What Lambda's event source mapping does for one queue: receive a batch, invoke, delete what didn't fail."""

import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from typing import Any

from ackline.local.embedded import REGION
from ackline.local.resources import ACCOUNT, FUNCTION_TIMEOUT
from ackline.model import limits

Handler = Callable[[Any, Any], Mapping[str, Any]]


class EventSourceMapping:
    """`sqs` is a botocore client."""

    def __init__(self, sqs: Any, queue: str, handler: Handler) -> None:
        self._sqs = sqs
        self._url = sqs.get_queue_url(QueueName=queue)["QueueUrl"]
        self._arn = f"arn:aws:sqs:{REGION}:{ACCOUNT}:{queue}"
        self._handler = handler

    def poll(self, wait: int = 1) -> int:
        """One invocation at most. Gives the size of its batch. If the handler raises, so does this."""
        messages = self._sqs.receive_message(
            QueueUrl=self._url,
            MaxNumberOfMessages=limits.SQS_BATCH_ENTRIES,
            WaitTimeSeconds=wait,
            MessageAttributeNames=["All"],
            MessageSystemAttributeNames=["All"],
        ).get("Messages", [])
        if not messages:
            return 0
        answer = self._handler({"Records": [self._record(message) for message in messages]}, _Context())
        failed = {failure["itemIdentifier"] for failure in answer["batchItemFailures"]}
        done = [message for message in messages if message["MessageId"] not in failed]
        if entries := [{"Id": message["MessageId"], "ReceiptHandle": message["ReceiptHandle"]} for message in done]:
            self._sqs.delete_message_batch(QueueUrl=self._url, Entries=entries)
        return len(messages)

    def _record(self, message: Mapping[str, Any]) -> dict[str, Any]:
        attributes = message.get("MessageAttributes", {})
        return {
            "messageId": message["MessageId"],
            "receiptHandle": message["ReceiptHandle"],
            "body": message["Body"],
            "attributes": message["Attributes"],
            "messageAttributes": {name: _attribute(value) for name, value in attributes.items()},
            "md5OfBody": message["MD5OfBody"],
            "eventSource": "aws:sqs",
            "eventSourceARN": self._arn,
            "awsRegion": REGION,
        }


def _attribute(value: Mapping[str, Any]) -> dict[str, str]:
    if "BinaryValue" in value:
        return {"dataType": value["DataType"], "binaryValue": b64encode(value["BinaryValue"]).decode()}
    return {"dataType": value["DataType"], "stringValue": value["StringValue"]}


class _Context:
    def __init__(self) -> None:
        self._ends = time.monotonic() + FUNCTION_TIMEOUT

    def get_remaining_time_in_millis(self) -> int:
        return int((self._ends - time.monotonic()) * 1000)
