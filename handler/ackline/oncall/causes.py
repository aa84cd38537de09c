"""Telling which deaths have the same cause, when their messages differ by ids, numbers and names."""

import re
from functools import lru_cache
from http import HTTPStatus

from ackline.model.row import Row
from ackline.model.text import digest

ID_CHARS = 8
_BLANK = "*"
_PATTERN_CHARS = 200

# What these errors quote is a name from the code, which tells one bug from another. Others quote data.
_QUOTE_CODE = ("KeyError", "AttributeError", "NameError", "TypeError", "ImportError", "ModuleNotFoundError")
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']{0,300}'|"[^"]{0,300}")(?!\w)""")
_STATUS = re.compile(
    r"\b((?i:(?:http(?:/[\d.]+| error)?|status(?:[ _]code)?)[ :=]{1,3}[1-5]\d\d\b)|(?=\d{3} )(?:"
    + "|".join(f"{status.value} {re.escape(status.phrase)}" for status in HTTPStatus)
    + "))"
)
_WORD = re.compile(r"(?P<site>\w+://[\w.-]+)[^\s'\"]*|(?:(?<!\w)[-/])?\w(?:[\w@%+/.-]*\w)?")
_DATA = re.compile(r"[\d@/]|(?<![a-z])[a-f]{6,}(?![a-z])", re.IGNORECASE)
_RUN = re.compile(r"\*(?:[\s,:]*\*)+")


def cause_id(row: Row) -> str:
    """The same in every process, so it can be passed from a summary to a replay."""
    error = row.error.type if row.error else ""
    return digest(row.type or "", row.reason or "", error, pattern(row))[:ID_CHARS]


def pattern(row: Row) -> str:
    """The error's message, with a star for each part that is likely to differ from job to job."""
    return _pattern(row.error.type, row.error.message) if row.error else ""


@lru_cache(maxsize=1024)
def _pattern(error: str, message: str) -> str:
    # A 404 and a 503 are different problems, so an HTTP status is the one number that counts.
    parts = _STATUS.split(message.replace("\0", " "))
    text, statuses = "\0".join(parts[::2]), parts[1::2]
    if error not in _QUOTE_CODE:
        text = _QUOTED.sub(lambda found: found[0] if "\0" in found[0] else f"'{_BLANK}'", text)
    text = _RUN.sub(_BLANK, _WORD.sub(_blanked, text))
    text = re.sub("\0", lambda _: statuses.pop(0), text)
    return " ".join(text.split())[:_PATTERN_CHARS]


def _blanked(found: re.Match[str]) -> str:
    if site := found["site"]:
        return re.sub(r"\d+", _BLANK, site) + (f"/{_BLANK}" if site != found[0] else "")
    return _BLANK if _DATA.search(found[0]) or _is_random(found[0].rpartition("_")[2]) else found[0]


def _is_random(word: str) -> bool:
    """An id of letters alone has far more capitals than a name in camel case does."""
    return len(word) >= 12 and not word.isupper() and sum(map(str.isupper, word)) > len(word) / 4
