"""Finding the payload in a message's body."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import SchemaValidator, core_schema, from_json, to_json

from ackline.model import limits
from ackline.model.outcome import Doomed, failure_of
from ackline.model.row import Failure
from ackline.model.text import is_name

TypeOf = Callable[[dict[str, Any]], str | None]

_POINTER_CLASSES = (
    "software.amazon.payloadoffloading.PayloadS3Pointer",
    "com.amazon.sqs.javamessaging.MessageS3Pointer",
)
# Reads the type without building Python objects for the rest of the body.
_typed = SchemaValidator(
    core_schema.typed_dict_schema({"type": core_schema.typed_dict_field(core_schema.str_schema())})
).validate_json


@dataclass(slots=True)
class Payload:
    type: str
    json: str | bytes


class Pointer(NamedTuple):
    """Where the SQS extended client put the body."""

    bucket: str
    key: str


Content = Payload | Pointer | Doomed


def malformed(message: str) -> Doomed:
    return Doomed("malformed", Failure("Malformed", message))


def read(body: str, type_of: TypeOf | None = None, known: Container[str] = ()) -> Content:
    """The body's payload. No message from here quotes the body, since messages are logged."""
    try:
        type = _typed(body)["type"]
        return Payload(type, body) if type in known else _payload(type, body)
    except ValidationError:
        pass
    value = _parsed(body)
    if isinstance(value, dict) and value.get("Type") == "Notification" and "TopicArn" in value:
        value = _parsed(str(value.get("Message")))
    match value:
        case Doomed():
            return value
        case [kind, {"s3BucketName": str(bucket), "s3Key": str(key)}] if kind in _POINTER_CLASSES:
            return Pointer(bucket, key)
        case {"type": str(type)}:
            return _payload(type, to_json(value))
        case {"detail-type": _, "detail": {"type": str(type)} as detail} if not type_of or type in known:
            return _payload(type, to_json(detail))
        case dict():
            return _named(value, type_of)
    return malformed("the body is JSON, but not an object")


def _parsed(text: str) -> Any:
    try:
        return from_json(text.removeprefix("\ufeff").encode(errors="surrogatepass"))
    except ValueError as error:
        if "recursion limit" in str(error):
            return malformed(f"the body is nested more than {limits.NESTING} levels deep")
        return malformed(f"the body is not JSON: {error}")


def _named(value: dict[str, Any], type_of: TypeOf | None) -> Content:
    try:
        type = type_of(value) if type_of else None
    except BaseException as error:
        return Doomed("malformed", failure_of(error))
    if type is None:
        return malformed('the body has no string "type"; add one, or name it with App(type_of=…)')
    return _payload(type, to_json({**value, "type": type}, serialize_unknown=True))


def _payload(type: str, json: str | bytes) -> Content:
    if is_name(type):
        return Payload(type, json)
    return malformed(f'"type" must be 1 to {limits.NAME_CHARS} printable characters')
