import pytest


@pytest.fixture(autouse=True)
def _events(rig, monkeypatch):
    for n in range(12):
        rig.put(f"job{n}", "fail")
    rig.drain()
    rig.send({"type": "other"}, lane="events")
    rig.send("plain text", lane="events")
    receive = rig.memory.queues.receive
    monkeypatch.setattr(rig.memory.queues, "receive", lambda queue, **given: receive(queue, **given | {"wait": 0}))


async def test_reading_leaves_every_event_ready_for_its_consumer(rig, operator):
    events = await operator.events()
    assert [event.get("type") for event in events] == ["job.dead"] * 12 + ["other", None]
    assert events[-1] == {"body": "plain text"}
    assert len(rig.take("events")) == 14


async def test_consuming_deletes_only_what_it_gives(rig, operator):
    assert await operator.events(type="other", consume=True) == [{"type": "other"}]
    assert len(await operator.events(limit=3, consume=True)) == 3
    assert len(rig.take("events")) == 10


async def test_an_event_that_could_not_be_handed_over_is_not_consumed(rig, operator):
    def broken(event):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        await operator.events(consume=True, each=broken)
    assert len(rig.take("events")) == 14
