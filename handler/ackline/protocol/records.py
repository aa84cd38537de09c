"""Typed, versioned records in the ledger, changed by applying a rule under compare-and-set."""

from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import TypeAdapter

from ackline.model.errors import Refused
from ackline.ports import Ports
from ackline.ports.ledger import Changed, Item
from ackline.protocol.patience import BRIEF, persist

T = TypeVar("T")

_FORMAT = '{"v":1,'


class Kept(NamedTuple, Generic[T]):
    """A record as it was last seen. One that has expired has no value, but still has a revision."""

    value: T | None
    rev: str | None


class Place(NamedTuple):
    shelf: str | None = None
    position: str | None = None
    expires: int | None = None


class Records(Generic[T]):
    """All the records of one dataclass, under keys of the form `kind#name`."""

    def __init__(self, ports: Ports, kind: str, type: type[T], place: Callable[[T], Place] = lambda _: Place()) -> None:
        self.prefix = f"{kind}#"
        self._ports = ports
        self._type: Any = type
        self._place = place

    async def read(self, name: str, tries: int = BRIEF) -> Kept[T]:
        return self.decode(await persist(partial(self._ports.ledger.get, self.prefix + name), tries))

    async def change(
        self,
        name: str,
        rule: Callable[[T | None], T | None],
        seen: Kept[T] | None = None,
        *,
        prepare: Callable[[T], Awaitable[T]] | None = None,
        rev: str | None = None,
        tries: int = BRIEF,
    ) -> Kept[T]:
        """Apply `rule` until its result is stored, or it changes nothing.

        `seen` spares the read. It may be a guess, if the rule is sure to change it: a wrong guess costs one
        failed write, whose reply holds the truth.
        """
        seen = seen or await self.read(name, tries)
        while (value := rule(seen.value)) is not seen.value and value is not None:
            if prepare:
                value = await prepare(value)
            item = Item(self.prefix + name, rev or self._ports.token(), self._encode(value), *self._place(value))
            put = partial(self._ports.ledger.put, item, expect=seen.rev, or_absent=seen.value is None)
            try:
                await persist(put, tries)
            except Changed as conflict:
                # A repeat, after a reply was lost, fails its own condition.
                if conflict.current is None or conflict.current.rev != item.rev:
                    seen = self.decode(conflict.current)
                    continue
            return Kept(value, item.rev)
        return seen

    async def delete(self, name: str, rev: str) -> bool:
        """False if the record has changed since `rev`."""
        try:
            await persist(partial(self._ports.ledger.delete, self.prefix + name, expect=rev))
        except Changed as conflict:
            return conflict.current is None
        return True

    def decode(self, item: Item | None) -> Kept[T]:
        if item is None:
            return Kept(None, None)
        if item.expires is not None and item.expires <= self._ports.now():
            return Kept(None, item.rev)
        if not item.data.startswith(_FORMAT):
            raise Refused(f"ledger item {item.key!r} is in a format that this Ackline can't read; upgrade it")
        return Kept(_adapter(self._type).validate_json(item.data), item.rev)

    def _encode(self, value: T) -> str:
        fields = _adapter(self._type).dump_json(value, exclude_defaults=True).decode()
        return _FORMAT + fields[1:]


@cache
def _adapter(type: Any) -> TypeAdapter[Any]:
    """A record's dataclass needs a field with no default, so that its JSON is never empty."""
    return TypeAdapter(type)
