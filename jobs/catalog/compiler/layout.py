"""Telling from paths alone where packages are, in an archive or on disk."""

import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from posixpath import basename, dirname, split, splitext

MANIFESTS = ("skill.md", "skill.yaml", "skill.yml", "course.json")
CONFIGS = ("config.yaml", "config.yml")
LESSON_FOLDERS = ("episodes", "lessons", "_episodes")
EXPECTED = "expected a SKILL.md, a skill.yaml, a course.json, or Markdown lessons with a title in their front matter"

_MARKDOWN = (".md", ".markdown", ".rmd")
_NOT_LESSONS = {"readme", "index", "license", "licence", "changelog", "contributing", "code_of_conduct"}


def roots(paths: Collection[str]) -> set[str]:
    """The outermost folders that are packages ("" is the top). Dojo manifests that share a folder stand alone."""
    manifests = defaultdict(list)
    for path in paths:
        if basename(path).lower() in MANIFESTS:
            manifests[dirname(path)].append(path)
    # `config.yaml` is a common name, so it marks a course only where there are lessons and no other package.
    holding_others = {parent for found in manifests.values() for parent in _parents(found[0])}
    folders = manifests.keys() | (_course_folders(paths) - holding_others)

    found: set[str] = set()
    for folder in folders:
        if not inside(folder, folders):
            here = manifests.get(folder, [])
            is_skill = any(basename(path).lower() == "skill.md" for path in here)
            found.update(here if len(here) > 1 and not is_skill else [folder])
    return found


def _course_folders(paths: Collection[str]) -> set[str]:
    configured = {dirname(path) for path in paths if basename(path).lower() in CONFIGS}
    found = set()
    for folder in {dirname(path) for path in paths if _is_lesson(path)}:
        parent, name = split(folder)
        if folder in configured:
            found.add(folder)
        elif name in LESSON_FOLDERS or parent in configured:
            found.add(parent)
    return found


def inside(path: str, folders: Container[str]) -> bool:
    return any(parent in folders for parent in _parents(path))


def _parents(path: str) -> Iterator[str]:
    while path:
        path = dirname(path)
        yield path


def lesson_files(paths: Iterable[str]) -> list[str]:
    """The Markdown in a lessons folder, or else at the top, by name: 2 comes before 10."""
    lessons = sorted(filter(_is_lesson, paths), key=_natural)
    foldered = [path for path in lessons if path.partition("/")[0] in LESSON_FOLDERS]
    return foldered or [path for path in lessons if "/" not in path]


def is_markdown(path: str) -> bool:
    return path.lower().endswith(_MARKDOWN)


def _is_lesson(path: str) -> bool:
    return is_markdown(path) and splitext(basename(path))[0].lower() not in _NOT_LESSONS


def _natural(path: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.casefold()), path
