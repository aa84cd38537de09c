"""The catalog: packages a second and peak memory, through the Lambda entry point in batches of ten."""

import time
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from ackline import Client
from bench.contenders import QUEUE
from bench.host import peak_mb
from bench.lambdas import ON_LAMBDA
from bench.processes import hosted
from bench.rows import Growth, check
from bench.standin import ACCOUNT, StandIn
from jobs.catalog.concurrency import in_parallel
from jobs.catalog.messages import CompilePackage
from jobs.catalog.publishing import read_status
from jobs.catalog.sources import Source

_MB = 1_000_000
_MOST_MB = 256


class Run(NamedTuple):
    seconds: float
    peak_mb: float


def handler(event: Any, context: Any) -> dict[str, Any]:
    """The bundled application, in the process whose memory is measured."""
    from jobs.app import lambda_handler

    return lambda_handler(event, context) | {"peak_mb": peak_mb()}


def _skill(folder: Path, megabytes: int = 0) -> Path:
    """Like the median public skill, 14 KB in two files, and then data that won't compress."""
    random = Random(folder.name)

    def prose(words: int) -> str:
        return " ".join(f"word{random.randrange(100):02}" for _ in range(words))

    folder.mkdir()
    (folder / "SKILL.md").write_text(f"---\nname: {folder.name}\ndescription: {prose(30)}\n---\n{prose(1000)}\n")
    (folder / "details.md").write_text(prose(1000))
    for _ in range(megabytes):
        with (folder / "data.bin").open("ab") as data:
            data.write(random.randbytes(_MB))
    return folder


async def _upload(client: Client, folder: Path) -> CompilePackage:
    source = Source(folder, folder.name)
    with folder.with_suffix(".zip").open("w+b") as upload:
        key = f"uploads/{folder.name}{source.write(upload)}"
        await client.artifacts.put(key, upload)
    return CompilePackage(**source.release("bench").model_dump(), source=key)


def _event(payloads: list[CompilePackage]) -> dict[str, Any]:
    record = {
        "receiptHandle": "r",
        "attributes": {"ApproximateReceiveCount": "1", "SentTimestamp": str(int(time.time() * 1000))},
        "messageAttributes": {},
        "eventSource": "aws:sqs",
        "eventSourceARN": f"arn:aws:sqs:us-east-1:{ACCOUNT}:{QUEUE}",
    }
    return {"Records": [record | {"messageId": each.name, "body": each.model_dump_json()} for each in payloads]}


async def _compile(packages: int, megabytes: int = 0) -> Run:
    """The first of the packages holds the megabytes. One more warms the process, untimed."""
    with TemporaryDirectory() as scratch, StandIn(), hosted("bench.catalog:handler", **ON_LAMBDA) as invoke:
        folders = [_skill(Path(scratch, f"skill-{n}"), megabytes * (n == 1)) for n in range(packages + 1)]
        async with Client() as client:
            first, *payloads = await in_parallel(partial(_upload, client), folders)
            invoke(_event([first]))
            replies = [invoke(_event(payloads[start : start + 10])) for start in range(0, packages, 10)]
            statuses = await in_parallel(partial(read_status, client), payloads)
    check(all(status and status.status == "published" for status in statuses), "not every package was published")
    return Run(sum(reply["seconds"] for reply in replies), replies[-1]["result"]["peak_mb"])


async def rate(packages: int) -> float:
    return packages / (await _compile(packages)).seconds


async def memory(packages: int) -> float:
    return (await _compile(packages)).peak_mb


async def memory_for_one_large(megabytes: int) -> float:
    peak = (await _compile(10, megabytes)).peak_mb
    check(peak < _MOST_MB, f"it took {peak:.0f} MB, and the most allowed is {_MOST_MB}")
    return peak


ROWS = [
    Growth("catalog-rate", rate, 10, "packages", "packages/s", at_most=1.5, rounds=1),
    Growth("catalog-memory", memory, 10, "packages", "peak MB", at_most=1.5, rounds=1),
    Growth("catalog-large", memory_for_one_large, 5, "MB in a package", "peak MB", at_most=1.5, rounds=1),
]
