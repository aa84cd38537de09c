"""Markdown courses: lessons with front matter, and perhaps a `config.yaml`."""

from collections.abc import Iterator, Sequence
from posixpath import basename, normpath, splitext
from typing import NamedTuple

from jobs.catalog.compiler import front_matter, layout, limits, markdown
from jobs.catalog.compiler.documents import Document, Fields, Words, parse_yaml
from jobs.catalog.compiler.package import Package
from jobs.catalog.compiler.problems import PackageError, located
from jobs.catalog.compiler.tree import File, Tree, read_text
from jobs.catalog.records import Lesson


class Draft(NamedTuple):
    id: str
    title: str
    path: str
    text: str
    titled: bool = True  # by its author


class _Config(Fields):
    title: str = ""
    description: str = ""
    keywords: Words = ()
    episodes: Words = ()


class _LessonHeader(Fields):
    title: str = ""


def read(files: Tree) -> Package:
    config_path = next((path for path in files if path.lower() in layout.CONFIGS), None)
    document = parse_yaml(read_text(files, config_path), config_path) if config_path else Document("", None)
    config = document.read(_Config)
    present = layout.lesson_files(files)
    paths = list(_listed(config.episodes, files, document)) or present
    check_size({path: files[path].size for path in paths})

    warnings = [located("left off the course, since it is not listed", path) for path in present if path not in paths]
    drafts = [_draft(files, path, warnings) for path in paths]
    # Any folder may hold some Markdown: it takes a config, a lessons folder or a title to make a course.
    if not any(config_path or "/" in draft.path or draft.titled for draft in drafts):
        raise PackageError(f"the upload holds no package: {layout.EXPECTED}")

    lessons, pages = render(drafts)
    title = config.title or drafts[0].title
    return Package(
        kind="course",
        title=title,
        description=config.description or _introduction(files) or title,
        body="\n\n".join(draft.text for draft in drafts),
        tags=list(config.keywords),
        files=files | pages,
        lessons=lessons,
        warnings=warnings,
    )


def _draft(files: Tree, path: str, warnings: list[str]) -> Draft:
    id, text, title = splitext(basename(path))[0], read_text(files, path), ""
    if front := front_matter.split(text, path):
        text, title = front.body, front.document.read(_LessonHeader).title
        warnings += front.repairs
    if title:
        return Draft(id, title, path, text)
    title = markdown.first_text(text, path, "h1") or id
    warnings.append(located(f"there is no title in front matter, so {title!r} is used", path, 1))
    return Draft(id, title, path, text, titled=False)


def check_size(sizes: dict[str, int]) -> None:
    limits.check_contents(len(sizes), 0)
    if sum(sizes.values()) > limits.TEXT_BYTES:
        raise PackageError(f"the lessons together are over the limit of {limits.TEXT_BYTES // limits.MIB} MiB")
    for path, size in sizes.items():
        if size > limits.LESSON_BYTES:
            raise PackageError(f"this lesson is over the limit of {limits.LESSON_BYTES // limits.KIB} KiB", path)


def render(drafts: Sequence[Draft]) -> tuple[list[Lesson], Tree]:
    """Each lesson's page goes beside its source, so that relative links to images still hold."""
    sources = {draft.path for draft in drafts}
    lessons: list[Lesson] = []
    pages: Tree = {}
    for draft in drafts:
        html = markdown.html_path(draft.path)
        if html in pages:
            raise PackageError(f"two lessons would both become {html}; list each once, under its own name", draft.path)
        pages[html] = File.of(markdown.page(draft.title, draft.text, draft.path, sources))
        lessons.append(Lesson(id=draft.id, title=draft.title, source=draft.path, html=html))
    return lessons, pages


def _listed(episodes: Sequence[str], files: Tree, config: Document) -> Iterator[str]:
    folders = [*(f"{folder}/" for folder in layout.LESSON_FOLDERS), ""]
    seen = set()
    for position, episode in enumerate(episodes):
        name = normpath(episode.replace("\\", "/"))
        guesses = (f"{folder}{name}{suffix}" for folder in folders for suffix in ("", ".md"))
        path = next((guess for guess in guesses if guess in files and layout.is_markdown(guess)), None)
        if path is None or path in seen:
            cause = "is listed twice" if path else "is listed, but the course has no such Markdown file"
            raise PackageError(f"{episode} {cause}", config.file, config.line("episodes", position))
        seen.add(path)
        yield path


def _introduction(files: Tree) -> str | None:
    if "index.md" not in files:
        return None
    text = read_text(files, "index.md")
    front = front_matter.split(text, "index.md")
    return markdown.first_text(front.body if front else text, "index.md", "p")
