import json

import pytest
from typer.testing import CliRunner

from ackline.adapters.search.sqlite import SqliteIndex
from ackline.cli.root import root
from ackline.model.search import Entry


@pytest.fixture
async def index(monkeypatch, tmp_path):
    monkeypatch.setenv("ACKLINE_STACK", "any")
    monkeypatch.setenv("ACKLINE_SEARCH", f"sqlite:{tmp_path / 'search.db'}")
    index = SqliteIndex(str(tmp_path / "search.db"))
    await index.put(Entry(key="acme/pay", title="pay", text="Take card payments", metadata={"version": "1.0.0"}))
    await index.put(Entry(key="acme/cards", title="[red]cards", text="Shuffle a \x1b[2Jdeck, card by card"))
    yield
    index.close()


def search(*arguments):
    return CliRunner().invoke(root, ["search", *arguments])


def test_words_need_no_quotes_and_the_best_comes_first(index):
    hits = json.loads(search("card", "payments", "--json").stdout)
    assert [hit["key"] for hit in hits] == ["acme/pay", "acme/cards"]
    assert hits[0]["metadata"] == {"version": "1.0.0"}


def test_the_limit_holds(index):
    assert len(json.loads(search("card", "--limit", "1", "--json").stdout)) == 1


def test_what_was_indexed_stays_text(index):
    assert search("shuffle").stdout == "1. [red]cards  acme/cards\n   Shuffle a \\x1b[2Jdeck, card by card\n"


def test_no_match_is_not_an_error(index):
    result = search("zebra")
    assert (result.exit_code, result.stdout) == (0, 'Nothing matches "zebra".\n')
    assert json.loads(search("zebra", "--json").stdout) == []


def test_search_that_is_off_says_how_to_turn_it_on(index, monkeypatch):
    monkeypatch.setenv("ACKLINE_SEARCH", "off")
    assert "set ACKLINE_SEARCH" in str(search("card").exception)
