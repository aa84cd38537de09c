"""The on-call dashboard, as an ASGI app. It needs the `cli` extra."""

from ackline.dashboard.app import Dashboard

__all__ = ["Dashboard"]
