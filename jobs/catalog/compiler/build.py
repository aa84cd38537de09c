"""The compiler, top to bottom."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from posixpath import commonpath, dirname
from typing import IO

from jobs.catalog.compiler import course, dojo, layout, limits, skill
from jobs.catalog.compiler.markdown import links_that_leave
from jobs.catalog.compiler.package import Package
from jobs.catalog.compiler.problems import PackageError, located
from jobs.catalog.compiler.tree import Tree, has_drive, sha256, without_secrets, write_zip
from jobs.catalog.compiler.unpack import unpacked
from jobs.catalog.messages import CompilePackage
from jobs.catalog.records import Listing, Manifest

# By the file that marks each format. The first one present wins.
_READERS: dict[str, Callable[[Tree, str], Package]] = {
    "skill.md": skill.read,
    "skill.yaml": dojo.read_skill,
    "skill.yml": dojo.read_skill,
    "course.json": dojo.read_course,
}


def build(payload: CompilePackage, upload: IO[bytes], artifact: IO[bytes], reserve: limits.Reserve) -> Listing:
    """Write the artifact and describe it. Raises `PackageError`."""
    with unpacked(upload, payload.source, reserve) as tree:
        package = read_package(tree)
        size = sum(file.size for file in package.files.values())
        limits.check_contents(len(package.files), size)  # with what was added
        _check_paths(package.files)
        advice = chain(
            _disagreements(package, payload),
            map(located, payload.warnings),
            package.warnings,
            links_that_leave(package.files),
        )
        warnings = list(islice(advice, limits.WARNINGS))
        if next(advice, None):
            warnings.append(f"there are more warnings than these {limits.WARNINGS}")
        reserve(size)
        write_zip(package.files, artifact)
    digest = sha256(artifact)
    manifest = Manifest(
        publisher=payload.publisher,
        name=payload.name,
        version=payload.version,
        kind=package.kind,
        title=package.title,
        description=package.description,
        tags=package.tags,
        digest=f"sha256:{digest}",
        artifact=payload.key(f"{digest}.zip"),
        files=sorted(package.files),
        warnings=warnings,
        lessons=package.lessons,
    )
    words = [package.description, package.title, *package.tags, *(lesson.title for lesson in package.lessons)]
    return Listing(manifest=manifest, text="\n\n".join([*words, package.body])[: limits.SEARCHED_CHARS])


def read_package(tree: Tree) -> Package:
    """Find the one package among these files, however it is wrapped, and read it."""
    root = _root(tree)
    paths = sorted(tree)
    left_out = [located(f"left out, since it is outside {root}", path) for path in paths if not path.startswith(root)]
    files = without_secrets({path.removeprefix(root): tree[path] for path in paths if path.startswith(root)}, left_out)

    marks = ((reader, path) for mark, reader in _READERS.items() for path in files if path.lower() == mark)
    reader, path = next(marks, (None, ""))
    package = reader(files, path) if reader else course.read(files)
    package.warnings += left_out
    return package


def _root(tree: Tree) -> str:
    if not tree:
        raise PackageError("the upload holds no files")
    roots = sorted(layout.roots(tree, lambda path: tree[path].open()))
    if len(roots) > 1:
        raise PackageError(f"the upload holds {len(roots)} packages ({', '.join(roots)}); publish each alone")
    folder = roots[0] if roots else commonpath([dirname(path) for path in tree])
    return f"{folder}/" if folder else ""


def _check_paths(files: Tree) -> None:
    for path in files:
        if layout.inside(path, files):
            raise PackageError("one of this path's folders is also a file", path)
        if has_drive(path):  # now that any wrapper folder is gone
            raise PackageError("on Windows, this path leaves the package", path)


def _disagreements(package: Package, payload: CompilePackage) -> Iterator[str]:
    for field in ("publisher", "name", "version"):
        own, given = getattr(package, field), getattr(payload, field)
        if own not in (None, given):
            yield located(f"the package gives its {field} as {own!r}, and is published under {given!r}")
