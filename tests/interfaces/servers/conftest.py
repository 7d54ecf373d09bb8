import sysconfig
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def program():
    """The installed `lossless-memory` command."""
    return str(Path(sysconfig.get_path("scripts"), "lossless-memory"))


@pytest.fixture(autouse=True)
def _no_vectors_in_children(monkeypatch):
    monkeypatch.setenv("LOSSLESS_MEMORY_EMBEDDER__PROVIDER", "none")
