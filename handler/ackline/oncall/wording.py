"""Text for people. It imports nothing heavy, since `ackline --help` loads it."""

import re

# What a terminal or a browser acts on: controls other than newline and tab, bidirectional overrides, lone surrogates.
ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
