import pytest

from ackline import Operator
from ackline.oncall import pausing
from tests.support.work import Rig


@pytest.fixture
def rig():
    with Rig(attempts=1) as rig:
        yield rig


@pytest.fixture
def operator(rig, monkeypatch):
    monkeypatch.setattr(pausing, "NEWS_TRAVELS", 0)
    return Operator(rig.ports)
