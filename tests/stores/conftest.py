import pytest

from tests.harness.postgres_server import Postgres, find_postgres
from tests.harness.seaweed import Seaweed, find_weed
from tests.support import unavailable


@pytest.fixture(scope="session")
def seaweed():
    if not find_weed():
        unavailable("SeaweedFS is not installed; see tests/harness/seaweed.py")
    with Seaweed() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    if not find_postgres():
        unavailable("PostgreSQL is not installed; see tests/harness/postgres_server.py")
    with Postgres() as server:
        yield server
