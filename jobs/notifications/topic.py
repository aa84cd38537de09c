"""An SNS topic. The route is a message attribute, for subscriptions to filter on."""

import hashlib
import json

from pydantic import BaseModel, ConfigDict, Field

from ackline import Reject
from jobs.notifications import aws
from jobs.notifications.payload import Notification

_SUBJECT_CHARS = 99


class Topic(BaseModel):
    model_config = ConfigDict(extra="forbid")

    topic_arn: str = Field(pattern=r"^arn:[a-z-]+:sns:[a-z0-9-]+:\d{12}:[\w.-]+$")

    async def send(self, notification: Notification, id: str) -> str:
        content = notification.content
        if not (content.text or content.data):
            raise Reject("an SNS message needs content.text or content.data")
        options = {"Subject": content.headline[:_SUBJECT_CHARS]} if content.headline else {}
        if self.topic_arn.endswith(".fifo"):
            options["MessageGroupId"] = hashlib.sha256(notification.route.encode()).hexdigest()
            options["MessageDeduplicationId"] = id
        reply = await aws.call(
            "sns",
            "publish",
            aws.region_of(self.topic_arn),
            TopicArn=self.topic_arn,
            Message=content.text or json.dumps(content.data),
            MessageAttributes={
                name: {"DataType": "String", "StringValue": value}
                for name, value in (("route", notification.route), ("id", id))
            },
            **options,
        )
        return str(reply["MessageId"])
