import asyncio
import subprocess
import sys
from random import Random

import pytest

from ackline import InvalidInput
from ackline.model.search import Entry


@pytest.fixture(params=["sqlite:{folder}/new/search.db", "sqlite::memory:", "s3vectors"])
def index(request, index_for, services, tmp_path):
    return index_for(request.param.format(folder=tmp_path))


async def test_the_best_match_comes_first_and_whole(index):
    text = "merge pdf files " * 40
    await index.put(Entry(key="acme/zip", text="unpack zip files"))
    await index.put(Entry(key="acme/pdf", title="Pdf ✓", text=text, metadata={"größe": "1\0"}))
    best, other = await index.search("pdf files", 10)
    assert (best.key, best.title, best.excerpt, best.metadata) == ("acme/pdf", "Pdf ✓", text[:300], {"größe": "1\0"})
    assert best.score > other.score
    assert await index.search("pdf files", 1) == [best]


async def test_an_older_version_is_ignored_and_an_equal_one_replaces(index):
    for version, text in [("2", "tool first"), ("2", "tool mended"), ("1", "tool old"), ("", "tool oldest")]:
        await index.put(Entry(key="k", text=text, version=version))
    assert [hit.excerpt for hit in await index.search("tool old", 10)] == ["tool mended"]


async def test_racing_writers_leave_the_greatest_version(index):
    entries = [Entry(key="k", text=f"tool {n}", version=f"{n:02}") for n in range(12)]
    Random(1).shuffle(entries)
    await asyncio.gather(*map(index.put, entries))
    assert [hit.excerpt for hit in await index.search("tool", 10)] == ["tool 11"]


async def test_the_largest_entry_and_an_odd_query_are_accepted(index):
    wide = "𠮷" * 500
    await index.put(Entry(key=wide, title=wide, version=wide, text="𠮷" * 50_000, metadata={"m": "x" * 100_000}))
    assert [hit.key for hit in await index.search("\ud800\0" + "𠮷" * 60_000, 100)] == [wide]


@pytest.mark.parametrize("setting", ["elastic", "sqlite", "sqlite:", "s3vectors:x"])
async def test_a_bad_setting_fails_each_call_and_not_the_opening(index_for, setting):
    index = index_for(setting)
    with pytest.raises(InvalidInput, match="ACKLINE_SEARCH must be"):
        await index.put(Entry(key="k", text="t"))
    with pytest.raises(InvalidInput, match=setting):
        await index.search("t", 1)


async def test_off_is_no_index(index_for):
    assert index_for("off") is None


def test_opening_imports_no_back_end_and_makes_no_file(tmp_path):
    program = """
import sys
from ackline.adapters.search import open_index
from ackline.model.stack import Stack
assert open_index(Stack("s", "t", search="sqlite:x.db"), None, None)
assert not {"sqlite3", "fastembed", "ackline.adapters.search.s3vectors"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
