"""Reading how a stack's queues, functions and table are set up."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from ackline.adapters.aws.control import AwsControl
from ackline.model.duration import moment
from ackline.model.stack import queue_name


class FunctionSettings(NamedTuple):
    name: str
    timeout: int
    environment: Mapping[str, str] | None  # None if these credentials can't decrypt it


class Poller(NamedTuple):
    """An event source mapping."""

    function: FunctionSettings
    enabled: bool
    reports_failures: bool
    filtered: bool
    window: int


class QueueSettings(NamedTuple):
    name: str
    visibility: int
    retention: int
    message_bytes: int
    redrive_to: str | None
    max_receives: int
    pollers: list[Poller]


class AwsInspector(AwsControl):
    async def queue(self, name: str) -> QueueSettings:
        url = await self._ports.queues.locate(name)
        found = (await self._call("sqs", "get_queue_attributes", QueueUrl=url, AttributeNames=["All"]))["Attributes"]
        redrive = json.loads(found.get("RedrivePolicy") or "{}")
        return QueueSettings(
            name,
            int(found["VisibilityTimeout"]),
            int(found["MessageRetentionPeriod"]),
            int(found["MaximumMessageSize"]),
            queue_name(redrive.get("deadLetterTargetArn", "")) or None,
            int(redrive.get("maxReceiveCount", 10)),  # SQS's default
            await self._pollers(found["QueueArn"]),
        )

    async def stops_loops(self, function: str) -> bool:
        reply = await self._call("lambda", "get_function_recursion_config", FunctionName=function)
        return bool(reply.get("RecursiveLoop") != "Allow")

    async def failures(self, function: str, window: float) -> int:
        """Invocations that failed as a whole, in the last `window` seconds."""
        now = self._ports.now()
        dimensions = [{"Name": "FunctionName", "Value": function}]
        metric = {"Namespace": "AWS/Lambda", "MetricName": "Errors", "Dimensions": dimensions}
        results = await self._all(
            "cloudwatch",
            "get_metric_data",
            "MetricDataResults",
            MetricDataQueries=[{"Id": "errors", "MetricStat": {"Metric": metric, "Period": 60, "Stat": "Sum"}}],
            StartTime=moment(now - window),
            EndTime=moment(now),
        )
        return round(sum(value for result in results for value in result.get("Values", ())))

    async def indexes(self) -> list[str]:
        reply = await self._call("dynamodb", "describe_table", TableName=self._ports.stack.table)
        return [index["IndexName"] for index in reply["Table"].get("GlobalSecondaryIndexes", ())]

    async def expiry_attribute(self) -> str | None:
        reply = await self._call("dynamodb", "describe_time_to_live", TableName=self._ports.stack.table)
        found = reply["TimeToLiveDescription"]
        return found.get("AttributeName") if found["TimeToLiveStatus"] in ("ENABLED", "ENABLING") else None

    async def is_recoverable(self) -> bool:
        reply = await self._call("dynamodb", "describe_continuous_backups", TableName=self._ports.stack.table)
        recovery = reply["ContinuousBackupsDescription"].get("PointInTimeRecoveryDescription", {})
        return bool(recovery.get("PointInTimeRecoveryStatus") == "ENABLED")

    async def _pollers(self, arn: str) -> list[Poller]:
        mappings = await self._all(
            "lambda", "list_event_source_mappings", "EventSourceMappings", ("NextMarker", "Marker"), EventSourceArn=arn
        )
        return [
            Poller(
                await self._function(mapping["FunctionArn"]),
                enabled=mapping["State"] not in ("Disabled", "Disabling"),
                reports_failures="ReportBatchItemFailures" in mapping.get("FunctionResponseTypes", ()),
                # A list leaves out criteria that are encrypted, and encrypting them is all that the key is for.
                filtered=bool(mapping.get("FilterCriteria", {}).get("Filters") or mapping.get("KMSKeyArn")),
                window=mapping.get("MaximumBatchingWindowInSeconds", 0),
            )
            for mapping in mappings
            if mapping["State"] != "Deleting"
        ]

    async def _function(self, arn: str) -> FunctionSettings:
        found = await self._call("lambda", "get_function_configuration", FunctionName=arn)
        environment = found.get("Environment", {})
        variables = None if "Error" in environment else environment.get("Variables", {})
        return FunctionSettings(found["FunctionName"], found["Timeout"], variables)
