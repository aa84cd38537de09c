"""How the compiler speaks to an author: file, line and cause."""

_MOST_CHARS = 600


class PackageError(Exception):
    """The author's mistake, which no retry can mend."""

    def __init__(self, cause: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(located(cause, file, line))


def located(cause: str, file: str | None = None, line: int | None = None) -> str:
    """`SKILL.md, line 3: cause`, short and printable, whatever the author's text in it."""
    place = f"{file}, line {line}" if line else file
    text = f"{place}: {cause}" if place else cause
    if len(text) > _MOST_CHARS:
        text = f"{text[: _MOST_CHARS // 2]}…{text[-_MOST_CHARS // 2 :]}"
    return printable(text)


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
