"""What goes into the search index, and what comes out."""

from pydantic import BaseModel, ConfigDict, Field


class Entry(BaseModel):
    """One searchable thing. It replaces the entry with its key, unless that has a greater `version`."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    key: str = Field(min_length=1, max_length=500)
    text: str = Field(min_length=1)
    title: str = Field(default="", max_length=500)
    metadata: dict[str, str] = Field(default_factory=dict)
    version: str = Field(default="", max_length=500)  # compared as text


class Hit(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    key: str
    title: str
    excerpt: str  # the start of the entry's text
    metadata: dict[str, str]
    score: float  # higher is better; comparable only within one search
