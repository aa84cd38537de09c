"""Search results, as `search` and `demo` show them."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.text import Text

from ackline.cli.terminal import inert
from ackline.model.search import Hit


def listing(hits: Sequence[Hit], width: int) -> Iterator[Text]:
    """Lines: each hit's title and key, then the first line of its text."""
    for rank, hit in enumerate(hits, 1):
        number, key = f"{rank}. ", _first_line(hit.key)
        title = _first_line(hit.title)
        yield Text.assemble(number, (title or key, "bold"), (f"  {key}" if title else "", "dim"))
        for line in textwrap.wrap(_first_line(hit.excerpt), max(20, width - len(number))):
            yield Text(" " * len(number) + line)


def _first_line(text: str) -> str:
    return inert(text.strip().partition("\n")[0].rstrip())
