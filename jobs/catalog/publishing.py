"""The producer's side: uploading a package, dispatching its job and learning what came of it."""

import asyncio
import uuid
from contextlib import suppress
from tempfile import TemporaryFile
from typing import NamedTuple

from ackline import AcklineError, Client, JobFailed, JobInfo
from jobs.catalog import records
from jobs.catalog.compile import Compiled
from jobs.catalog.compiler.tree import sha256
from jobs.catalog.messages import CompilePackage
from jobs.catalog.records import Status
from jobs.catalog.release import Release
from jobs.catalog.sources import Source


class Submission(NamedTuple):
    release: Release
    job_id: str


async def publish(client: Client, source: Source, release: Release) -> Submission:
    """Upload, mark the version pending and dispatch. Raises `PackageError` if the source can't be uploaded."""
    with TemporaryFile() as upload:
        suffix = await asyncio.to_thread(source.write, upload)
        key = f"uploads/{await asyncio.to_thread(sha256, upload)}{suffix}"
        await client.artifacts.put(key, upload)

    payload = CompilePackage(**release.model_dump(), source=key, warnings=source.warnings)
    job_id = uuid.uuid4().hex
    await records.advance(client.artifacts, release, Status(status="pending", job_id=job_id))
    try:
        await client.dispatch(payload, job_id=job_id)
    except AcklineError as error:
        with suppress(AcklineError):
            failed = Status(status="failed", job_id=job_id, error=f"the job could not be dispatched: {error}")
            await records.advance(client.artifacts, release, failed)
        raise
    return Submission(release, job_id)


async def outcome(client: Client, submission: Submission, timeout: float | None = 600) -> Compiled | Status:
    """Wait for the job: its result, or a failed status that says why. Raises `TimeoutError`.

    This asks the ledger, since a refused republish fails while its version stays published.
    """
    try:
        return Compiled.model_validate(await client.wait(submission.job_id, timeout))
    except JobFailed as failure:
        return _failed(failure.job)


async def read_status(client: Client, release: Release) -> Status | None:
    """A job that crashed or was cancelled can't write its own status, so an unfinished one is checked."""
    status = await records.read(client.artifacts, release.key("status.json"), Status)
    if status is None or status.job_id is None or status.status in ("published", "failed"):
        return status
    job = await client.find(status.job_id)
    if job and job.state in ("dead", "cancelled"):
        return _failed(job)
    if job is None and status.status == "compiling":
        return Status(status="failed", job_id=status.job_id, error="its job was removed before it finished")
    return status


def _failed(job: JobInfo) -> Status:
    if job.error and job.reason == "rejected":
        return Status(status="failed", job_id=job.id, error=job.error.message)
    return Status(status="failed", job_id=job.id, error=str(JobFailed(job)))
