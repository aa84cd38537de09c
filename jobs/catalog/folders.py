"""Reading an author's folder, in which links are ordinary. An upload never holds one."""

import io
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from jobs.catalog.compiler import layout
from jobs.catalog.compiler.problems import PackageError, located
from jobs.catalog.compiler.tree import File, Tree, collect, is_clutter, is_secret, without_secrets


def walk(folder: Path) -> Iterator[str]:
    """The paths of a folder's files and links, without clutter."""
    for parent, folders, files in os.walk(folder, onerror=_unreadable):
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        links = [name for name in folders if Path(parent, name).is_symlink()]
        for name in sorted(files + links):
            if not is_clutter(name):
                yield Path(parent, name).relative_to(folder).as_posix()


def _unreadable(error: OSError) -> None:
    raise PackageError(str(error.strerror), error.filename)


def read(folder: Path) -> tuple[Tree, list[str]]:
    """The files to upload, and a warning for each that is left out. A link becomes a copy of what it points to."""
    root = folder.resolve()
    warnings: list[str] = []

    def entries(real: Path, prefix: str = "") -> Iterator[tuple[str, File]]:
        for name in walk(real):
            path, target = prefix + name, Path(os.path.realpath(real / name))  # `resolve` raises on a loop
            if (real / name).is_symlink() and (why := _unfollowed(path, target, root, nested=bool(prefix))):
                warnings.append(located(f"left out, since it is a link {why}; put a copy in its place", path))
            elif target.is_dir():
                yield from entries(target, f"{path}/")
            else:
                facts = target.stat()
                yield path, File(facts.st_size, partial(io.FileIO, target), facts.st_mode)

    return without_secrets(collect(entries(root)), warnings), warnings


def _unfollowed(path: str, target: Path, root: Path, *, nested: bool) -> str | None:
    """A cloned repository's link could name any file on this machine, and following it would publish that file."""
    if not target.exists():
        return "to nothing"
    if path.lower() == "skill.md" and layout.is_markdown(target.name):
        return None  # it is published only if it is a skill
    if not target.is_relative_to(root):
        return "that leaves the package"
    if is_secret(target.name) or any(map(is_clutter, target.relative_to(root).parts)):
        return "to something that is never published"
    if target.is_dir() and (nested or (root / path).is_relative_to(target)):
        return "that could lead round in a circle"
    return None
