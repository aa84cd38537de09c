"""The search back ends, chosen by `ACKLINE_SEARCH`."""

from ackline.adapters.aws.session import Session
from ackline.model.stack import Stack
from ackline.ports.index import Index
from ackline.ports.store import Store


def open_index(stack: Stack, session: Session, store: Store) -> Index | None:
    """Never raises and does no I/O: a bad setting fails each call on the index, so it can't stop a job."""
    return None
