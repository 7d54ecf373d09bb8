import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.internal.conjecture import providers

from lossless_memory import Memory
from tests.support import BACKENDS, unavailable, url_for

pytest.register_assert_rewrite("tests.validity")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
for variable in [name for name in os.environ if name.startswith("LOSSLESS_MEMORY_")]:
    del os.environ[variable]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
# Shrinking a state machine's failure takes minutes: ask for it with --hypothesis-profile=shrink.
settings.register_profile("shrink", settings.get_profile("seeded"), phases=list(Phase))
# To look for new failures, with other examples on each run: --hypothesis-profile=explore.
settings.register_profile("explore", settings.get_profile("seeded"), derandomize=False)
settings.load_profile("seeded")
# Hypothesis also draws from the constants of whichever of our modules are loaded. So a test's
# examples would depend on the tests that its worker ran before, whatever the seed.
providers.is_local_module_file = lambda path: False


@pytest.fixture(params=BACKENDS)
def url(request, tmp_path):
    """A new store's URL, on each backend in turn."""
    return url_for(request.param, tmp_path)


@pytest.fixture(params=["duckdb", "lancedb"])
def disk_url(request, tmp_path):
    """A new store's URL, on each backend that survives a reopen."""
    return url_for(request.param, tmp_path)


@pytest.fixture(scope="session")
def postgres():
    from tests.harness.postgres_server import Postgres, find_postgres

    if not find_postgres():
        unavailable("PostgreSQL is not installed; see tests/harness/postgres_server.py")
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which are not part of this repository."""
    folder = Path(os.environ.get("DATA_DIR", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        # Even in CI, since it cannot install them.
        pytest.skip(f"the public data sets are not in {folder}; set DATA_DIR")
    return folder


@pytest.fixture
def memory():
    """An in-memory store without vectors, for behaviour that no backend has a say in."""
    with Memory.open("memory://", embedder=None) as opened:
        yield opened


@pytest.fixture
def chat(memory):
    return memory.conversation("chat")
