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


def calling(*ids, text=None, arguments="{}"):
    """An OpenAI assistant message that calls a tool once for each id."""
    function = {"name": "look_up", "arguments": arguments}
    calls = [{"id": id, "type": "function", "function": function} for id in ids]
    return assistant(text, tool_calls=calls)


def result(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def system(text):
    return {"role": "system", "content": text}


def chatter(count, start=0):
    """Turns that alternate between user and assistant, each with facts of its own."""
    return [
        (assistant if n % 2 else user)(
            f"Turn {n}: order {1000 + n} ships from depot {n % 7} and we agreed to check it again."
        )
        for n in range(start, start + count)
    ]
