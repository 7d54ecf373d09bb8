"""Small helpers that tests of every area share."""

import json
import os

import pytest

BACKENDS = ("memory", "duckdb", "lancedb")


def url_for(backend, folder):
    return "memory://" if backend == "memory" else f"{backend}://{folder / f'store.{backend}'}"


def unavailable(reason):
    """Skip a test whose data or server is missing. In CI, where nothing may be, fail it."""
    if os.environ.get("REQUIRE_ALL_TESTS"):
        pytest.fail(reason)
    pytest.skip(reason)


def read_jsonl(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def user(text, **fields):
    return {"role": "user", "content": text, **fields}


def assistant(text, **fields):
    return {"role": "assistant", "content": text, **fields}
