"""The most that a package may be. docs/catalog.md states these."""

from collections.abc import Callable

from jobs.catalog.compiler.problems import PackageError

Reserve = Callable[[int], None]  # told of bytes before they go to the temporary folder; it raises if they may not

KIB = 1024
MIB = 1024 * KIB

# What the `skills` client will install.
FILES = 1000
UNPACKED_BYTES = 50 * MIB
DESCRIPTION_CHARS = 1024

UPLOAD_BYTES = 64 * MIB
ENTRIES = 20_000  # in an archive, counting folders and clutter
PATH_BYTES = 1024
TEXT_BYTES = 4 * MIB  # a file that is parsed, and all of a course's lessons together
LESSON_BYTES = 512 * KIB
MARKDOWN_PIECES = 100_000  # in one file: each tag and each run of text
FRONT_MATTER_CHARS = 64 * KIB
YAML_DEPTH = 32
YAML_VALUES = 10_000
YAML_ALIASES = 40  # counting those within whatever an alias repeats
SEARCHED_CHARS = 50_000
WARNINGS = 50


def check_upload(size: int) -> None:
    if size > UPLOAD_BYTES:
        raise PackageError(f"the upload is over the limit of {UPLOAD_BYTES // MIB} MiB")


def check_contents(files: int, size: int) -> None:
    if files > FILES:
        raise PackageError(f"the package is over the limit of {FILES:,} files")
    if size > UNPACKED_BYTES:
        raise PackageError(f"the package is over the limit of {UNPACKED_BYTES // MIB} MiB unpacked")
