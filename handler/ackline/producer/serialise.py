"""A payload as JSON that the consumer will read back as the same values."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_json

from ackline.model import limits
from ackline.model.errors import InvalidInput
from ackline.model.outcome import Doomed
from ackline.model.text import sendable, size
from ackline.rules import bodies

AnyPayload = BaseModel | Mapping[str, Any]

_MASK = '"**********"'


def serialized(payload: AnyPayload) -> tuple[str, str]:
    """The payload's type and JSON, refused here if the consumer would have to dead-letter it."""
    if not isinstance(payload, BaseModel | Mapping):
        raise InvalidInput(f"a payload is a pydantic model or a dict, not {type(payload).__name__}")
    try:
        body = _model_json(payload) if isinstance(payload, BaseModel) else to_json(dict(payload)).decode()
    except ValueError as error:
        raise InvalidInput(f"the payload can't be written as JSON: {error}") from None
    if _MASK in body and any(hasattr(value, "get_secret_value") for value in _within(payload)):
        raise InvalidInput("a payload can't hold a Secret: it would arrive as asterisks")
    if (length := size(body)) > limits.BODY_BYTES:
        raise InvalidInput(
            f"the payload is {length:,} bytes, and the limit is {limits.BODY_BYTES // limits.MB} MB;"
            " store the data as an artifact and send its key"
        )
    content = bodies.read(body)
    if isinstance(content, bodies.Payload):
        return content.type, sendable(body)
    if isinstance(content, Doomed) and "nested" in content.error.message:
        raise InvalidInput(content.error.message)
    raise InvalidInput(f'the payload needs a "type": text of 1 to {limits.NAME_CHARS} printable characters')


def _model_json(payload: BaseModel) -> str:
    traits = _traits(type(payload))
    body = payload.model_dump_json(by_alias=traits.aliases_agree, round_trip=True)
    if traits.has_floats and "null" in body:  # which is how pydantic writes infinity and NaN
        return to_json(payload.model_dump(mode="json", by_alias=traits.aliases_agree, round_trip=True)).decode()
    return body


class _Traits(NamedTuple):
    aliases_agree: bool  # otherwise only fields' own names are sure to be read back
    has_floats: bool


@lru_cache(maxsize=1024)
def _traits(model: type[BaseModel]) -> _Traits:
    model.model_rebuild()
    parts = [part for part in _within(model.__pydantic_core_schema__) if isinstance(part, dict)]
    agree = all(part.get("validation_alias") == part.get("serialization_alias") for part in parts)
    return _Traits(agree, any(part.get("type") == "float" for part in parts))


def _within(value: object) -> Iterator[object]:
    yield value
    if isinstance(value, BaseModel):
        value = value.model_dump()
    if isinstance(value, Mapping | list | tuple | set | frozenset):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _within(inner)
