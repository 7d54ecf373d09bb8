import json
import logging
import re
from pathlib import Path

import jsonschema
import pytest
from anthropic.types import ToolParam
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.types import Tool
from openai.types.chat import ChatCompletionFunctionToolParam
from pydantic import TypeAdapter

from lossless_memory import InvalidInput, Memory
from lossless_memory.messages.tokens.estimate import estimate_tokens
from tests.support import user
from tests.tools.world import BAD_CALLS, good_calls, populate, scribe, sent

# Prompts that were written for other memories use these.
PROMISED = {
    "lcm_grep": "pattern mode scope role since before limit conversationId allConversations",
    "lcm_describe": "id",
    "lcm_expand": "summaryIds query maxDepth tokenCap includeMessages",
    "lcm_expand_query": "prompt query summaryIds",
    "lcm_synthesize_around": "window_kind target period windowHours windowK",
    "lcm_get_entity": "name",
    "lcm_search_entities": "query mode entityType",
    "remember": "content type tags",
    "recall": "query limit min_score",
    "supersede": "memory_id superseded_by reason",
    "consolidate_memories": "source_ids content type reason",
    "provenance": "memory_id",
}


def inputs(tools):
    return {schema["name"]: schema["inputSchema"] for schema in tools.schemas("mcp")}


def test_every_tool_works_on_every_backend(url):
    with Memory.open(url, embedder=None, llm=scribe) as memory:
        calls, tools = good_calls(populate(memory)), memory.tools(forget=True)
        assert calls.keys() == BAD_CALLS.keys() == set(tools.names)
        for name, (arguments, expected) in calls.items():
            jsonschema.validate(arguments, inputs(tools)[name])
            result = tools.call(name, json.dumps(arguments))
            assert "error" not in result
            assert expected in sent(result), name
            assert json.loads(sent(result)) == result


def test_every_tool_explains_a_failure_and_writes_nothing(call, staffed):
    before = staffed.status()
    for name, (arguments, expected) in BAD_CALLS.items():
        result = call(name, **arguments)
        assert list(result) == ["error"]
        assert expected in result["error"]
    assert staffed.status() == before


def test_the_three_formats_are_valid_and_say_the_same(memory):
    tools = memory.tools(forget=True)
    formats = (tools.schemas(), tools.schemas("anthropic"), tools.schemas(format="mcp"))
    for openai, anthropic, mcp in zip(*formats, strict=True):
        assert TypeAdapter(ChatCompletionFunctionToolParam).validate_python(openai) == openai
        assert TypeAdapter(ToolParam).validate_python(anthropic).keys() == anthropic.keys()
        assert Tool.model_validate(mcp).model_dump(by_alias=True, exclude_none=True) == mcp
        schema = openai["function"]["parameters"]
        assert schema == anthropic["input_schema"] == mcp["inputSchema"]
        jsonschema.Draft202012Validator.check_schema(schema)
        assert re.fullmatch(r"\w{1,64}", mcp["name"])
        assert 0 < len(mcp["description"]) <= 1024
        for parameter in schema["properties"].values():
            assert parameter["description"]
            if "default" in parameter:
                jsonschema.validate(parameter["default"], parameter)
    with pytest.raises(InvalidInput, match="anthropic"):
        tools.schemas("claude")


def test_the_promised_arguments_are_there(memory):
    schemas = inputs(memory.tools())
    for name, arguments in PROMISED.items():
        assert set(arguments.split()) <= schemas[name]["properties"].keys()


def test_a_host_may_edit_the_schemas_that_it_got(memory):
    inputs(memory.tools())["remember"]["properties"]["tags"]["items"].clear()
    assert inputs(memory.tools())["remember"]["properties"]["tags"]["items"] == {"type": "string"}


def test_the_manual_lists_every_tool_with_its_arguments(memory):
    manual = (Path(__file__).parents[2] / "docs" / "tools.md").read_text(encoding="utf-8")
    rows = dict(re.findall(r"^\| `(\w+)` \| (.*?) ?\|", manual, re.MULTILINE))
    for name, schema in inputs(memory.tools(forget=True)).items():
        assert set(re.findall(r"`(\w+)`", rows[name])) == schema["properties"].keys(), name


def test_the_hints_are_true(staffed, world):
    tools = staffed.tools(forget=True)
    hints = {schema["name"]: schema["annotations"] for schema in tools.schemas("mcp")}
    assert [name for name in hints if hints[name]["destructiveHint"]] == ["forget"]
    readers = tuple(name for name in hints if hints[name]["readOnlyHint"])
    assert staffed.tools(read_only=True).names == readers
    for name, (arguments, _) in good_calls(world).items():
        head = staffed._store().head("default")
        tools.call(name, arguments)
        assert (staffed._store().head("default") == head) == (name in readers), name


def test_a_host_chooses_the_tools(memory):
    assert "forget" not in memory.tools().names
    assert memory.tools("recall").names == ("recall",)
    assert memory.tools(["recall"], forget=True).names == ("recall", "forget")
    assert len(memory.tools(starter=True).names) == 6
    assert set(memory.tools("topics", starter=True, read_only=True).names) == {
        *("recall", "lcm_grep", "lcm_describe", "lcm_expand", "topics")
    }


def test_a_tool_that_is_not_offered_does_not_run(memory):
    note = memory.remember("Stays.")
    for name in ("forget", "functions.forget", "Forget"):
        assert "switched off" in memory.tools().call(name, {"memory_id": note.id})["error"]
    assert (
        "switched off" in memory.tools(read_only=True).call("remember", {"content": "x"})["error"]
    )
    assert memory.notes() == [note]


@pytest.mark.parametrize(
    ("settings", "saying"),
    [
        ({"names": ["recal"]}, "Did you mean 'recall'"),
        ({"names": []}, "empty"),
        ({"names": "forget"}, "forget=True"),
        ({"names": "remember", "read_only": True}, "read-only"),
        ({"forget": True, "read_only": True}, "read-only"),
        ({"max_tokens": 10}, "at least 500"),
        ({"conversation": ""}, "empty"),
    ],
)
def test_a_host_s_mistake_raises(memory, settings, saying):
    with pytest.raises(InvalidInput, match=saying):
        memory.tools(**settings)


def test_no_argument_reaches_another_scope(staffed, world):
    stranger = staffed.scope("stranger")
    stranger.conversation("own").append(user("Nothing to see."))
    tools, before = stranger.tools(forget=True), staffed.status()
    for name, (arguments, _) in good_calls(world).items():
        if name == "remember":
            arguments["sources"] = world.new
        for way_out in ({}, {"allConversations": True}, {"conversationId": "chat"}):
            result = sent(tools.call(name, arguments | way_out))
            assert not re.search(r"4711\b|Porto|Lisbon|spare key|Likes|moved|Turn", result), name
        assert "error" in tools.call(name, arguments | {"scope": "default"})
    assert staffed.status() == before
    assert not stranger.notes()


def test_a_fault_of_the_host_s_store_is_logged_and_not_shown(memory, monkeypatch, caplog):
    def commit(*_, **__):
        raise RuntimeError("password=hunter2")

    monkeypatch.setattr(memory._store(), "commit", commit)
    with caplog.at_level(logging.ERROR):
        error = memory.tools().call("remember", {"content": "x"})["error"]
    assert "RuntimeError" in error
    assert "hunter2" not in error
    assert "hunter2" in caplog.text


def test_a_closed_memory_is_an_error_too(memory):
    tools = memory.tools()
    memory.close()
    assert "closed" in tools.call("lcm_status")["error"]


def test_no_call_raises_breaks_a_tool_or_overruns(staffed, world, caplog):
    tools = staffed.tools(max_tokens=500)
    calls, schemas = good_calls(world), inputs(tools)
    telling = [world.summary, world.new, "9999-12-31", "0001-01-01", "a\x00b\ud83d", "x" * 3_000]
    odd = st.sampled_from([*telling, 10**400, 10**12, 1e-9, 0, "[", "[[1]]", " ", b"x", {1}])
    plain = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
    values = odd | plain | st.lists(odd | plain, max_size=2) | st.dictionaries(st.none(), odd)

    @settings(max_examples=400)
    @given(st.sampled_from(tools.names), st.data())
    def check(name, data):
        keys = st.sampled_from([*schemas[name]["properties"], "unknown"])
        changes = data.draw(st.dictionaries(keys, values, min_size=1, max_size=2))
        assert estimate_tokens(sent(tools.call(name, calls[name][0] | changes))) <= 500
        assert not caplog.records

    check()
