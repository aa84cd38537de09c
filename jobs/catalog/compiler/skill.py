"""Agent Skills: a `SKILL.md` and any other files."""

import re
from collections.abc import Iterator
from posixpath import basename
from typing import Any

import yaml

from jobs.catalog.compiler import front_matter, limits
from jobs.catalog.compiler.documents import Document, Fields, Text, child, descendants
from jobs.catalog.compiler.front_matter import FrontMatter
from jobs.catalog.compiler.package import Package
from jobs.catalog.compiler.problems import PackageError, located
from jobs.catalog.compiler.tree import File, Tree, read_text
from jobs.catalog.release import slug

SKILL_MD = "SKILL.md"

_STRING = "tag:yaml.org,2002:str"
_NUMBER = re.compile(r"[-+.\d][\w.+-]*")  # YAML 1.2 has numbers, such as 1e3, that PyYAML takes for text


class _Header(Fields):
    name: Text
    description: Text


def read(files: Tree, path: str) -> Package:
    text = read_text(files, path)
    if not (front := front_matter.split(text, path)):
        raise PackageError("there is no front matter; start with ---, then name and description, then ---", path, 1)
    fields = front.document.read(_Header)
    warnings = [*front.repairs, *_advice(fields, front), *long_description(fields.description, path)]
    warnings += [
        located("this nested skill is published as a plain file; to list it, publish it alone", other)
        for other in files
        if "/" in other and basename(other).lower() == "skill.md"
    ]

    repeats = list(_drop_repeated_keys(front.document))
    if repeats or not _installs_as_written(text, front):
        text = _strictly_written(front.document.root) + front.body
    files = {other: file for other, file in files.items() if other != path} | {SKILL_MD: File.of(text)}
    return Package(
        kind="skill",
        name=fields.name,
        title=fields.name,
        description=fields.description,
        body=front.body,
        files=files,
        warnings=warnings + repeats,
    )


def header(name: str, description: str) -> str:
    """Front matter that every installer reads."""
    fields = {"name": name, "description": description}
    pairs = [(yaml.ScalarNode(_STRING, key), yaml.ScalarNode(_STRING, text)) for key, text in fields.items()]
    return _strictly_written(yaml.MappingNode("tag:yaml.org,2002:map", pairs))


def long_description(description: str, file: str) -> Iterator[str]:
    if len(description) > limits.DESCRIPTION_CHARS:
        cause = f"the description has {len(description):,} characters; installers see {limits.DESCRIPTION_CHARS:,}"
        yield located(cause, file)


def _advice(fields: _Header, front: FrontMatter) -> Iterator[str]:
    document = front.document
    if slug(fields.name) != fields.name:
        cause = f"the name should be 1 to 64 of a-z, 0-9 and single inner hyphens, such as {slug(fields.name)}"
        yield located(cause, document.file, document.line("name"))
    if (node := child(document.root, "description")) and _is_plain(node):
        rest_of_line = front.yaml[node.end_mark.index :].partition("\n")[0]
        if rest_of_line.lstrip().startswith("#"):
            cause = "the description ends at the #, which starts a comment; put it in quotes to keep the rest"
            yield located(cause, document.file, node.end_mark.line + 1)


def _drop_repeated_keys(document: Document) -> Iterator[str]:
    for node in descendants(document.root):
        if isinstance(node, yaml.MappingNode):
            last = {str(key.value): (key, value) for key, value in node.value}
            for key, _ in node.value:
                if last[str(key.value)][0] is not key:
                    cause = f"{key.value} is given again below, and the later one is used"
                    yield located(cause, document.file, key.start_mark.line + 1)
            node.value = list(last.values())


def _installs_as_written(text: str, front: FrontMatter) -> bool:
    """Installers are stricter than PyYAML, and drop in silence a skill that they can't read."""
    if not text.replace("\r\n", "\n").startswith(f"---{front.yaml}---") or "\n---" in front.yaml:
        return False
    for name in _Header.model_fields:
        node = child(front.document.root, name)
        if not node or node.tag != _STRING or (_is_plain(node) and _NUMBER.fullmatch(node.value)):
            return False
    return all(_is_laid_out_strictly(node, front.yaml) for node in descendants(front.document.root))


def _is_laid_out_strictly(node: yaml.Node, source: str) -> bool:
    """Further lines of what is quoted or bracketed must be indented, and a comment needs a space before it."""
    start, end = node.start_mark.index, node.end_mark.index
    if not (getattr(node, "flow_style", None) or getattr(node, "style", None) in ("'", '"')):
        return not re.match(r"[|>][-+\d]*#", source[start : start + 4])
    first, *others = source[start - node.start_mark.column : end].split("\n")
    margin = first[: len(first) - len(first.lstrip(" -"))].replace("-", " ") + " "
    return source[end : end + 1] != "#" and all(line.startswith(margin) for line in others if line)


def _is_plain(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style


def _strictly_written(root: Any) -> str:
    for name in _Header.model_fields:
        if isinstance(node := child(root, name), yaml.ScalarNode):
            node.tag, node.style = _STRING, '"'
    return f"---\n{yaml.serialize(root, allow_unicode=True, width=limits.TEXT_BYTES)}---\n"
