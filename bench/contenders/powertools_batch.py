"""Powertools Batch alone. It doesn't route or validate."""

import asyncio

from aws_lambda_powertools.utilities import batch

from bench.contenders import BUCKET, OBJECT, done, floor

asyncio.set_event_loop(floor.loop)
s3 = floor.client("s3")
processor = batch.BatchProcessor(batch.EventType.SQS)
async_processor = batch.AsyncBatchProcessor(batch.EventType.SQS)


async def run(record):
    payload = record.json_body
    if payload["type"] != "noop":
        await s3.put_object(Bucket=BUCKET, Key=f"object-{payload['n']}", Body=OBJECT)
    done.append(payload["n"])


def noop(record):
    done.append(record.json_body["n"])


def async_handler(event, context):
    return batch.async_process_partial_response(event, run, async_processor, context)


def noop_handler(event, context):
    return batch.process_partial_response(event, noop, processor, context)
