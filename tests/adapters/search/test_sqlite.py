import asyncio
import sqlite3
import sys
from contextlib import closing

import pytest
from hypothesis import given, strategies

from ackline import Refused, Unavailable
from ackline.adapters.search import database
from ackline.adapters.search.sqlite import SqliteIndex
from ackline.model.search import Entry

ENTRY = Entry(key="k", text="tool")


async def keys(index, query, limit=10):
    return [hit.key for hit in await index.search(query, limit)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a ?#% é.db"


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Processing payments", "payment process"),
        ("PostgreSQL tables", "postgres"),
        ("Café", "CAFE"),
        ("Cafe\u0301", "café"),
        ("ДАННЫЕ клиентов", "данные"),
        ("İstanbul", "İstanbul"),
        ("在线支付系统", "支付"),
        ("使用Stripe收款", "stripe"),
        ("データベースの設計", "ﾃﾞｰﾀ"),
        ("결제를 처리합니다", "결제"),
        ("हिन्दी भाषा", "हिन्दी"),
        ("⚠️warning", "warning"),
        ("🧠memory", "memory"),
        ("snake_case-name", "case"),
        ("The Who", "who"),
        ("pipes", 'pipes AND NOT "(filters* title:x ^ NEAR('),
    ],
)
async def test_text_is_found_as_people_type_it(text, query):
    index = SqliteIndex(":memory:")
    await index.put(Entry(key="wanted", text=text))
    await index.put(Entry(key="other", text="付款 हिम something else"))
    assert await keys(index, query) == ["wanted"]


@given(strategies.text(strategies.sampled_from("\"'*^:(){}-+, \0\u0301aOR支") | strategies.characters()))
def test_no_query_is_syntax(query):
    assert asyncio.run(SqliteIndex(":memory:").search(query, 5)) == []


async def test_a_title_outranks_a_mention_and_filler_matches_nothing():
    index = SqliteIndex(":memory:")
    await index.put(Entry(key="named", title="pdf", text="merges files"))
    await index.put(Entry(key="mention", title="files", text="merges pdf"))
    await index.put(Entry(key="filler", text="how do I"))
    assert await keys(index, "how do I pdf") == ["named", "mention"]


async def test_a_replaced_text_no_longer_matches():
    index = SqliteIndex(":memory:")
    await index.put(ENTRY)
    await index.put(Entry(key="k", text="other"))
    assert await keys(index, "tool") == []


async def test_searching_where_there_is_no_index_says_so_and_makes_none(path):
    with pytest.raises(Refused, match="there is no search index at"):
        await SqliteIndex(str(path)).search("tool", 1)
    assert not path.exists()


async def test_a_file_deleted_under_a_writer_is_made_again(path):
    writer = SqliteIndex(str(path))
    await writer.put(Entry(key="lost", text="tool"))
    path.unlink()
    await writer.put(ENTRY)
    assert await keys(SqliteIndex(str(path)), "tool") == ["k"]


@pytest.mark.parametrize("place", ["", "notes.txt", "notes.txt/below.db"])
async def test_a_path_that_cannot_be_an_index_is_named(tmp_path, place):
    (tmp_path / "notes.txt").write_text("not a database " * 100)
    with pytest.raises(Refused, match=f"can't use {tmp_path / place} as"):
        await SqliteIndex(str(tmp_path / place)).put(ENTRY)


async def test_a_home_folder_that_does_not_exist_is_refused(index_for):
    with pytest.raises(Refused, match="no search index"):
        await index_for("sqlite:~no-such-user/x.db").search("tool", 1)


async def test_another_programs_database_is_left_alone(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE entries (x)")
    before = path.read_bytes()
    with pytest.raises(Refused, match="another program's database"):
        await SqliteIndex(str(path)).put(ENTRY)
    assert path.read_bytes() == before


async def test_another_format_is_refused(path):
    index = SqliteIndex(str(path))
    await index.put(ENTRY)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(Refused, match="has format 2"):
        await index.search("tool", 1)


async def test_a_locked_file_holds_up_the_write_and_not_the_loop(path, monkeypatch):
    index = SqliteIndex(str(path))
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with monkeypatch.context() as patch, pytest.raises(Unavailable, match="locked"):
            patch.setattr(database, "_LOCK_WAIT", 0)
            await index.put(ENTRY)
        writing = asyncio.create_task(index.put(ENTRY))
        await asyncio.sleep(0.05)
        assert not writing.done()
    await writing
    assert await keys(index, "tool") == ["k"]


WRITER = """
import asyncio, sys
from ackline.adapters.search.sqlite import Entry, SqliteIndex

async def main(index, me):
    print(flush=True)
    input()
    for n in range(20):
        await index.put(Entry(key=f"shared{n}", text="tool " + me, version=me))
        await index.put(Entry(key=f"own{me}{n}", text="own"))

asyncio.run(main(SqliteIndex(sys.argv[1]), sys.argv[2]))
"""


async def test_processes_create_and_share_one_file(path):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    writers = [await asyncio.create_subprocess_exec(sys.executable, "-c", WRITER, path, me, **pipes) for me in "abc"]
    for writer in writers:
        await writer.stdout.readline()
    await asyncio.gather(*(writer.communicate(b"\n") for writer in writers))
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    index = SqliteIndex(str(path))
    assert [hit.excerpt for hit in await index.search("tool", 100)] == ["tool c"] * 20
    assert len(await keys(index, "own", 100)) == 60


class Thesaurus:
    """An embedder that knows that a cat is a pet."""

    def __init__(self, name="thesaurus", meanwhile=None):
        self.name, self.meanwhile, self.seen = name, meanwhile, []

    async def embed(self, texts):
        self.seen += texts
        if self.meanwhile:
            await self.meanwhile(texts)
        return [[1, 0, 0] if "cat" in t or "pet" in t else [0, 1, 0] if "car" in t else [0, 0, 1] for t in texts]


async def test_entries_written_without_a_model_are_embedded_once_by_a_search(path):
    writer, model = SqliteIndex(str(path)), Thesaurus()
    for n in range(40):
        await writer.put(Entry(key=str(n), text="a cat" if n == 37 else "a car"))
    reader = SqliteIndex(str(path), model)
    assert await keys(reader, "pet") == await keys(reader, "pet") == ["37"]
    assert len(model.seen) == 40 + 2
    await writer.put(Entry(key="37", text="a car"))
    assert await keys(reader, "pet") == []


async def test_another_models_vectors_are_made_again(path):
    first, second = SqliteIndex(str(path), Thesaurus()), SqliteIndex(str(path), Thesaurus("other"))
    await first.put(Entry(key="k", text="a cat"))
    assert await keys(first, "pet") == await keys(second, "pet") == ["k"]


async def test_an_entry_replaced_while_it_is_embedded_does_not_get_the_old_vector():
    async def replace(texts):
        if texts == ["a cat"]:
            await index.put(Entry(key="k", text="a car"))

    index = SqliteIndex(":memory:", Thesaurus(meanwhile=replace))
    await index.put(Entry(key="k", text="a cat"))
    assert await keys(index, "pet") == []


async def test_words_and_meaning_both_count():
    index = SqliteIndex(":memory:", Thesaurus())
    for key, text in {"words": "car food", "both": "cat food", "meaning": "cat", "neither": "car"}.items():
        await index.put(Entry(key=key, text=text))
    assert await keys(index, "pet food") == ["both", "meaning", "words"]


async def test_a_model_that_cannot_be_had_leaves_writes_and_words_working(caplog):
    async def fail(_):
        raise Unavailable("no network")

    index = SqliteIndex(":memory:", Thesaurus(meanwhile=fail))
    await index.put(ENTRY)
    assert await keys(index, "tool") == ["k"]
    assert "Searching by words alone: no network" in caplog.text
