"""Markdown: lessons as HTML that is safe to serve, and links that won't survive installing."""

import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from html import escape
from itertools import pairwise
from posixpath import dirname, join, normpath, splitext
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from jobs.catalog.compiler import layout, limits
from jobs.catalog.compiler.problems import PackageError, located
from jobs.catalog.compiler.tree import Tree

_PAGE = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src * data:; base-uri 'none'">
<meta name="viewport" content="width=device-width">
<title>{title}</title>
{body}"""

# An author's own HTML is shown as text, but for these tags, which can do nothing without attributes.
_HARMLESS = re.compile(r"&lt;(/?(?:b|br|code|details|em|i|kbd|mark|strong|sub|summary|sup|u)) ?/?&gt;", re.IGNORECASE)
_COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)
_CALLOUT = re.compile(r":{3,}+\s*+(?:\{\s*\.)?(?P<kind>[A-Za-z][\w-]*)?.*")
_IMAGE_OPTIONS = re.compile(r"""\{(?:[^{}]*?\balt=(['"])(?P<alt>.*?)\1)?[^{}]*\}""")


def _callout(state: StateBlock, line: int, _end: int, silent: bool) -> bool:
    """Pandoc's fenced divs, in which Carpentries lessons keep objectives, challenges and solutions."""
    fence = _CALLOUT.fullmatch(state.src, state.bMarks[line] + state.tShift[line], state.eMarks[line])
    if fence and not silent:
        state.push("callout", "div", 0).info = fence["kind"] or ""
        state.line = line + 1
    return bool(fence)


def _stop_runaway(state: StateBlock | StateInline, *_: Any) -> bool:
    """Each piece of markup takes far more memory than its text, and a small table can imply many empty cells."""
    if isinstance(state, StateBlock):
        state.env["pieces"] = len(state.tokens)
    else:
        state.env["pieces"] += 1  # every block has been read by now
    if state.env["pieces"] > limits.MARKDOWN_PIECES:
        raise PackageError("there is too much markup for one page; split it", state.env["path"])
    return False


def _render_callout(_renderer: Any, tokens: Sequence[Token], at: int, _options: Any, env: dict[str, int]) -> str:
    if kind := tokens[at].info:
        env["callouts"] += 1
        return f'<div class="{escape(kind)}">\n'
    if env["callouts"]:
        env["callouts"] -= 1
        return "</div>\n"
    return ""


def _render_html(_renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    return _HARMLESS.sub(r"<\1>", escape(_COMMENT.sub("", tokens[at].content)))


_markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_markdown.block.ruler.before("table", "runaway", _stop_runaway)
_markdown.inline.ruler.before("text", "runaway", _stop_runaway)
_markdown.block.ruler.before("fence", "callout", _callout, {"alt": ["paragraph", "blockquote", "list"]})
_markdown.add_render_rule("callout", _render_callout)
_markdown.add_render_rule("html_block", _render_html)
_markdown.add_render_rule("html_inline", _render_html)
_markdown.parse("a", {})  # it builds its rule tables on first use, which two threads must not do at once


def _parse(text: str, path: str) -> list[Token]:
    tokens = _markdown.parse(text, {"path": path})
    # One long address can be referred to any number of times.
    addresses = (value for block in tokens for token in block.children or () for value in token.attrs.values())
    if sum(len(str(address)) for address in addresses) > 10 * len(text):
        raise PackageError("the links would make the page over ten times the size of its source", path)
    return tokens


def html_path(path: str) -> str:
    return f"{splitext(path)[0]}.html"


def page(title: str, text: str, path: str, lessons: Container[str]) -> str:
    """markdown-it itself refuses `javascript:` and the like in links."""
    tokens = _parse(text, path)
    for block in tokens:
        inline = block.children or []
        for token, following in zip(inline, [*inline[1:], None], strict=False):
            if token.type == "link_open":
                _point_at_page(token, path, lessons)
            elif token.type == "image" and following and following.type == "text":
                _take_alt(token, following)
    env = {"callouts": 0}
    body = _markdown.renderer.render(tokens, _markdown.options, env) + "</div>\n" * env["callouts"]
    heading = "" if tokens and tokens[0].tag == "h1" else f"<h1>{escape(title)}</h1>\n"
    return _PAGE.format(title=escape(title), body=heading + body)


def _point_at_page(link: Token, path: str, lessons: Container[str]) -> None:
    target, mark, fragment = str(link.attrs["href"]).partition("#")
    if _resolved(target, path) in lessons:
        link.attrs["href"] = html_path(target) + mark + fragment


def _take_alt(image: Token, following: Token) -> None:
    """Pandoc's `![](figure.svg){alt='…'}`."""
    if options := _IMAGE_OPTIONS.match(following.content[:2000]):
        following.content = following.content[options.end() :]
        if options["alt"]:
            image.children = [Token("text", "", 0, content=options["alt"])]


def first_text(text: str, path: str, tag: str) -> str | None:
    """The words of the first paragraph ("p") or heading ("h1")."""
    tokens = _parse(text[: limits.FRONT_MATTER_CHARS], path)
    for opening, content in pairwise(tokens):
        if opening.tag == tag and opening.level == 0 and content.children:
            kept = [token for token in content.children if token.type in ("text", "code_inline", "softbreak")]
            if words := "".join(token.content or " " * (token.type == "softbreak") for token in kept).strip():
                return words
    return None


def links_that_leave(files: Tree) -> Iterator[str]:
    """Only advice, so it reads no more Markdown than a course may hold."""
    budget = limits.TEXT_BYTES
    for path, file in sorted(files.items()):
        if not layout.is_markdown(path) or file.size > min(budget, limits.LESSON_BYTES):
            continue
        with file.open() as source:
            text = source.read(limits.LESSON_BYTES).decode(errors="replace")
        if "../" * (path.count("/") + 1) not in text:
            continue
        budget -= file.size
        with suppress(PackageError):
            for line, target in _links(_parse(text, path)):
                if _resolved(target, path).partition("/")[0] == "..":
                    yield located(f"the link to {target} leaves the package, so it will be broken", path, line)


def _links(tokens: list[Token]) -> Iterator[tuple[int, str]]:
    for block in tokens:
        line = block.map[0] + 1 if block.map else 1
        for token in block.children or ():
            line += token.type in ("softbreak", "hardbreak")
            if target := token.attrs.get("href") or token.attrs.get("src"):
                yield line, str(target)


def _resolved(target: str, path: str) -> str:
    return normpath(join(dirname(path), unquote(target)))
