import threading

import pytest

from lossless_memory import Memory
from lossless_memory.journal import leases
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


@pytest.fixture
def others_waiting(monkeypatch):
    """A function that returns True once so many threads have found their job held by another."""
    hold, waiting, changed = leases._hold, set(), threading.Condition()

    def watched(*arguments):
        if not (held := hold(*arguments)):
            with changed:
                waiting.add(threading.get_ident())
                changed.notify_all()
        return held

    def wait(count):
        with changed:
            return changed.wait_for(lambda: len(waiting) >= count, timeout=60)

    monkeypatch.setattr(leases, "_hold", watched)
    return wait
