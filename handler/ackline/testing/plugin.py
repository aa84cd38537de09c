"""The pytest plugin. Installing Ackline registers it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ackline.app import App
    from ackline.testing.sandbox import Sandbox


@pytest.fixture
def sandbox(app: "App") -> Iterator["Sandbox"]:
    """An in-memory stack that runs the App given by your own `app` fixture."""
    from ackline.testing.sandbox import Sandbox

    with Sandbox(app) as opened:
        yield opened
