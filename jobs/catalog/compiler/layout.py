"""Telling where packages are, in an archive or on disk."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from posixpath import basename, dirname, splitext
from typing import IO

MANIFESTS = ("skill.md", "skill.yaml", "skill.yml", "course.json")
CONFIGS = ("config.yaml", "config.yml")
LESSON_FOLDERS = ("episodes", "lessons", "_episodes")
EXPECTED = "expected a SKILL.md, a skill.yaml, a course.json, or Markdown lessons with a title in their front matter"

_MARKDOWN = (".md", ".markdown", ".rmd")
_NOT_LESSONS = {"readme", "index", "license", "licence", "changelog", "contributing", "code_of_conduct"}
_COURSE_FIELD = re.compile(rb"^\W{0,8}(title|episodes)\W?:", re.MULTILINE)

Open = Callable[[str], IO[bytes]]


def roots(paths: Collection[str], open: Open) -> set[str]:
    """The outermost folders that are packages ("" is the top). Dojo manifests that share a folder stand alone."""
    manifests = defaultdict(list)
    for path in paths:
        if basename(path).lower() in MANIFESTS:
            manifests[dirname(path)].append(path)
    holding_others = {parent for found in manifests.values() for parent in _parents(found[0])}
    maybe = {folder: files for folder, files in _course_folders(paths).items() if folder not in holding_others}
    # Many repositories have a `config.yaml` or a `lessons` folder. Beside other packages, it takes more to be a course.
    courses = {folder for folder, files in maybe.items() if any(_has_course_field(open, path) for path in files)}
    folders = (manifests.keys() | courses) or maybe.keys()

    found: set[str] = set()
    for folder in folders:
        if not inside(folder, folders):
            here = manifests.get(folder, [])
            is_skill = any(basename(path).lower() == "skill.md" for path in here)
            found.update(here if len(here) > 1 and not is_skill else [folder])
    return found


def _course_folders(paths: Collection[str]) -> dict[str, set[str]]:
    """The config and lessons of each folder that is laid out as a course. GitHub's issue templates are, too."""
    configs = {dirname(path): path for path in paths if basename(path).lower() in CONFIGS}
    found: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        if _is_lesson(path) and ".github" not in path.split("/"):
            folder = dirname(path)
            course = folder if folder in configs else dirname(folder)
            if course in configs or basename(folder) in LESSON_FOLDERS:
                found[course] |= {path, configs.get(course, path)}
    return found


def _has_course_field(open: Open, path: str) -> bool:
    with open(path) as file:
        return bool(_COURSE_FIELD.search(file.read(8192)))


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
