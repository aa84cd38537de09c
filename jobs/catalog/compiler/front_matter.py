"""The YAML at the top of a Markdown file, as people really write it."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

import yaml
from pydantic_core import from_json

from jobs.catalog.compiler import limits
from jobs.catalog.compiler.documents import BadSyntax, Document, child, parse_yaml
from jobs.catalog.compiler.problems import PackageError, located

_OPENING = re.compile(r"(?P<comments>(?>\s*<!--.*?-->)*+)\s*---+[ \t]*(?=[\r\n])", re.DOTALL)
_CLOSING = re.compile(r"[\r\n](---+|\.\.\.)[ \t]*(\r\n|\r|\n|\Z)")
_NEWLINE = re.compile(r"\r\n?")
# Invisible to an author, and an error to PyYAML: pasted line separators, and tabs on an empty line.
_STRAY_SPACE = re.compile(r"[\x85\u2028\u2029]|(?<=\n) *\t[ \t]*+(?=\n)")
# `key: value`, with any further lines that are indented under it; a description that starts below its key; a list item.
_FIELD = re.compile(
    r"""^(?P<indent> *)(?P<lead>[\w.-]+:[ \t]+|description: *\n +(?!- )|- +(?=["'@`*]))"""
    r"(?P<value>\S.*(\n+(?P=indent) +\S.*)*)",
    re.MULTILINE,
)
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
    if not _is_sound(source):
        source = _FIELD.sub(lambda field: _quoted_if_needed(field, file, repairs), source)
    body = text[closing.end() :]
    if opening["comments"]:
        repairs.append(located("installers need the front matter first; put this comment below it", file, 1))
        body = f"{opening['comments'].strip()}\n\n{body}"
    return FrontMatter(parse_yaml(source, file), source, body, repairs)


def _quoted_if_needed(field: re.Match[str], file: str, repairs: list[str]) -> str:
    """`description: Use when: totals differ` is not YAML, but what it means is plain."""
    value = field["value"].rstrip()
    closer = _CLOSERS.get(value[0])
    unclear = value[0] in "|>" or _MISPLACED_FIELD.search(value) or (closer and closer not in value[1:])
    if unclear or re.fullmatch(r"\*[\w-]+", value) or _is_sound(field[0]):
        return field[0]
    line = field.string.count("\n", 0, field.start()) + 1
    lead = field["lead"].strip()
    what = "this item" if lead == "-" else lead.removesuffix(":")
    repairs.append(located(f"{what} is not valid YAML, and was read as text; put it in quotes", file, line))
    text = json.dumps(" ".join(_unquoted(value).split()), ensure_ascii=False)
    return f"{field['indent']}{lead} {text}" + "\n" * field[0].count("\n")


def _unquoted(value: str) -> str:
    if value[0] not in "\"'" or value[-1] != value[0] or _OPENS_WITH_A_QUOTATION.match(value):
        return value
    with suppress(ValueError):
        return str(from_json(value))  # JSON escapes an emoji in two halves, which libyaml refuses
    return value[1:-1]  # there are more of the same quotes inside


def _is_sound(text: str) -> bool:
    """Whether it is YAML, with any description as text: `description: [TODO: say more]` would be a list."""
    try:
        document = parse_yaml(text, "")
    except PackageError as error:
        return not isinstance(error, BadSyntax)
    is_nested = text.startswith(" ")  # in another field, where a description may be anything
    return is_nested or not isinstance(child(document.root, "description"), yaml.CollectionNode)
