import pytest

from lossless_memory.journal.journal import Journal
from lossless_memory.journal.scope_cache import open_store


@pytest.fixture
def journal():
    return Journal(open_store("memory://"))


@pytest.fixture(autouse=True)
def no_provider_settings(monkeypatch):
    for provider in ("OPENAI", "ANTHROPIC"):
        for setting in ("API_KEY", "BASE_URL"):
            monkeypatch.delenv(f"{provider}_{setting}", raising=False)
