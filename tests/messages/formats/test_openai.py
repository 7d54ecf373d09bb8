import pytest

from tests.messages.formats.rules import CHECKS
from tests.support import assistant, calling, result, user

REASONING = {
    "reasoning_content": "",
    "reasoning_details": [{"type": "reasoning.encrypted", "data": "c2VhbGVk"}],
    "extra_content": {"google": {"thought_signature": "c2ln"}},
    "reasoning_of_next_year": {"steps": 3},
}


def test_reasoning_goes_back_to_its_own_format_and_a_hosts_fields_to_none(chat):
    reply = calling("c1") | REASONING
    reply["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "dG9v"}}
    noted = {"timestamp": 5, "annotations": [], "refusal": None, "reasoning": None}
    chat.extend([user("Go.", reasoning="Mine."), reply | noted, result("c1", "Done.")])
    assert chat.context(1_000).messages == [user("Go."), reply, result("c1", "Done.")]
    for format in CHECKS.keys() - {"openai"}:
        assert "c2VhbGVk" not in str(chat.context(1_000, format=format).messages)


def test_thinking_blocks_go_back(chat):
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}]
    said = [user("Go."), calling("c1") | {"thinking_blocks": blocks}, result("c1", "Done.")]
    chat.extend(said)
    assert chat.context(1_000).messages == said


@pytest.mark.parametrize("ids", [("x" * 83, "x" * 84), ("a.b", "a:b"), ("same", "same"), ("", "")])
def test_call_ids_meet_each_formats_limits_and_keep_their_results(chat, ids):
    answers = [result(id, text) for id, text in zip(ids, ("First.", "Second."), strict=True)]
    chat.extend([user("Go."), calling(*ids), *answers, assistant("Done.")] * 2)
    for format, check in CHECKS.items():
        context = chat.context(2_000, format=format)
        check(context.messages)
        assert not context.omitted
        assert chat.sync(context.messages) == [], format
