"""Every invariant holds, in seeded schedules and with a fault at each port call of the base scenarios."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.network import CALL_FAULTS
from tests.simulation.scenario import BASES, FAULTS, named
from tests.simulation.world import simulate

QUICK = range(200)
SOAK, SHARD = 100_000, 1_000
CRASHES = ("crash-before", "crash-after")


def held(label):
    world = simulate(label)
    if world.violation:
        ending = "\n".join(world.trace()[-40:])
        pytest.fail(f"{world.violation}\nReplay: python -m tests.simulation {label}\n\n{ending}", pytrace=False)
    return world


def at_each_call(base, faults):
    for call in range(1, held(base).faults.calls + 1):
        for fault in faults:
            assert held(f"{base}:{call}:{fault}").faults.struck[fault]


def test_seeded_schedules_hold_and_reach_every_fault_and_outcome():
    faults, endings, hosts, replays = Counter(), Counter(), Counter(), 0
    for seed in QUICK:
        world = held(seed)
        faults += world.faults.struck
        for record in world.judge.records.values():
            hosts.update(run.process.name.partition("-")[0] for run in record.runs)
            if row := record.row:
                endings["discarded" if row.removed else row.reason or row.state] += 1
                replays += row.replays
    assert faults.keys() == set(FAULTS)
    assert endings.keys() == {
        *("succeeded", "cancelled", "discarded", "exhausted", "rejected", "crashed"),
        *("unknown_type", "malformed", "expired", "undeliverable"),
    }
    assert hosts.keys() == {"function", "worker"}
    assert replays


@pytest.mark.parametrize("base", BASES)
def test_a_base_scenario_holds(base):
    held(base)


@pytest.mark.parametrize("base", ["retries", "crashes", "ordered", "parking"])
def test_a_crash_before_or_after_any_port_call_loses_nothing(base):
    at_each_call(base, CRASHES)


@pytest.mark.parametrize("base", ["stray", "stray-leader"])
def test_nothing_runs_beside_a_handler_that_will_not_stop_however_slow_a_call_is(base):
    at_each_call(base, ["silence", "slow", "lost-reply"])


def test_one_command_replays_a_seed_exactly():
    seed = next(seed for seed in QUICK if named(str(seed)).workers > 1 and len(named(str(seed)).faults) > 4)
    trace = simulate(seed).trace()
    replayed = subprocess.run(
        [sys.executable, "-m", "tests.simulation", str(seed)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert len(trace) > 20
    assert replayed.stdout.splitlines()[-len(trace) :] == trace


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, SOAK, SHARD))
def test_many_schedules(first):
    for seed in range(first, first + SHARD):
        held(seed)


@pytest.mark.soak
@pytest.mark.parametrize("fault", [*CALL_FAULTS, "silence"])
@pytest.mark.parametrize("base", [base for base in BASES if base != "massacre"])  # it has 500 calls
def test_any_fault_at_any_port_call(base, fault):
    at_each_call(base, [fault])
