"""What each provider requires of a request: its SDK's types, and calls paired with results."""

import functools
import re
import typing
from collections import abc
from types import UnionType

import typing_extensions
from anthropic.types.beta import BetaMessageParam
from google.genai import types as genai
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_openai_messages
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import ResponseInputItemParam
from pydantic_ai import messages as pydantic_ai

from tests import validity

hints = functools.cache(functools.partial(typing_extensions.get_type_hints, include_extras=True))


def conforms(value, type):
    """Check a value against an SDK's TypedDicts. Unlike Pydantic, this refuses unknown keys."""
    origin, arguments = typing.get_origin(type), typing.get_args(type)
    if origin in (typing.Required, typing.Annotated):
        return conforms(value, arguments[0])
    if origin in (typing.Union, UnionType):
        return any(conforms(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin in (list, abc.Iterable) or "SequenceNotStr" in str(origin):
        return isinstance(value, list) and all(conforms(item, arguments[0]) for item in value)
    if typing_extensions.is_typeddict(type):
        fields = hints(type)
        required = {key for key in fields if typing.get_origin(fields[key]) is typing.Required}
        complete = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return complete and all(conforms(item, fields[key]) for key, item in value.items())
    return isinstance(value, origin or type)


def check_openai(messages):
    sent = [{k: v for k, v in m.items() if k != "reasoning_content"} for m in messages]
    for message in sent:
        assert conforms(message, ChatCompletionMessageParam), message
        ids = [call["id"] for call in message.get("tool_calls", ())]
        assert all(0 < len(id) <= 40 for id in ids)
        assert len(set(ids)) == len(ids)
    validity.check_openai(sent)


def check_anthropic(messages):
    used = set()
    for message in messages:
        assert conforms(message, BetaMessageParam), message
        for block in message["content"] if isinstance(message["content"], list) else ():
            if block["type"] == "server_tool_use":
                used.add(block["id"])
            elif block["type"].endswith("_tool_result"):
                used.remove(block["tool_use_id"])
    assert not used
    validity.check_anthropic(messages)


def check_responses(items):
    waiting, used = [], set()
    for item, following in zip(items, [*items[1:], {}], strict=False):
        assert conforms(item, ResponseInputItemParam), item
        type = item.get("type", "")
        if type.endswith("_output"):
            waiting.remove((type.removesuffix("_output"), item["call_id"]))
        elif "call_id" in item:
            assert item["call_id"] not in used
            assert len(item["call_id"]) <= 64
            used.add(item["call_id"])
            waiting.append((type, item["call_id"]))
        elif type == "reasoning":
            assert following.get("id") == item["id"].replace("rs_", "led_"), "lost what it led to"
        elif item.get("role") == "user":
            assert not waiting
    assert not waiting
    ids = {item.get("id", "") for item in items}
    assert all(id.replace("led_", "rs_") in ids for id in ids), "lost its reasoning"


def check_gemini(contents):
    waiting, role = [], "model"
    for content in map(genai.Content.model_validate, contents):
        assert content.role in ("user", "model")
        assert (role, content.role) != ("model", "model")
        assert content.parts
        responses = [part.function_response for part in content.parts if part.function_response]
        assert [(each.id, each.name) for each in responses] == waiting
        assert len(responses) in (0, len(content.parts))
        calls = [part for part in content.parts if part.function_call]
        assert not calls or calls[0].thought_signature
        waiting, role = [(p.function_call.id, p.function_call.name) for p in calls], content.role
    assert not waiting


def check_langchain(messages):
    waiting, used = [], []
    for message in messages:
        assert isinstance(message, BaseMessage)
        if isinstance(message, ToolMessage):
            waiting.remove(message.tool_call_id)
            continue
        assert not waiting
        waiting = [c["id"] for c in message.tool_calls] if isinstance(message, AIMessage) else []
        assert message.content or waiting
        used += waiting
    assert not waiting
    assert len(set(used)) == len(used)
    convert_to_openai_messages(messages)


def check_pydantic_ai(messages):
    adapter = pydantic_ai.ModelMessagesTypeAdapter
    assert adapter.validate_json(adapter.dump_json(messages)) == messages
    waiting, used = [], []
    for message in messages:
        assert message.parts
        answers = [p for p in message.parts if p.part_kind in ("tool-return", "retry-prompt")]
        assert sorted((p.tool_call_id, p.tool_name) for p in answers) == sorted(waiting)
        calls = [part for part in message.parts if part.part_kind == "tool-call"]
        assert all(isinstance(call.args_as_dict(), dict) for call in calls)
        waiting = [(call.tool_call_id, call.tool_name) for call in calls]
        used += waiting
    assert not waiting
    assert len(set(used)) == len(used)
    assert all(re.fullmatch(r"[\w.:-]+", id) for id, _ in used)


CHECKS = {
    "openai": check_openai,
    "anthropic": check_anthropic,
    "responses": check_responses,
    "gemini": check_gemini,
    "langchain": check_langchain,
    "pydantic_ai": check_pydantic_ai,
}
