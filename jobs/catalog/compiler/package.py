"""What every format is read into."""

from dataclasses import dataclass, field

from jobs.catalog.compiler.tree import Tree
from jobs.catalog.records import Kind, Lesson


@dataclass(kw_only=True)
class Package:
    kind: Kind
    title: str
    description: str
    body: str = ""  # its Markdown, for search
    files: Tree  # as the artifact will hold them
    name: str | None = None  # these three are what it says of itself, if anything
    version: str | None = None
    publisher: str | None = None
    tags: list[str] = field(default_factory=list)
    lessons: list[Lesson] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
