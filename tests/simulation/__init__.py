"""A deterministic simulation: Ackline's real code on in-memory ports, in virtual time, under injected faults.

    scenario.py  what a seed means: the jobs, the settings and the faults
    loop.py      virtual time, and processes that can be frozen, blocked and killed
    services.py  SQS and DynamoDB at their least helpful
    network.py   the ports of one process, through which faults are injected
    app.py       the one scripted handler
    hosts.py     Lambda, its pollers and the tick
    workers.py   a fleet of workers
    users.py     producers and on-call
    judge.py     the invariants
    world.py     one schedule, from start to verdict

`python -m tests.simulation SEED` replays a schedule, and prints its trace.
"""
