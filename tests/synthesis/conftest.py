import pytest

from lossless_memory import Memory
from tests.synthesis.scripts import Model


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def memory(model):
    with Memory.open("memory://", embedder=None, llm=model) as opened:
        yield opened


@pytest.fixture
def plain():
    """A memory with no model."""
    with Memory.open("memory://", embedder=None) as opened:
        yield opened


@pytest.fixture
def cramped(model):
    """A memory whose model takes in little at once."""
    config = {"llm": {"input_tokens": 800}}
    with Memory.open("memory://", embedder=None, llm=model, config=config) as opened:
        yield opened
