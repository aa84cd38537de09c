"""The tick, with jobs parked in the ledger that have all come due."""

import time
from random import Random

from ackline import Client
from ackline.adapters.memory import MemoryStack
from ackline.model import limits
from ackline.model.stack import Stack
from bench.contenders import QUEUE
from bench.lambdas import ON_LAMBDA, OURS
from bench.processes import hosted
from bench.rows import Growth, check
from bench.standin import STACK, StandIn

_TICK = {"ackline": "tick"}


async def send_due(jobs: int) -> float:
    an_hour_ago = time.time() - limits.HOUR
    memory = MemoryStack(Stack.named(STACK, {}), lambda: an_hour_ago, Random(0))
    await Client(memory.ports).dispatch_many(({"type": "noop", "n": n} for n in range(jobs)), delay="1h")
    with StandIn() as aws, hosted(OURS, **ON_LAMBDA) as invoke:
        invoke(_TICK)
        aws.load(memory)
        reply = invoke(_TICK)
        check(reply["result"]["unparked"] == aws.depth(QUEUE) == jobs, "not every job was sent")
        check(not invoke(_TICK)["result"]["unparked"], "jobs were left parked")
    return reply["seconds"]


ROWS = [Growth("tick", send_due, 1000, "due", rounds=1)]
