"""What goes on the events queue: CloudEvents 1.0 in JSON."""

from typing import Any

from pydantic_core import to_json

from ackline.model.duration import iso
from ackline.model.message import Outgoing, is_ordered
from ackline.model.stack import Stack
from ackline.model.text import digest, sendable


def event(stack: Stack, type: str, *, id: str, subject: str, at: float, data: Any) -> Outgoing:
    body = {
        "specversion": "1.0",
        "type": type,
        "id": id,
        "source": f"ackline/{stack.name}",
        "subject": subject,
        "time": iso(at),
        "datacontenttype": "application/json",
        "data": data,
    }
    message = Outgoing(sendable(to_json(body, inf_nan_mode="null").decode()), {"type": type})
    if is_ordered(stack.queue("events")):
        return message._replace(group=digest(subject), deduplication_id=id)
    return message
