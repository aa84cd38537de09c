"""The index in an SQLite file, searched by its words with FTS5."""

import json
from functools import partial
from sqlite3 import Connection

from ackline.adapters.search import words
from ackline.adapters.search.database import Database
from ackline.model.search import Entry, Hit


class SqliteIndex:
    """`path` is a file, which any number of processes may share, or ":memory:"."""

    def __init__(self, path: str) -> None:
        self._database = Database(path)

    async def put(self, entry: Entry) -> None:
        await self._database.write(partial(_put, entry))

    async def search(self, query: str, limit: int) -> list[Hit]:
        return await self._database.read(lambda db: [_hit(db, *found) for found in _by_words(db, query, limit)])

    def close(self) -> None:
        """Ends the index's thread, as collecting it also does."""
        self._database.close()


def _put(entry: Entry, db: Connection) -> None:
    held = db.execute("SELECT version FROM entries WHERE key = ?", [entry.key]).fetchone()
    if held and held[0] > entry.version:
        return
    db.execute("DELETE FROM entries WHERE key = ?", [entry.key])
    row = [entry.key, entry.version, entry.title, json.dumps(entry.metadata), entry.text]
    id = db.execute("INSERT INTO entries (key, version, title, metadata, text) VALUES (?, ?, ?, ?, ?)", row).lastrowid
    db.execute(
        "INSERT INTO words (rowid, title, text) VALUES (?, ?, ?)",
        [id, words.spaced(entry.title), words.spaced(entry.text)],
    )


def _by_words(db: Connection, query: str, limit: int) -> list[tuple[int, float]]:
    if not (expression := words.any_of(query)):
        return []
    ranked = "SELECT rowid, -bm25(words, 3, 1) AS score FROM words WHERE words MATCH ? ORDER BY score DESC LIMIT ?"
    return db.execute(ranked, [expression, limit]).fetchall()


def _hit(db: Connection, id: int, score: float) -> Hit:
    key, title, metadata, text = db.execute(
        "SELECT key, title, metadata, text FROM entries WHERE id = ?", [id]
    ).fetchone()
    return Hit(key=key, title=title, excerpt=text[:300], metadata=json.loads(metadata), score=score)
