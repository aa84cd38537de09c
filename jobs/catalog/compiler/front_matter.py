"""The YAML at the top of a Markdown file, as people really write it."""

import json
import re
from typing import NamedTuple

from jobs.catalog.compiler import limits
from jobs.catalog.compiler.documents import BadSyntax, Document, parse_yaml
from jobs.catalog.compiler.problems import PackageError, located

_OPENING = re.compile(r"\s*---+[ \t]*(?=[\r\n])")
_CLOSING = re.compile(r"[\r\n](---+|\.\.\.)[ \t]*(\r\n|\r|\n|\Z)")
_NEWLINE = re.compile(r"\r\n?")
# Invisible to an author, and an error to PyYAML: pasted line separators, and tabs on an empty line.
_STRAY_SPACE = re.compile(r"[\x85\u2028\u2029]|(?<=\n) *\t[ \t]*+(?=\n)")
# `key: value`, with any further lines that are indented under it.
_FIELD = re.compile(r"^(?P<indent> *)(?P<key>[\w.-]+):[ \t]+(?P<value>\S.*(\n+(?P=indent) +\S.*)*)", re.MULTILINE)
_MISPLACED_FIELD = re.compile(r"\n +[a-z][\w-]*:\s")
_OPENS_WITH_A_QUOTATION = re.compile(r"""("[^"]*[^"\s]"|'[^']*[^'\s]')[\s,;:]""")
_CLOSERS = {'"': '"', "'": "'", "[": "]", "{": "}"}


class FrontMatter(NamedTuple):
    document: Document  # its lines are the file's
    yaml: str  # as parsed, after any repair
    body: str
    repairs: list[str]


def split(text: str, file: str) -> FrontMatter | None:
    if not (opening := _OPENING.match(text)):
        return None
    first_line = _NEWLINE.sub("\n", opening[0]).count("\n") + 1
    if not (closing := _CLOSING.search(text, opening.end())):
        raise PackageError("the front matter is never closed; end it with a line of ---", file, first_line)
    if closing.start() > limits.FRONT_MATTER_CHARS:
        raise PackageError(f"the front matter is over the limit of {limits.FRONT_MATTER_CHARS:,} characters", file)

    inner = _NEWLINE.sub("\n", text[opening.end() : closing.start() + 1])
    source = "\n" * (first_line - 1) + _STRAY_SPACE.sub(" ", inner)
    repairs: list[str] = []
    try:
        document = parse_yaml(source, file)
    except BadSyntax:
        source = _FIELD.sub(lambda field: _quoted_if_needed(field, file, repairs), source)
        document = parse_yaml(source, file)
    return FrontMatter(document, source, text[closing.end() :], repairs)


def _quoted_if_needed(field: re.Match[str], file: str, repairs: list[str]) -> str:
    """`description: Use when: totals differ` is not YAML, but what it means is plain."""
    value = field["value"].rstrip()
    closer = _CLOSERS.get(value[0])
    unclear = value[0] in "|>" or _MISPLACED_FIELD.search(value) or (closer and closer not in value[1:])
    if unclear or re.fullmatch(r"\*[\w-]+", value) or _is_yaml(field[0]):
        return field[0]
    if value[0] in "\"'" and value[-1] == value[0] and not _OPENS_WITH_A_QUOTATION.match(value):
        value = value[1:-1]  # quoted already, with more of the same quotes inside
    line = field.string.count("\n", 0, field.start()) + 1
    repairs.append(located(f"{field['key']} is not valid YAML, and was read as text; put it in quotes", file, line))
    text = json.dumps(" ".join(value.split()), ensure_ascii=False)
    return f"{field['indent']}{field['key']}: {text}" + "\n" * field[0].count("\n")


def _is_yaml(text: str) -> bool:
    try:
        parse_yaml(text, "")
    except PackageError as error:
        return not isinstance(error, BadSyntax)
    return True
