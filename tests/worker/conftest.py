import pytest

from tests.worker.fleet import Fleet


@pytest.fixture
def make_fleet():
    fleets = []

    def make(**options):
        fleets.append(Fleet(**options))
        return fleets[-1]

    yield make
    for fleet in fleets:
        fleet.close()


@pytest.fixture
def fleet(make_fleet):
    return make_fleet()
