"""`notifications.deliver`: send rendered content by mail, SNS or a signed webhook."""

from typing import TYPE_CHECKING

from jobs.notifications.payload import Content, Notification

__all__ = ["Content", "Notification", "deliver"]

if TYPE_CHECKING:
    from jobs.notifications.delivery import deliver
else:

    def __getattr__(name):
        """The job loads on first use, so that a producer needs only pydantic to import the payload."""
        if name != "deliver":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from jobs.notifications.delivery import deliver

        return deliver
