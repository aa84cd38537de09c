"""For testing an application: `Sandbox`, and the pytest fixture `sandbox`."""

from typing import TYPE_CHECKING

__all__ = ["Sandbox"]

if TYPE_CHECKING:
    from ackline.testing.sandbox import Sandbox
else:

    def __getattr__(name):  # pytest imports this package in every run, used or not
        if name != "Sandbox":
            raise AttributeError(f"module 'ackline.testing' has no attribute {name!r}")
        from ackline.testing.sandbox import Sandbox

        return Sandbox
