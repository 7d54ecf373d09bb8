import pytest

from tests.harness.seaweed import Seaweed, find_weed
from tests.support import unavailable


@pytest.fixture(scope="session")
def seaweed():
    if not find_weed():
        unavailable("SeaweedFS is not installed; see tests/harness/seaweed.py")
    with Seaweed() as server:
        yield server
