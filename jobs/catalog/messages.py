"""The catalog's payloads: all that a publish route needs to import."""

from typing import Literal

from pydantic import BaseModel, Field

from jobs.catalog.release import Name, Release


class CompilePackage(Release):
    type: Literal["catalog.compile"] = "catalog.compile"
    source: str = Field(min_length=1, max_length=1024)  # the upload's key in the stack's bucket
    warnings: tuple[str, ...] = ()  # for the manifest, such as what the uploader left out


class ReindexPackage(BaseModel):
    type: Literal["catalog.reindex"] = "catalog.reindex"
    publisher: Name
    name: Name
