"""Plain text, as FTS5 needs it for storing and for matching."""

import re
import unicodedata
from itertools import pairwise

_MOST_TERMS = 200
_EMOJI_MARKS = "\ufe0e\ufe0f\u20e3"

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: scripts in which spaces don't mark off each word.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af]+)"
)
_FILLER = re.compile(
    "a|about|an|and|are|as|at|be|by|can|do|does|for|from|how|i|if|in|into|is|it|its|me|my|of|on|or|our|s|should|so"
    "|t|that|the|their|them|this|to|us|we|what|when|which|who|why|will|with|you|your",
    re.IGNORECASE,
)


def spaced(text: str) -> str:
    """`text` with each character of an unspaced script as a word of its own."""
    return _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", _letters(text))


def any_of(query: str) -> str:
    """An FTS5 expression for any of the query's words; empty if it has none. Only quoted letters and digits get in."""
    words = _UNSPACED.sub(r" \1 ", _letters(query)).split()
    telling = [word for word in words if not _FILLER.fullmatch(word)] or words
    terms = dict.fromkeys(term for word in telling for term in _terms(word.lower()))
    return " OR ".join(list(terms)[:_MOST_TERMS])


def _terms(word: str) -> list[str]:
    if len(word) > 1 and _UNSPACED.match(word):
        return [f'"{first} {second}"' for first, second in pairwise(word)]
    # "postgres" also finds "PostgreSQL", and a whole word, matching both terms, ranks higher.
    return [f'"{word}"', f'"{word}"*'] if len(word) > 3 else [f'"{word}"']


def _letters(text: str) -> str:
    """Everything else becomes a space. FTS5's own tables are old, and would take a recent emoji for a letter."""
    text = unicodedata.normalize("NFKC", text)
    others = (char for char in set(text) if unicodedata.category(char)[0] not in "LNM" or char in _EMOJI_MARKS)
    return text.translate(dict.fromkeys(map(ord, others), " "))
