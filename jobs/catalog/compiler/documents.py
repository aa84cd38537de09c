"""Reading authors' YAML and JSON within limits, and saying on which line a field is wrong."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import from_json

from jobs.catalog.compiler import limits
from jobs.catalog.compiler.problems import PackageError

_CAUSES = {
    "missing": "is missing",
    "string_too_short": "is empty",
    "too_short": "is empty",
    "string_type": "must be text",
    "list_type": "must be a list",
    "tuple_type": "must be a list",
    "model_type": "must be a set of fields",
}


class Fields(BaseModel):
    """The fields that the catalog reads from a file. Authors may add others."""

    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: object) -> object:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


def _listed(value: object) -> object:
    return [part for part in value.split(",") if part.strip()] if isinstance(value, str) else value


Text = Annotated[str, Field(min_length=1)]
# A list, or "one, two".
Words = Annotated[tuple[str, ...], Field(max_length=limits.FILES, fail_fast=True), BeforeValidator(_listed)]
F = TypeVar("F", bound=Fields)


class BadSyntax(PackageError):
    """Not YAML at all, as opposed to past a limit."""


@dataclass(frozen=True)
class Document:
    file: str
    root: yaml.Node | None

    def read(self, model: type[F]) -> F:
        try:
            return model.model_validate({} if self.root is None else _value(self.root))
        except ValidationError as error:
            raise self.mistake(error) from None

    def mistake(self, error: ValidationError) -> PackageError:
        first = error.errors()[0]
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
        cause = _CAUSES.get(first["type"], f"is wrong: {first['msg']}")
        return PackageError(f"{field or 'the content'} {cause}", self.file, self.line(*first["loc"]))

    def line(self, *path: str | int) -> int | None:
        """Where the field is, or else the nearest one that should hold it."""
        node = self.root
        for part in path:
            node = child(node, part) or node
        return node.start_mark.line + 1 if node else None


def child(node: yaml.Node | None, key: str | int) -> yaml.Node | None:
    if isinstance(node, yaml.MappingNode):
        return next((value for name, value in reversed(node.value) if name.value == key), None)
    return node.value[key] if isinstance(node, yaml.SequenceNode) and isinstance(key, int) else None


def descendants(node: yaml.Node | None) -> Iterator[yaml.Node]:
    if node:
        yield node
    if isinstance(node, yaml.CollectionNode):
        for item in node.value:
            for part in item if isinstance(item, tuple) else [item]:
                yield from descendants(part)


def parse_yaml(text: str, file: str) -> Document:
    try:
        _check_limits(yaml.parse(text, yaml.CSafeLoader), file)
        documents = [node for node in yaml.compose_all(text, yaml.CSafeLoader) if node.value != ""]
    except yaml.MarkedYAMLError as error:
        if "nesting" in (error.problem or ""):  # libyaml looks ahead, and meets its own far higher limit first
            raise _over(limits.YAML_DEPTH, "levels of nesting", file, error.problem_mark) from None
        # An unclosed quote or bracket is noticed lines later than it was opened.
        opened = any(word in (error.context or "") for word in ("quoted", "flow", "simple key"))
        mark = error.context_mark if opened else error.problem_mark
        line = mark.line + 1 if mark else 1
        cause = _invisible_cause(text, line) or " ".join(filter(None, [error.problem, error.context]))
        raise BadSyntax(f"this is not valid YAML: {cause}", file, line) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise BadSyntax(f"this is not valid YAML: {error.reason}", file, line) from None
    if len(documents) > 1:
        raise BadSyntax("a second YAML document starts here", file, documents[1].start_mark.line + 1)
    return Document(file, documents[0] if documents else None)


def _invisible_cause(text: str, line: int) -> str | None:
    before, here = ["", *text.split("\n", line), ""][line - 1 : line + 1]
    if re.match(" *\t", here):
        return "it is indented with a tab; use spaces"
    return "there is a no-break space here; type a plain one" if "\xa0" in before + here else None


def read_json(text: str, file: str, model: type[F]) -> F:
    try:
        return model.model_validate(from_json(text))
    except ValidationError as error:
        document = Document(file, None)
        with suppress(PackageError):  # JSON is nearly always YAML too, whose parser knows lines
            document = parse_yaml(text, file)
        raise document.mistake(error) from None
    except ValueError as error:
        cause, _, place = str(error).rpartition(" at line ")
        raise PackageError(f"this is not valid JSON: {cause}", file, int(place.split()[0])) from None


def _check_limits(events: Iterable[Any], file: str) -> None:
    """On the stream of events, before anything is built."""
    unclosed: list[tuple[str | None, float]] = []  # each collection's anchor, and the aliases before it
    within: dict[str | None, float] = {}  # the aliases inside each anchor
    aliases: float = 0
    for count, event in enumerate(events):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, aliases))
            within[event.anchor] = float("inf")  # an alias to it from inside would never end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            within[anchor] = aliases - before
        elif isinstance(event, yaml.AliasEvent):
            aliases += 1 + within.get(event.anchor, 0)
        for found, most, what in (
            (len(unclosed), limits.YAML_DEPTH, "levels of nesting"),
            (aliases, limits.YAML_ALIASES, "aliases"),
            (count, limits.YAML_VALUES, "values"),
        ):
            if found > most:
                raise _over(most, what, file, event.start_mark)


def _over(most: int, what: str, file: str, mark: Any) -> PackageError:
    return PackageError(f"the YAML is over the limit of {most:,} {what}", file, mark.line + 1)


def _value(node: yaml.Node) -> Any:
    """Scalars stay text, so that version 1.10 is not 1.1 and a title of `No` is not false."""
    if isinstance(node, yaml.SequenceNode):
        return [_value(item) for item in node.value if not item.tag.endswith(":null")]
    if not isinstance(node, yaml.MappingNode):
        return None if node.tag.endswith(":null") else node.value
    fields = {key.value: _value(value) for key, value in node.value if isinstance(key, yaml.ScalarNode)}
    merged = fields.pop("<<", [])
    for defaults in merged if isinstance(merged, list) else [merged]:
        if isinstance(defaults, dict):
            fields = defaults | fields
    return fields
