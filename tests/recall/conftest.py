import pytest

from lossless_memory import Config, Memory
from lossless_memory.models.embedders.factory import open_embedder


@pytest.fixture(scope="session")
def minilm():
    return open_embedder(Config().embedder)


@pytest.fixture
def hybrid(minilm):
    """An in-memory store with the real embedder."""
    with Memory.open("memory://", embedder=minilm) as opened:
        yield opened


@pytest.fixture(params=["memory", "hybrid"])
def either(request):
    """A memory without vectors, and then one with them."""
    return request.getfixturevalue(request.param)
