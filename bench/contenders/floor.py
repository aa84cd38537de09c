"""The floor: the same calls from a bare aiobotocore loop, with no routing, deadline or error handling."""

import asyncio
import json
import sys
from functools import cache

from aiobotocore.config import AioConfig
from aiobotocore.session import get_session

from bench.contenders import BUCKET, JOB_SECONDS, OBJECT, QUEUE, SLOTS, done, record
from bench.contenders.callers import from_tasks, loop

session = get_session()


@cache
def client(service):
    config = AioConfig(max_pool_connections=256, parameter_validation=False)
    return loop.run_until_complete(session.create_client(service, config=config).__aenter__())


@cache
def queue_url():
    return loop.run_until_complete(client("sqs").get_queue_url(QueueName=QUEUE))["QueueUrl"]


async def put(s3, body):
    n = json.loads(body)["n"]
    await s3.put_object(Bucket=BUCKET, Key=f"object-{n}", Body=OBJECT)
    done.append(n)


async def noop(body):
    done.append(json.loads(body)["n"])


async def sleep(body):
    await asyncio.sleep(JOB_SECONDS)
    record(json.loads(body)["n"])


async def tracked(dynamodb, id, work):
    def item(state):
        return {"id": {"S": id}, "rev": {"S": state}, "data": {"S": json.dumps({"state": state})}}

    await dynamodb.put_item(TableName="jobs", Item=item("running"), ConditionExpression="attribute_not_exists(id)")
    await work
    still_mine = {"ConditionExpression": "rev = :rev", "ExpressionAttributeValues": {":rev": {"S": "running"}}}
    await dynamodb.put_item(TableName="jobs", Item=item("succeeded"), **still_mine)


async def together(jobs):
    await asyncio.gather(*jobs)
    return {"batchItemFailures": []}


def tracked_handler(event, _):
    s3, dynamodb = client("s3"), client("dynamodb")
    jobs = (tracked(dynamodb, each["messageId"], put(s3, each["body"])) for each in event["Records"])
    return loop.run_until_complete(together(jobs))


def untracked_handler(event, _):
    s3, bodies = client("s3"), [each["body"] for each in event["Records"]]
    return loop.run_until_complete(together(noop(body) if "noop" in body else put(s3, body) for body in bodies))


def send(jobs, _):
    sqs, url = client("sqs"), queue_url()

    async def ten(first):
        entries = [{"Id": str(n), "MessageBody": json.dumps({"n": n})} for n in range(first, first + 10)]
        await sqs.send_message_batch(QueueUrl=url, Entries=entries)

    loop.run_until_complete(from_tasks(ten, range(0, jobs, 10), tasks=100))


async def work(sqs, url, dynamodb):
    slots = asyncio.Semaphore(SLOTS)

    async def run(message):
        async with slots:
            job = sleep(message["Body"])
            await (tracked(dynamodb, message["MessageId"], job) if dynamodb else job)

    async def poll():
        while True:
            reply = await sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, WaitTimeSeconds=20)
            if messages := reply.get("Messages"):
                await asyncio.gather(*map(run, messages))
                entries = [{"Id": str(n), "ReceiptHandle": each["ReceiptHandle"]} for n, each in enumerate(messages)]
                await sqs.delete_message_batch(QueueUrl=url, Entries=entries)

    await asyncio.gather(*(poll() for _ in range(SLOTS // 4)))  # enough that no slot waits for a receive


if __name__ == "__main__":
    loop.run_until_complete(work(client("sqs"), queue_url(), client("dynamodb") if "--tracked" in sys.argv else None))
