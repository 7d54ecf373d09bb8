import pytest

from benchmarks.postgres_server import Postgres, find_postgres
from benchmarks.seaweed import Seaweed, find_weed
from tests.support import unavailable


@pytest.fixture(scope="session")
def seaweed():
    if not find_weed():
        unavailable("SeaweedFS is not installed; see benchmarks/seaweed.py")
    with Seaweed() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    if not find_postgres():
        unavailable("PostgreSQL is not installed; see benchmarks/postgres_server.py")
    with Postgres() as server:
        yield server
