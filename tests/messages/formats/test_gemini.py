import pytest
from google.genai import types

from tests.messages.formats.histories import PROMPT, Exchange, written
from tests.messages.formats.rules import check_gemini

ROUND = [("", "tides", "Noon."), ("", "winds", "Calm.")]
SHAPES = {
    "objects": lambda content: content,
    "dicts with bytes": lambda content: content.model_dump(),
    "JSON": lambda content: content.to_json_dict(),
    "REST": lambda content: content.model_dump(mode="json", by_alias=True, exclude_none=True),
}


def dumped(contents):
    return [types.Content.model_validate(content).model_dump() for content in contents]


@pytest.mark.parametrize("shape", SHAPES)
def test_contents_are_stored_whole_and_go_back_with_their_signatures(chat, shape):
    prompt, *contents = written("gemini", Exchange("Hi.", "Ho.", [ROUND], True, True, True))
    _, *stored = chat.extend([prompt, *map(SHAPES[shape], contents)])
    context = chat.context(10_000, format="gemini")
    assert dumped(each.raw for each in stored) == dumped(context.messages) == dumped(contents)
    assert context.system == PROMPT


def test_a_streamed_reply_is_one_turn_and_responses_find_their_calls_by_name(chat):
    def call(name):
        return {"functionCall": {"name": name, "args": {"cityName": "Porto"}, "id": name}}

    def response(name):
        return {"functionResponse": {"name": name, "response": {"of": name}}}

    signed = {"thoughtSignature": "c2ln"}
    chunks = [
        [{"text": "Let me look."}],
        [call("tides") | signed, call("winds")],
        [{"text": "", **signed}],
    ]
    chat.append({"parts": [{"text": "Can I sail?"}]})
    chat.extend({"role": "model", "parts": parts} for parts in chunks)
    chat.append({"role": "user", "parts": [response("winds"), response("tides")]})
    context = chat.context(1_000, format="gemini")
    check_gemini(context.messages)
    assert [len(content["parts"]) for content in context.messages] == [1, 4, 2]
    assert context.messages[1]["parts"][1]["function_call"]["args"] == {"cityName": "Porto"}
    assert context.system is None
