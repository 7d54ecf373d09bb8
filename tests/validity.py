"""What providers require of a request, and what the library promises of a context.

Written from the providers' rules, and independent of the code under test.
"""

import json
import re

from lossless_memory import Summary

OPENAI_FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id"}


def check_openai(messages):
    waiting = []
    for message in messages:
        assert set(message) <= OPENAI_FIELDS
        if message["role"] == "tool":
            assert message["tool_call_id"] in waiting, "a result without its call"
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting, "a call without its result"
        assert message["content"] or message["tool_calls"]
        waiting = [call["id"] for call in message.get("tool_calls", ())]
        for block in message["content"] if isinstance(message["content"], list) else ():
            assert block["type"] in ("text", "image_url", "input_audio", "file")
    assert not waiting, "a call without its result"


def check_anthropic(messages):
    assert not messages or messages[0]["role"] == "user"
    waiting, used = [], []
    roles = "".join(message["role"][0] for message in messages)
    assert not re.search("as|su", roles), "a system message goes between a request and its reply"
    for message in messages:
        assert set(message) == {"role", "content"}
        assert message["role"] in ("user", "assistant", "system")
        body = message["content"]
        blocks = [{"type": "text", "text": body}] if isinstance(body, str) else body
        assert blocks
        assert blocks[-1]["type"] != "thinking"
        assert all(block["text"].strip() for block in blocks if block["type"] == "text")
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        assert sorted(results) == sorted(waiting), "results must directly follow their calls"
        assert all(block["type"] == "tool_result" for block in blocks[: len(results)])
        calls = [block for block in blocks if block["type"] == "tool_use"]
        assert all(isinstance(call["input"], dict) for call in calls)
        waiting = [call["id"] for call in calls]
        used += waiting
    assert not waiting, "a call without its result"
    assert len(used) == len(set(used))
    assert all(re.fullmatch(r"[A-Za-z0-9_-]+", id) for id in used)


def check_context(memory, chat, context, budget, format="openai"):
    """Assert that a context fits, is valid, and covers each active message once, in order."""
    assert context.tokens <= budget
    (check_openai if format == "openai" else check_anthropic)(context.messages)
    written = json.dumps(context.messages, ensure_ascii=False)
    written.encode()
    covered = [message.id for item in context.items for message in memory.expand(item.id)]
    assert covered == [message.id for message in chat.messages(active=True)]
    assert all(item.id in written for item in context.items if isinstance(item, Summary))
