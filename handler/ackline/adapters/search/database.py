"""The SQLite file behind the local index: its format, its transactions and its errors."""

import asyncio
import os
import sqlite3
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from ackline.model.errors import Refused, Unavailable

T = TypeVar("T")

_APPLICATION = int.from_bytes(b"Ackl")
_FORMAT = 1
_LOCK_WAIT = 10
_SCHEMA = (
    """CREATE TABLE entries (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE,
        version TEXT NOT NULL, title TEXT NOT NULL, metadata TEXT NOT NULL, text TEXT NOT NULL)""",
    """CREATE VIRTUAL TABLE words USING fts5(title, text,
        tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* Mc Mn'")""",
    "CREATE TABLE vectors (id INTEGER PRIMARY KEY, model TEXT NOT NULL, vector BLOB NOT NULL)",
    """CREATE TRIGGER forget AFTER DELETE ON entries BEGIN
        DELETE FROM words WHERE rowid = old.id; DELETE FROM vectors WHERE id = old.id; END""",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {_FORMAT}",
)


class Database:
    """Runs each transaction in a thread of its own, for any event loop.

    A file is open only during a transaction, so it can be deleted or replaced under a running worker.
    """

    def __init__(self, path: str) -> None:
        self._path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (pathlib raises for an unknown user)
        self._thread = ThreadPoolExecutor(1, "ackline-search")
        self._memory = None
        if path == ":memory:":
            self._memory = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            weakref.finalize(self, self._memory.close)

    async def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(self._run, work, False))

    async def write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """The first write creates the file."""
        return await asyncio.wrap_future(self._thread.submit(self._run, work, True))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        if self._memory:
            self._memory.close()

    def _run(self, work: Callable[[sqlite3.Connection], T], writing: bool) -> T:
        try:
            if self._memory:
                return self._transact(self._memory, work, writing)
            if writing:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            elif not self._path.exists():
                raise self._absent()
            with closing(sqlite3.connect(self._path, timeout=_LOCK_WAIT, isolation_level=None)) as db:
                return self._transact(db, work, writing)
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                raise Unavailable(f"another process is keeping the search index {self._path} locked") from error
            raise Refused(f"can't use {self._path} as the search index: {error}; check ACKLINE_SEARCH") from error

    def _transact(self, db: sqlite3.Connection, work: Callable[[sqlite3.Connection], T], writing: bool) -> T:
        with db:
            # A writer that began as a reader would fail at once on meeting another, without waiting.
            db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            if not self._is_index(db):
                if not (writing or self._memory):
                    raise self._absent()
                for statement in _SCHEMA:
                    db.execute(statement)
            return work(db)

    def _is_index(self, db: sqlite3.Connection) -> bool:
        """False for an empty database."""
        application, version = (
            db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        if application != _APPLICATION:
            if db.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise Refused(f"{self._path} is another program's database; give ACKLINE_SEARCH a file of its own")
            return False
        if version != _FORMAT:
            raise Refused(
                f"the search index {self._path} has format {version}, and this Ackline reads format {_FORMAT};"
                " upgrade Ackline, or delete the file and index again"
            )
        return True

    def _absent(self) -> Refused:
        return Refused(
            f"there is no search index at {self._path}: either no job has indexed anything yet,"
            " or ACKLINE_SEARCH differs from the consumer's"
        )
