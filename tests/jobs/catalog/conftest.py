import pytest

from tests.jobs.catalog.uploads import Catalog


@pytest.fixture
def catalog():
    with Catalog() as opened:
        yield opened
