import pytest

from ackline import InvalidInput, NotFound, WrongState


async def test_a_discarded_job_is_gone_and_its_blob_follows(rig, operator):
    id = rig.send("x" * 20_000)
    rig.drain()
    assert (await operator.discard(id)).done == 1
    assert await operator.find(id) is None
    with pytest.raises(NotFound, match="was discarded"):
        await operator.replay(id)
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
