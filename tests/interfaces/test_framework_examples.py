"""The examples run, and the core needs none of the frameworks. test_hermes.py runs Hermes's."""

import runpy
import subprocess
import sys

import pytest

from tests.interfaces.hermes.host import EXAMPLES

WITHOUT_EXTRAS = """
import importlib, sys

extras = "agents anthropic fastapi langchain langchain_core langgraph mcp openai"
extras += " pydantic_ai uvicorn"
sys.modules.update(dict.fromkeys(extras.split()))  # Importing any of them now fails.

from lossless_memory import AsyncMemory, Memory, MissingExtra

with Memory.open("memory://", embedder=None) as memory:
    memory.conversation("chat").append({"role": "user", "content": "I moved to Lisbon."})
    assert "Lisbon" in str(memory.tools().call("recall", {"query": "Lisbon"})["results"])
    assert memory.conversation("chat").context(100, format="gemini").messages
    try:
        memory.conversation("chat").context(100, format="pydantic_ai")
    except MissingExtra as error:
        print(error)
for module in ("langgraph", "openai_agents", "langchain", "pydantic_ai"):
    try:
        importlib.import_module(f"lossless_memory.interfaces.{module}")
    except MissingExtra as error:
        print(error)
"""


@pytest.mark.parametrize(
    ("example", "ending"),
    [
        ("async_memory", "ann: I moved to Lisbon in May.\nbob: I moved to Oslo last year.\n"),
        ("langgraph_store", "Where do I live? -> You told me: I live in Lisbon.\n"),
        ("agents_session", "The last request began with: I moved to Lisbon in May.\n"),
        ("langchain_middleware", "Where do I live? -> In Lisbon.\n"),
        ("pydantic_ai_capability", "Where do I live? -> In Lisbon.\n"),
    ],
    ids=lambda value: value[:16],
)
def test_the_example_runs(example, ending, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOSSLESS_MEMORY_EMBEDDER__PROVIDER", "none")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    runpy.run_path(str(EXAMPLES / f"{example}.py"), run_name="__main__")
    assert capsys.readouterr().out.endswith(ending)


def test_the_core_works_without_extras_and_a_missing_one_is_named():
    command = [sys.executable, "-c", WITHOUT_EXTRAS]
    errors = subprocess.check_output(command, text=True, timeout=120).splitlines()
    extras = "pydantic-ai", "langgraph", "agents", "langchain", "pydantic-ai"
    for extra, error in zip(extras, errors, strict=True):
        assert f'pip install ".[{extra}]"' in error
