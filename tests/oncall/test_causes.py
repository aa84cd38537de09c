import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ackline.model.row import Failure, Row
from ackline.oncall.causes import cause_id
from ackline.oncall.display import indented


def cause(message, error="ValueError"):
    return cause_id(Row(id="a", state="dead", token="a", queue="q", created_at=0, error=Failure(error, message)))


@pytest.mark.parametrize(
    "template, values",
    [
        ("invoice {} not found", ["7", "1,204", "INV-2027-0042", "9f1c2e4a-0b3d-4c5e-8f6a-1b2c3d4e5f60", "deadbeef"]),
        ("balance is {}", ["-3.50", "12", "1e-07"]),
        ("no such customer: {}", ["cus_NffrFeUfNV2Hib", "cus_QwErTyUiOpAsDf"]),
        ("expired at {}", ["2027-01-02T09:30:00Z", "2027-01-02 09:30:00.123+01:00"]),
        ("can't mail {}.", ["ann@example.com", "bo.b+x@example.org"]),
        ("user {} is locked", ["'ann'", '"bo b"']),
        ("missing rows {}", ["[1]", "[2, 3, 40]"]),
        ("no file {}", ["/tmp/a/b.zip", "uploads/photo.png", "3.png"]),
        ("HTTP 503 from {}", ["https://api.example.com/a?b=c", "https://api.example.com/users/ann"]),
        ("can't reach {}", ["10.0.0.1:5432", "10.0.12.7:6432"]),
        ("<Session object at {}> is closed", ["0x7f3a", "0x7fbeef01"]),
    ],
)
def test_messages_that_differ_by_their_data_are_one_cause(template, values):
    assert len({cause(template.format(value)) for value in values}) == 1


@pytest.mark.parametrize(
    "error, one, other",
    [
        ("ValueError", "invoice 7 not found", "invoice 7 already paid"),
        ("KeyError", "'email'", "'name'"),
        ("HTTPError", "HTTP 404 from billing", "HTTP 503 from billing"),
        ("HTTPStatusError", "error '404 Not Found' for url", "error '429 Too Many Requests' for url"),
        ("ConnectError", "GET https://a.example.com/x", "GET https://b.example.com/x"),
        ("ClientError", "(AccessDeniedException)", "(ConditionalCheckFailedException)"),
        ("ValidationError", "Invoice: total: Field required", "Invoice: email: Field required"),
    ],
)
def test_different_problems_stay_apart(error, one, other):
    assert cause(one, error) != cause(other, error)


@given(st.lists(st.sampled_from(["HTTP 503", "'", '"', "\0", " ", "https://a/", "7", "404 Not Found", "*", "é"])))
def test_any_message_has_a_cause(parts):
    assert len(cause("".join(parts))) == 8


leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('a"\\:,{}[] é\n')


@given(st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(st.text('a":{'), inner), max_leaves=10))
def test_a_payload_is_indented_without_being_changed(value):
    assert indented(json.dumps(value, separators=(",", ":"))) == json.dumps(value, indent=2)


def test_a_body_that_is_not_json_is_shown_as_it_came():
    assert indented('{"a": ,') == '{"a": ,'
