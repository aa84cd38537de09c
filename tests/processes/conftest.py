import pytest

from ackline import SyncClient
from tests.processes.function import Journal


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path)


@pytest.fixture
def client(live):
    with SyncClient() as client:
        yield client
