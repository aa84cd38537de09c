import pytest

from ackline import InvalidInput, NotFound, Refused, WrongState
from ackline.ports.control import NoControl


async def test_a_discarded_job_is_gone_and_its_blob_follows(rig, operator):
    id = rig.send("x" * 20_000)
    rig.drain()
    assert (await operator.discard(id)).done == 1
    assert await operator.find(id) is None
    for operation in (operator.replay, operator.show):
        with pytest.raises(NotFound, match=r"was discarded.* its id stays taken until"):
            await operation(id)
    rig.advance("2h")
    assert rig.memory.store.objects == {}


async def test_cleanup_takes_only_the_named_states_and_ages(rig, operator):
    old = {step: rig.put(step, step).id for step in ("ok", "fail")}
    waiting, cancelled = rig.put("w", delay="30d").id, rig.put("c", delay="30d").id
    await operator.cancel(cancelled)
    rig.advance("3d")
    young = [rig.put(step, step).id for step in ("ok", "fail")]
    rig.drain()

    assert (await operator.select_finished("dead", older_than="2d")).ids == [old["fail"]]
    assert (await operator.select_finished("dead", older_than="99999d")).ids == []
    chosen = await operator.select_finished(["succeeded", "cancelled"], older_than="2d")
    assert set(chosen.ids) == {old["ok"], cancelled}
    await operator.discard(chosen)
    assert [await operator.find(id) for id in chosen.ids] == [None, None]
    assert all(map(rig.find, [*young, waiting, old["fail"]]))
    assert not await operator.select_finished("cancelled", older_than=0)  # tombstones are not jobs


def slow_to_arrive(rig):
    """A job whose message no consumer sees for three hours."""
    ref = rig.put("job")
    assert rig.memory.queues.take("test-default", 1, 3 * 3600)
    return ref


async def test_a_cancelled_job_that_is_cleaned_up_stays_stopped_however_late_its_message_comes(rig, operator):
    await operator.cancel(slow_to_arrive(rig))
    await operator.discard(await operator.select_finished("cancelled", older_than=0))
    rig.advance("4h")
    assert rig.finished == []


async def test_a_clear_that_fails_to_purge_leaves_no_job_to_run_later(rig, operator):
    slow_to_arrive(rig)
    with pytest.raises(Refused, match="can't be purged"):
        await operator.clear(confirm="test")
    rig.advance("4h")
    assert rig.finished == []


async def test_an_hour_after_a_clear_every_id_is_free(rig, operator, monkeypatch):
    ids = ["waiting", "cancelled", "cleaned-up", "meanwhile"]
    for id in ids[:3]:
        rig.put(id, job_id=id, delay="1d")
    await operator.cancel("cleaned-up")
    await operator.discard(await operator.select_finished("cancelled", older_than=0))
    await operator.cancel("cancelled")

    async def purge(_, queue):
        await operator.dispatch({"type": "work"}, job_id="meanwhile", delay="1d")

    monkeypatch.setattr(NoControl, "purge", purge)
    assert (await operator.clear(confirm="test")).done == 2
    rig.advance("61m")
    assert [rig.put(id, job_id=id).duplicate for id in ids] == [False] * 4


async def test_cleanup_refuses_unfinished_states(operator):
    with pytest.raises(InvalidInput, match="got running"):
        await operator.select_finished("running", older_than="1d")


async def test_stopping_a_finished_job_says_what_became_of_it(rig, operator):
    done, waiting = rig.put("a"), rig.put("b", delay="1h")
    rig.drain()
    await operator.stop(waiting)
    assert rig.find(waiting).state == "cancelled"
    with pytest.raises(WrongState, match="its state is succeeded"):
        await operator.stop(done)
