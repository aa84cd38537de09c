"""The catalog's JSON records in the bucket, and the one way that they change."""

from collections.abc import Callable
from typing import Literal, TypeVar

from pydantic import BaseModel

from ackline import Artifacts, Conflict
from jobs.catalog.release import Release

JSON = "application/json"
Record = TypeVar("Record", bound=BaseModel)
Kind = Literal["skill", "course"]


class Status(BaseModel):
    format: Literal[1] = 1
    status: Literal["pending", "compiling", "published", "failed"]
    job_id: str | None = None
    error: str | None = None


class Lesson(BaseModel):
    id: str
    title: str
    source: str  # this and `html` are paths in the artifact
    html: str


class Manifest(Release):
    format: Literal[1] = 1
    kind: Kind
    title: str
    description: str
    tags: list[str]
    digest: str
    artifact: str
    files: list[str]
    warnings: list[str]
    lessons: list[Lesson]


class Listing(BaseModel):
    """A package's entry in its publisher's index. It keeps the words to search, so a reindex opens no artifact."""

    format: Literal[1] = 1
    manifest: Manifest
    text: str


async def read(bucket: Artifacts, key: str, model: type[Record]) -> Record | None:
    found = await bucket.find(key)
    return model.model_validate_json(found.data) if found else None


async def write(bucket: Artifacts, key: str, new: Record, *, unless: Callable[[Record], bool]) -> Record:
    """Store `new`, unless the stored record passes the test. Gives whichever of the two stands.

    The put is conditional on what was read, so of two racing writers the loser reads and decides again.
    """
    while True:
        found = await bucket.find(key)
        if found and ((old := type(new).model_validate_json(found.data)) == new or unless(old)):
            return old
        try:
            etag = found.etag if found else None
            await bucket.put(key, new.model_dump_json(indent=2), content_type=JSON, if_absent=not found, if_match=etag)
        except Conflict:
            continue
        return new


async def advance(bucket: Artifacts, release: Release, status: Status) -> Status:
    """Set a version's status, which never moves back from `published`."""
    return await write(bucket, release.key("status.json"), status, unless=lambda old: old.status == "published")


async def read_manifest(bucket: Artifacts, release: Release) -> Manifest:
    """Raises `NotFound`."""
    return Manifest.model_validate_json(await bucket.get(release.key("manifest.json")))
