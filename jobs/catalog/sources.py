"""Finding the packages on an author's disk, and naming them."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from ackline import InvalidInput
from jobs.catalog import folders
from jobs.catalog.compiler import layout, limits, tree
from jobs.catalog.compiler.build import read_package
from jobs.catalog.compiler.problems import PackageError
from jobs.catalog.compiler.unpack import ARCHIVES, unpacked
from jobs.catalog.records import Kind
from jobs.catalog.release import Release, slug

DEFAULT_VERSION = "1.0.0"


@dataclass(frozen=True)
class Source:
    """A folder, an archive or a single file. Only Dojo manifests state a version and a publisher."""

    path: Path
    name: str
    version: str | None = None
    publisher: str | None = None
    kind: Kind | None = None
    warnings: tuple[str, ...] = ()  # of what its upload will leave out

    def release(self, publisher: str | None = None) -> Release:
        if not (publisher := publisher or self.publisher):
            raise InvalidInput(f"{self.path} names no publisher; give one with --publisher")
        try:
            return Release.of(publisher, self.name, self.version or DEFAULT_VERSION)
        except InvalidInput as error:
            raise InvalidInput(f"{self.path}: {error}") from None

    def write(self, upload: IO[bytes]) -> str:
        """Write the upload, and give the suffix for its key."""
        try:
            if self.path.is_dir():
                files, _ = folders.read(self.path)
                tree.write_zip(files, upload)
                return ".zip"
            limits.check_upload(self.path.stat().st_size)
            with self.path.open("rb") as file:
                shutil.copyfileobj(file, upload)
        except OSError as error:
            raise PackageError(error.strerror or str(error), str(error.filename or self.path)) from None
        return ".tar.gz" if self.path.name.endswith(".tar.gz") else self.path.suffix


def find_packages(paths: Iterable[Path | str], version: str | None = None) -> list[Source]:
    """Each path is a package, or a tree to look through. `version` replaces their own."""
    found: dict[Path, Source] = {}
    for given in map(Path, paths):
        if not (given.is_dir() or given.is_file()):
            raise InvalidInput(f"there is no file or folder {given}")
        for path in _packages_in(given) if given.is_dir() else [given]:
            original = _original(path)
            if original.resolve() not in found:
                found[original.resolve()] = _identify(original)
    skills = {source.name for source in found.values() if source.kind == "skill"}
    sources = []
    for source in found.values():
        twin = source.kind == "course" and source.name in skills  # Dojo gives a skill and its course one id
        name = f"{source.name}-course" if twin else source.name
        sources.append(replace(source, name=name, version=version or source.version))
    return list(_distinct(sources))


def _packages_in(folder: Path) -> list[Path]:
    files = list(folders.walk(folder))
    roots = layout.roots([file for file in files if (folder / file).is_file()], lambda file: (folder / file).open("rb"))
    loose = [file for file in files if not layout.inside(file, roots)]
    archives = [file for file in loose if file.lower().endswith(ARCHIVES)]
    linked = [file for file in loose if (folder / file / "SKILL.md").is_file()]  # as installers link skills
    if found := sorted([*roots, *archives, *linked]):
        return [folder / path for path in found]
    if layout.lesson_files(files):
        return [folder]
    raise InvalidInput(f"there is no package in {folder}: {layout.EXPECTED}")


def _original(path: Path) -> Path:
    """A folder that holds only a link to a SKILL.md stands for that skill. Repositories keep one for each agent."""
    link = path / "SKILL.md"
    if link.is_symlink() and link.is_file() and link.resolve().name == link.name and len([*folders.walk(path)]) == 1:
        return link.resolve().parent
    return path


def _identify(path: Path) -> Source:
    """By what the package says of itself. If it can't be read, its job will say why."""
    warnings: list[str] = []
    try:
        if path.is_dir():
            files, warnings = folders.read(path)
            package = read_package(files)
        else:
            with path.open("rb") as file, unpacked(file, path.name) as files:
                package = read_package(files)
    except (PackageError, OSError):
        return Source(path, slug(_place(path)[-1]))
    name = package.name if package.name and re.search("[A-Za-z0-9]", package.name) else _place(path)[-1]
    return Source(
        path, slug(name), package.version, package.publisher, package.kind, tuple(warnings[: limits.WARNINGS + 1])
    )


def _place(path: Path) -> list[str]:
    """The folders that lead to a package, ending with what it is called on disk."""
    *parents, last = Path(os.path.normpath(path.absolute())).parts
    if last.lower() in layout.MANIFESTS:
        return parents
    return [*parents, last if path.is_dir() else Path(last.removesuffix(".gz")).stem]


def _distinct(sources: list[Source]) -> Iterator[Source]:
    """Packages that claim one name and version go by their folder's or file's name, then their parents' too."""
    claims = Counter(map(_claim, sources))
    taken = {claim for claim, count in claims.items() if count == 1}
    for source in sources:
        if claims[_claim(source)] > 1:
            place = _place(source.path)
            names = (slug("-".join(place[-depth:])) for depth in range(1, len(place) + 1))
            renamed = (replace(source, name=name) for name in names)
            source = next((other for other in renamed if _claim(other) not in taken), source)
            taken.add(_claim(source))
        yield source


def _claim(source: Source) -> tuple[str, str]:
    return source.name, source.version or DEFAULT_VERSION
