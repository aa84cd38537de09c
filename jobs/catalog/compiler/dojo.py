"""Dojo's one-file manifests, `skill.yaml` and `course.json`, compiled to the same artifacts as the open formats."""

import re
from typing import Literal

from pydantic import Field

from jobs.catalog.compiler import course, limits, skill
from jobs.catalog.compiler.documents import Fields, Text, Words, parse_yaml, read_json
from jobs.catalog.compiler.package import Package
from jobs.catalog.compiler.problems import PackageError, located
from jobs.catalog.compiler.tree import File, Tree, read_text
from jobs.catalog.records import Kind
from jobs.catalog.release import slug

_WEB_ADDRESS = re.compile(r"https?://[^\s<>]+")


class _About(Fields):
    id: str = ""
    name: Text
    description: Text
    version: str | None = None
    publisher: str | None = None
    tags: Words = ()


class _Spec(Fields):
    content: str = ""
    instructions: str = ""


class _Skill(Fields):
    api_version: Literal["dojo/v1"] = Field(alias="apiVersion")
    kind: Literal["Skill"]
    metadata: _About
    spec: _Spec


class _Lesson(Fields):
    id: Text
    title: Text
    content_kind: str = Field("markdown", alias="contentKind")
    content: str
    sort_order: float | None = Field(None, alias="sortOrder")


class _Course(_About):
    lessons: list[_Lesson] = Field(min_length=1, max_length=limits.FILES, fail_fast=True)


def read_skill(files: Tree, path: str) -> Package:
    document = parse_yaml(read_text(files, path), path)
    manifest = document.read(_Skill)
    about, spec = manifest.metadata, manifest.spec
    if not (body := "\n\n".join(filter(None, [spec.content, spec.instructions]))):
        raise PackageError("spec needs content or instructions", path, document.line("spec"))
    package = _package("skill", about, files)
    header = skill.header(slug(about.id or about.name), about.description)
    package.body = body
    package.files[skill.SKILL_MD] = File.of(f"{header}\n{body}\n")
    package.warnings += skill.long_description(about.description, path)
    return package


def read_course(files: Tree, path: str) -> Package:
    manifest = read_json(read_text(files, path), path, _Course)
    package = _package("course", manifest, files)
    drafts: dict[str, course.Draft] = {}
    for lesson in sorted(manifest.lessons, key=lambda lesson: (lesson.sort_order is None, lesson.sort_order)):
        source = f"lessons/{slug(lesson.id)}.md"
        if source in drafts:
            raise PackageError(f"lesson ids must differ, and there are {drafts[source].id!r} and {lesson.id!r}", path)
        text = lesson.content
        if _WEB_ADDRESS.fullmatch(text):
            text = f"<{text}>"
        elif lesson.content_kind.lower() not in ("markdown", "md", "text"):
            package.warnings.append(located(f"lesson {lesson.id} is {lesson.content_kind}, but read as Markdown", path))
        drafts[source] = course.Draft(lesson.id, lesson.title, source, f"{text}\n")

    sources = {source: File.of(draft.text) for source, draft in drafts.items()}
    course.check_size({source: file.size for source, file in sources.items()})
    package.lessons, pages = course.render(list(drafts.values()))
    package.body = "\n\n".join(draft.text for draft in drafts.values())
    package.files |= sources | pages
    return package


def _package(kind: Kind, about: _About, files: Tree) -> Package:
    return Package(
        kind=kind,
        name=about.id or about.name,
        version=about.version,
        publisher=about.publisher,
        title=about.name,
        description=about.description,
        tags=list(about.tags),
        files=dict(files),
    )
