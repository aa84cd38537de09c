"""The index in an SQLite file: searched by words with FTS5 and, given an embedder, by meaning too.

A write never waits for a model. Each search first embeds whatever has no vector yet, whoever wrote it.
"""

import heapq
import json
import math
import struct
from functools import partial
from sqlite3 import Connection

from ackline.adapters.search import words
from ackline.adapters.search.database import Database
from ackline.adapters.search.embedder import EXCERPT_CHARS, Embedder, passage
from ackline.model.errors import Unavailable
from ackline.model.search import Entry, Hit
from ackline.telemetry.logs import log

_BATCH = 32
_UNRELATED = 0.15  # a similarity below this is noise, and makes no hit alone
_UNEMBEDDED = "FROM entries LEFT JOIN vectors USING (id) WHERE model IS NOT ?"

Scores = dict[int, float]


class SqliteIndex:
    """`path` is a file, which any number of processes may share, or ":memory:"."""

    def __init__(self, path: str, embedder: Embedder | None = None) -> None:
        self._database = Database(path)
        self._embedder = embedder

    async def put(self, entry: Entry) -> None:
        await self._database.write(partial(_put, entry))

    async def search(self, query: str, limit: int) -> list[Hit]:
        meaning = await self._meaning(query, self._embedder) if self._embedder else None

        def find(db: Connection) -> list[Hit]:
            scores = _by_words(db, query)
            if meaning:
                scores = _fused(query, scores, _by_meaning(db, *meaning))
            return [_hit(db, id, scores[id]) for id in heapq.nlargest(limit, scores, scores.__getitem__)]

        return await self._database.read(find)

    def close(self) -> None:
        """Ends the index's thread, as collecting it also does."""
        self._database.close()

    async def _meaning(self, query: str, embedder: Embedder) -> tuple[str, list[float]] | None:
        """The query's vector, once every entry has one. None if the model can't be had."""
        waiting = await self._database.read(
            lambda db: db.execute(f"SELECT id {_UNEMBEDDED} ORDER BY id", [embedder.name]).fetchall()
        )
        try:
            [vector] = await embedder.embed([query.encode(errors="replace").decode()])
        except Unavailable as error:
            log.warning("Searching by words alone: %s", error)
            return None
        if len(waiting) > 5 * _BATCH:
            log.warning("Embedding %d new search entries; later searches will be quicker", len(waiting))
        for start in range(0, len(waiting), _BATCH):
            batch = waiting[start : start + _BATCH]
            await self._embed(embedder, batch[0][0], batch[-1][0])
        return embedder.name, vector

    async def _embed(self, embedder: Embedder, first: int, last: int) -> None:
        """Each batch is kept as it is done, so a search that is cut short has still made progress."""
        select = f"SELECT id, title, text {_UNEMBEDDED} AND id BETWEEN ? AND ?"
        rows = await self._database.read(lambda db: db.execute(select, [embedder.name, first, last]).fetchall())
        vectors = await embedder.embed([passage(title, text) for _, title, text in rows])
        values = [(embedder.name, struct.pack(f"<{len(v)}f", *v), *row) for v, row in zip(vectors, rows, strict=True)]
        unless_changed = "REPLACE INTO vectors SELECT id, ?, ? FROM entries WHERE id = ? AND title = ? AND text = ?"
        await self._database.write(lambda db: db.executemany(unless_changed, values).close())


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


def _by_words(db: Connection, query: str) -> Scores:
    """BM25, in which a word of the title counts as three."""
    if not (expression := words.any_of(query)):
        return {}
    return dict(db.execute("SELECT rowid, -bm25(words, 3, 1) FROM words WHERE words MATCH ?", [expression]))


def _by_meaning(db: Connection, model: str, vector: list[float]) -> Scores:
    """Cosine similarity, which for vectors of length 1 follows from their distance."""
    point, unpack = tuple(vector), struct.Struct(f"<{len(vector)}f").unpack
    stored = db.execute("SELECT id, vector FROM vectors WHERE model = ?", [model])
    return {id: 1 - math.dist(point, unpack(other)) ** 2 / 2 for id, other in stored}


def _fused(query: str, by_words: Scores, by_meaning: Scores) -> Scores:
    """Similarity, plus a bonus for matching words. A short query is often a name or a code, so its words count more.

    Fusing by rank does worse: it gives one stray word of a long question the weight of the best match in meaning.
    """
    scores = {id: score for id, score in by_meaning.items() if score >= _UNRELATED}
    bonus = max(0.1, 0.4 / max(1, len(query.split()))) / max(by_words.values(), default=1)
    return scores | {id: by_meaning.get(id, 0) + bonus * score for id, score in by_words.items()}


def _hit(db: Connection, id: int, score: float) -> Hit:
    key, title, metadata, text = db.execute(
        "SELECT key, title, metadata, text FROM entries WHERE id = ?", [id]
    ).fetchone()
    return Hit(key=key, title=title, excerpt=text[:EXCERPT_CHARS], metadata=json.loads(metadata), score=score)
