"""Typed background jobs on SQS and Lambda.

Names load on first use, so that a producer never imports the consumer, nor `ackline --help` the AWS SDK.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "ackline.app": ("App",),
    "ackline.client": ("Client", "SyncClient"),
    "ackline.consumer.context": ("Context", "SyncContext"),
    "ackline.consumer.definition": ("Job", "job"),
    "ackline.model.backoff": ("Exponential",),
    "ackline.model.envelope": ("Envelope",),
    "ackline.model.errors": (
        "AcklineError",
        "Conflict",
        "InvalidInput",
        "NotFound",
        "Refused",
        "Unavailable",
        "WrongState",
    ),
    "ackline.model.info": ("JobFailed", "JobInfo", "JobRef"),
    "ackline.model.search": ("Hit",),
    "ackline.model.signals": ("Reject", "Retry", "Snooze"),
    "ackline.operator": ("Operator",),
    "ackline.producer.bulk": ("Dispatch", "DispatchIncomplete", "Fate", "Tally"),
    "ackline.protocol.artifacts": ("Artifact", "Artifacts"),
    "ackline.tick.schedule": ("Schedule",),
    "ackline.worker.claims": ("LeaseClient",),
    "ackline.worker.job_lease": ("JobLease",),
    "ackline.worker.worker": ("Worker", "WorkerStuck"),
}

if TYPE_CHECKING:
    from ackline.app import App as App
    from ackline.client import Client as Client
    from ackline.client import SyncClient as SyncClient
    from ackline.consumer.context import Context as Context
    from ackline.consumer.context import SyncContext as SyncContext
    from ackline.consumer.definition import Job as Job
    from ackline.consumer.definition import job as job
    from ackline.model.backoff import Exponential as Exponential
    from ackline.model.envelope import Envelope as Envelope
    from ackline.model.errors import AcklineError as AcklineError
    from ackline.model.errors import Conflict as Conflict
    from ackline.model.errors import InvalidInput as InvalidInput
    from ackline.model.errors import NotFound as NotFound
    from ackline.model.errors import Refused as Refused
    from ackline.model.errors import Unavailable as Unavailable
    from ackline.model.errors import WrongState as WrongState
    from ackline.model.info import JobFailed as JobFailed
    from ackline.model.info import JobInfo as JobInfo
    from ackline.model.info import JobRef as JobRef
    from ackline.model.search import Hit as Hit
    from ackline.model.signals import Reject as Reject
    from ackline.model.signals import Retry as Retry
    from ackline.model.signals import Snooze as Snooze
    from ackline.operator import Operator as Operator
    from ackline.producer.bulk import Dispatch as Dispatch
    from ackline.producer.bulk import DispatchIncomplete as DispatchIncomplete
    from ackline.producer.bulk import Fate as Fate
    from ackline.producer.bulk import Tally as Tally
    from ackline.protocol.artifacts import Artifact as Artifact
    from ackline.protocol.artifacts import Artifacts as Artifacts
    from ackline.tick.schedule import Schedule as Schedule
    from ackline.worker.claims import LeaseClient as LeaseClient
    from ackline.worker.job_lease import JobLease as JobLease
    from ackline.worker.worker import Worker as Worker
    from ackline.worker.worker import WorkerStuck as WorkerStuck
else:
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names:
                value = globals()[name] = getattr(import_module(module), name)
                return value
        raise AttributeError(f"module 'ackline' has no attribute {name!r}")

    def __dir__():
        return __all__
