"""fastsqs, with no middleware, and its client kept open between batches."""

from fastsqs import FastSQS, SQSEvent

from bench.contenders import BUCKET, OBJECT, SLOTS, done, floor

app = FastSQS(max_concurrent_messages=SLOTS)
s3 = floor.client("s3")


class Untracked(SQSEvent):
    n: int


class Noop(SQSEvent):
    n: int


@app.route(Untracked)
async def untracked(msg: Untracked):
    await s3.put_object(Bucket=BUCKET, Key=f"object-{msg.n}", Body=OBJECT)
    done.append(msg.n)


@app.route(Noop)
async def noop(msg: Noop):
    done.append(msg.n)


def lambda_handler(event, context):
    return floor.loop.run_until_complete(app.async_handler(event, context))
