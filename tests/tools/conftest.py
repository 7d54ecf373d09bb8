import pytest

from lossless_memory import Memory
from tests.tools.world import populate, scribe


@pytest.fixture
def staffed():
    """A memory with a model."""
    with Memory.open("memory://", embedder=None, llm=scribe) as opened:
        yield opened


@pytest.fixture
def world(staffed):
    return populate(staffed)


@pytest.fixture
def call(staffed, world):
    """Calls a tool of the populated memory, from within the conversation "chat"."""
    tools = staffed.tools(conversation="chat", forget=True)
    return lambda tool, /, **arguments: tools.call(tool, arguments)
