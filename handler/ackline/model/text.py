"""Making other people's text safe to store and send."""

import hashlib
import re

from ackline.model import limits
from ackline.model.errors import InvalidInput

# Valid in JSON, and refused by SQS.
_NONCHARACTERS = re.compile("[\ufffe\uffff]")


def clip(text: str, most: int) -> str:
    """Valid Unicode of at most `most` characters. The middle goes, since both ends of an error matter."""
    if len(text) > most:
        text = text[:most] + text[-most:]
    text = text.encode(errors="backslashreplace").decode()
    if len(text) <= most:
        return text
    half = (most - 5) // 2
    return f"{text[:half]} […] {text[-half:]}"


def size(text: str) -> int:
    """Length in UTF-8."""
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def sendable(json_text: str) -> str:
    """The same JSON, in characters that SQS accepts."""
    if json_text.isascii():
        return json_text
    return _NONCHARACTERS.sub(lambda found: f"\\u{ord(found[0]):04x}", json_text)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]


def is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= limits.NAME_CHARS and value.isprintable()


def checked_name(value: str, what: str) -> str:
    if not is_name(value):
        raise InvalidInput(
            f"{what} must be text of 1 to {limits.NAME_CHARS} printable characters; got {clip(repr(value), 80)}"
        )
    return value
