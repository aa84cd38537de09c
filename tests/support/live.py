"""A stack on embedded AWS, driven as AWS would drive it, with none of Ackline's own adapters."""

import json
import time
from base64 import b64encode
from functools import cache

import boto3

from ackline.local.resources import create_stack
from ackline.model.stack import Stack


@cache
def client(service, endpoint):
    return boto3.client(service, endpoint_url=endpoint)


class LambdaContext:
    def __init__(self, seconds):
        self.ends = time.monotonic() + seconds

    def get_remaining_time_in_millis(self):
        return int((self.ends - time.monotonic()) * 1000)


class LiveStack:
    def __init__(self, endpoint, name, **options):
        self.endpoint = endpoint
        self.name = name
        self.stack = Stack.named(name, {})
        self.bucket = f"{name}-artifacts-123456789012-us-east-1"
        create_stack(endpoint, self.stack, **options)
        self.sqs = client("sqs", endpoint)
        self.s3 = client("s3", endpoint)
        self.dynamodb = client("dynamodb", endpoint)

    def url(self, lane):
        return f"{self.endpoint}/123456789012/{self.stack.queue(lane)}"

    def send(self, body, lane="default", **params):
        """A bare message. Gives its id, which is the job's."""
        body = body if isinstance(body, str) else json.dumps(body)
        return self.sqs.send_message(QueueUrl=self.url(lane), MessageBody=body, **params)["MessageId"]

    def receive(self, lane="default", wait=0, **params):
        every = {"MessageAttributeNames": ["All"], "MessageSystemAttributeNames": ["All"]}
        reply = self.sqs.receive_message(
            QueueUrl=self.url(lane), MaxNumberOfMessages=10, WaitTimeSeconds=wait, **every, **params
        )
        return reply.get("Messages", [])

    def event(self, lane="default", wait=0, **params):
        """Receive a batch, as Lambda's poller would present it."""
        arn = f"arn:aws:sqs:us-east-1:123456789012:{self.stack.queue(lane)}"
        return {"Records": [_record(message, arn) for message in self.receive(lane, wait, **params)]}

    def invoke(self, handler, lane="default", seconds=30, wait=0):
        """One round of the event source mapping. Gives the ids that the handler reported as failed."""
        event = self.event(lane, wait)
        return self.acknowledge(event, handler(event, LambdaContext(seconds)), lane)

    def acknowledge(self, event, answer, lane="default"):
        failed = [failure["itemIdentifier"] for failure in answer["batchItemFailures"]]
        for record in event["Records"]:
            if record["messageId"] not in failed:
                self.sqs.delete_message(QueueUrl=self.url(lane), ReceiptHandle=record["receiptHandle"])
        return failed

    def depth(self, lane="default"):
        found = self.sqs.get_queue_attributes(QueueUrl=self.url(lane), AttributeNames=["All"])["Attributes"]
        return sum(int(count) for name, count in found.items() if name.startswith("ApproximateNumberOfMessages"))

    def events(self):
        """Consume the events queue."""
        found = []
        while messages := self.receive("events"):
            found += [json.loads(message["Body"]) for message in messages]
        return found


def _record(message, arn):
    return {
        "messageId": message["MessageId"],
        "receiptHandle": message["ReceiptHandle"],
        "body": message["Body"],
        "attributes": message["Attributes"],
        "messageAttributes": {name: _attribute(value) for name, value in message.get("MessageAttributes", {}).items()},
        "eventSource": "aws:sqs",
        "eventSourceARN": arn,
        "awsRegion": "us-east-1",
    }


def _attribute(value):
    spelt = {"dataType": value["DataType"], "stringListValues": [], "binaryListValues": []}
    if "BinaryValue" in value:
        return spelt | {"binaryValue": b64encode(value["BinaryValue"]).decode()}
    return spelt | {"stringValue": value["StringValue"]}
