"""Real conversations, from the public data sets."""

import pytest

from tests.support import read_jsonl
from tests.validity import check_context, check_openai


@pytest.mark.slow
def test_the_airline_runs_fit_at_every_turn(data, memory, chat):
    runs = read_jsonl(data / "transcripts" / "openai-airline.jsonl")
    messages = [message for run in runs for message in run["messages"]]
    for message in messages:
        chat.append(message)
        context = chat.context(6_000)
        assert context.tokens <= 6_000
        check_openai(context.messages)
    check_context(memory, chat, context, 6_000)
    assert [message.raw for message in chat.messages()] == messages


@pytest.mark.parametrize("format", ["openai", "anthropic"])
def test_a_claude_code_log_fits_and_comes_back_without_repeats(data, memory, chat, format):
    events = read_jsonl(data / "transcripts" / "claude-code.jsonl")
    logged = [{**event["message"], "id": event["uuid"]} for event in events if "message" in event]
    for start in range(0, len(logged), 47):
        chat.extend(logged[start : start + 47])
        context = chat.context(8_000, format=format)
        check_context(memory, chat, context, 8_000, format)
        assert chat.sync(context.messages) == []
    assert len(chat.messages(active=True)) == len(logged)
