"""Search results, as `search` and `demo` show them."""

from collections.abc import Sequence

from rich.console import Group
from rich.padding import Padding
from rich.text import Text

from ackline.cli.terminal import inert
from ackline.model.search import Hit


def listing(hits: Sequence[Hit]) -> Group:
    parts: list[Text | Padding] = []
    for rank, hit in enumerate(hits, 1):
        title = _line(hit.title or hit.key)
        parts.append(Text.assemble(f"{rank}. ", (title, "bold"), (f"  {_line(hit.key)}" if hit.title else "", "dim")))
        parts.append(Padding(Text(_line(hit.excerpt)), (0, 0, 0, len(f"{rank}. ")), expand=False))
    return Group(*parts)


def _line(text: str) -> str:
    return inert(" ".join(text.split()))
