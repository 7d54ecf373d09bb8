import pytest
from google.genai import types

from lossless_memory.messages import formats
from lossless_memory.messages.content import readable
from lossless_memory.messages.validate import admit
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


@pytest.mark.parametrize("shape", SHAPES)
def test_a_reply_without_parts_is_stored_and_not_sent(chat, shape):
    asked = {"role": "user", "parts": [{"text": "Why?"}]}
    chat.extend([asked, SHAPES[shape](types.Content(role="model")), asked])
    assert [message.role for message in chat.messages()] == ["user", "assistant", "user"]
    assert chat.context(1_000, format="gemini").messages == [asked, asked]


@pytest.mark.parametrize("way", ["append", "extend", "sync"])
def test_a_word_that_a_stream_cut_is_found_and_sent_whole(memory, chat, way):
    chunks = ["It is Lis", "b", "on, taken", " ", "in 11", "47."]
    contents = [types.Content(role="model", parts=[types.Part(text=text)]) for text in chunks]
    chat.append({"parts": [{"text": "What is the capital?"}]})
    if way == "append":
        for content in contents:
            chat.append(content)
    else:
        getattr(chat, way)([*([chat.messages()[0].raw] if way == "sync" else []), *contents])
    for word in ("Lisbon", "1147"):
        assert (len(memory.grep(word)), len(memory.recall(word))) == (1, 1)
    assert [m.raw["parts"][0]["text"] for m in chat.messages()[1:]] == chunks
    for format in formats.FORMATS:
        reply = chat.context(1_000, format=format.name).messages[-1]
        assert readable(admit(reply, "").raw) == "".join(chunks), format.name


@pytest.mark.parametrize(("error", "failed"), [(None, False), ("", False), ("No tide.", True)])
def test_only_a_result_with_an_error_has_failed(chat, error, failed):
    response = {"name": "tides", "response": {"high": "Noon.", "error": error}}
    chat.append({"parts": [{"text": "When?"}]})
    chat.append({"role": "model", "parts": [{"function_call": {"name": "tides", "args": {}}}]})
    chat.append({"parts": [{"function_response": response}]})
    [result] = chat.context(1_000, format="anthropic").messages[-1]["content"]
    assert result.get("is_error", False) is failed
