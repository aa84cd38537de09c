"""The Lambda entry point against embedded AWS."""

import asyncio
import json
from contextlib import asynccontextmanager
from typing import Literal

import pytest
from pydantic import BaseModel

from ackline import App, Context, Envelope, InvalidInput, Reject, SyncClient, SyncContext, job
from tests.support.live import LambdaContext


class Greet(BaseModel):
    type: Literal["greet"] = "greet"
    name: str


class Fail(BaseModel):
    type: Literal["fail"] = "fail"
    times: int = 99


@job
async def greet(payload: Greet, ctx: Context):
    if payload.name == "nobody":
        raise Reject("there is nobody to greet")
    ctx.log.info("Greeting")
    await ctx.artifacts.put(f"greetings/{ctx.id}", f"Hello, {payload.name}")
    return {"letters": len(payload.name)}


@job(backoff=0)
def fail(payload: Fail, ctx: SyncContext):
    ctx.log.info("Trying")
    if ctx.attempt <= payload.times:
        raise KeyError("missing")
    ctx.emit("recovered", {"attempt": ctx.attempt})


@pytest.fixture
def handler(live):
    return App([greet, fail]).lambda_handler


@pytest.fixture
def client(live):
    with SyncClient() as client:
        yield client


def printed(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_a_bare_message_runs_and_is_acked(live, handler, client):
    id = live.send({"type": "greet", "name": "Ada", "added_later": True})
    assert live.invoke(handler) == []
    assert client.artifacts.get(f"greetings/{id}") == b"Hello, Ada"
    found = client.find(id)
    assert (found.state, found.attempts, found.result) == ("succeeded", 1, {"letters": 3})
    assert (live.depth(), live.events()) == (0, [])


def test_a_dispatched_job_gives_its_result(live, handler, client):
    ref = client.dispatch(Greet(name="Grace"))
    assert client.find(ref).state == "queued"
    live.invoke(handler)
    assert client.wait(ref) == {"letters": 5}


def test_a_job_succeeds_on_retry(live, handler):
    id = live.send({"type": "fail", "times": 2})
    assert [live.invoke(handler) for _ in range(3)] == [[id], [id], []]
    [event] = live.events()
    assert (event["type"], event["subject"], event["data"]) == ("recovered", id, {"attempt": 3})


def test_the_third_failure_sends_the_envelope_and_acks(live, handler):
    body = '{ "type": "fail" }'
    attributes = {"raw": {"DataType": "Binary", "BinaryValue": b"\x00\xff"}}
    id = live.send(body, MessageAttributes=attributes)
    assert [live.invoke(handler) for _ in range(3)] == [[id], [id], []]
    [message] = live.receive("events")
    assert message["MessageAttributes"]["type"]["StringValue"] == "job.dead"
    envelope = Envelope.model_validate_json(message["Body"])
    letter = envelope.data
    assert (envelope.source, envelope.subject) == (f"ackline/{live.name}", id)
    assert (letter.reason, letter.attempts, letter.lane, letter.body) == ("exhausted", 3, "default", body)
    assert [(past.attempt, past.error_type) for past in letter.history] == [(n, "KeyError") for n in (1, 2, 3)]
    assert 'raise KeyError("missing")' in letter.error.traceback
    assert letter.message_attributes == {"raw": {"DataType": "Binary", "BinaryValue": "AP8="}}
    assert live.depth() == 0


def test_hopeless_messages_are_enveloped_and_acked_at_once(live, handler):
    expected = {
        live.send({"type": "greet", "name": "nobody"}): ("rejected", "there is nobody to greet"),
        live.send({"type": "newer"}): ("unknown_type", "'newer'"),
        live.send("{oops"): ("malformed", "not JSON"),
        live.send([1]): ("malformed", "not an object"),
        live.send({"type": 7}): ("malformed", 'no string "type"'),
        live.send({"type": "greet", "name": 7}): ("invalid_payload", "name: Input should be a valid string"),
    }
    assert live.invoke(handler) == []
    letters = {event["subject"]: event["data"] for event in live.events()}
    assert letters.keys() == expected.keys()
    for id, (reason, cause) in expected.items():
        assert letters[id]["reason"] == reason
        assert cause in letters[id]["error"]["message"]


def test_a_batch_in_which_every_record_fails_returns_normally(live, handler):
    ids = [live.send({"type": "fail"}) for _ in range(3)]
    assert sorted(live.invoke(handler)) == sorted(ids)


def test_with_the_events_queue_gone_nothing_is_acked_until_it_returns(live, handler):
    live.sqs.delete_queue(QueueUrl=live.url("events"))
    id = live.send({"type": "greet", "name": "nobody"})
    event = live.event()
    assert live.acknowledge(event, handler(event, LambdaContext(30))) == [id]
    live.sqs.create_queue(QueueName=f"{live.name}-events")
    assert handler(event, LambdaContext(30)) == {"batchItemFailures": []}
    [envelope] = live.events()
    assert (envelope["data"]["reason"], envelope["data"]["attempts"]) == ("rejected", 1)


def test_warm_invocations_label_each_line_and_metric_with_its_own_job(live, handler, capsys):
    for _ in range(3):
        ids = {"greet": live.send({"type": "greet", "name": "Secret"}), "fail": live.send({"type": "fail"})}
        event = live.event(VisibilityTimeout=60)
        event["Records"] = [record for record in event["Records"] if record["messageId"] in ids.values()]
        handler(event, LambdaContext(30))
        lines = printed(capsys)
        own = {
            line["message"]: (line["job_id"], line["job_type"], line["attempt"]) for line in lines if "job_id" in line
        }
        assert own == {
            "Greeting": (ids["greet"], "greet", 1),
            "Trying": (ids["fail"], "fail", 1),
            "Attempt failed, and the job will be retried": (ids["fail"], "fail", 1),
        }
        metrics = {
            line["JobType"]: {metric["Name"] for metric in line["_aws"]["CloudWatchMetrics"][0]["Metrics"]}
            for line in lines
            if "_aws" in line
        }
        assert metrics == {
            "greet": {"Succeeded", "Duration", "TimeInQueue"},
            "fail": {"Retried", "Duration", "TimeInQueue"},
        }
        assert "Secret" not in json.dumps(lines)


def test_the_lifespan_opens_once_on_the_handlers_loop(live):
    opened, seen = [], []

    @asynccontextmanager
    async def lifespan():
        opened.append(asyncio.get_running_loop())
        yield "pool"

    @job
    async def use(payload: Greet, ctx: Context[str]):
        seen.append((ctx.resources, asyncio.get_running_loop()))

    handler = App([use], lifespan=lifespan).lambda_handler
    for _ in range(2):
        live.send({"type": "greet", "name": "Ada"})
        live.invoke(handler)
    assert len(opened) == 1
    assert seen == [("pool", opened[0])] * 2


@pytest.mark.parametrize("event", [{}, None, {"Records": [{"s3": {}}]}, {"source": "aws.events"}, "text"])
def test_another_kind_of_event_is_an_error(handler, event):
    with pytest.raises(InvalidInput, match="not an SQS batch or the tick"):
        handler(event, LambdaContext(30))


async def test_a_test_may_call_it_from_a_running_loop_and_from_threads_with_a_bare_event(handler, client):
    def event(id):
        return {"Records": [{"messageId": id, "receiptHandle": "r", "body": '{"type": "greet", "name": "Ada"}'}]}

    answers = [handler(event("a"), object())]
    answers += await asyncio.gather(*(asyncio.to_thread(handler, event(id), None) for id in "bc"))
    assert answers == [{"batchItemFailures": []}] * 3
    assert all(client.find(id).created_at.year > 2000 for id in "abc")


def test_each_death_is_counted_for_the_alarm_and_an_unknown_type_makes_no_series(live, handler, capsys, monkeypatch):
    monkeypatch.setenv("POWERTOOLS_SERVICE_NAME", "shop")
    for _ in range(2):  # the first is still unhandled when the second dies
        live.send({"type": "never.heard.of"})
        live.invoke(handler)
        lines = [line for line in printed(capsys) if "Dead" in line]
        series = [
            (line["_aws"]["CloudWatchMetrics"][0]["Dimensions"], line.get("JobType"), line["Dead"]) for line in lines
        ]
        assert series == [([["Stack", "JobType"]], "unknown", [1]), ([["Stack"]], None, [1])]


def test_a_large_batchs_timings_are_split_into_lines_that_cloudwatch_accepts(live, capsys):
    @job(track=False)
    async def nothing(payload: Fail): ...

    records = [{"messageId": str(n), "receiptHandle": "r", "body": '{"type": "fail"}'} for n in range(250)]
    App([nothing]).lambda_handler({"Records": records}, LambdaContext(30))
    lines = [line for line in printed(capsys) if "_aws" in line]
    assert [len(line["Duration"]) for line in lines] == [100, 100, 50]
    assert [line.get("Succeeded") for line in lines] == [[250], None, None]
