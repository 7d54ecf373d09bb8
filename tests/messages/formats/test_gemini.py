import pytest
from google.genai import types

from lossless_memory import Memory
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
    chunks = ["It is Lis", "b", "on, taken", " ", "in 11", "", "47."]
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


def streamed(*texts):
    return [{"role": "model", "parts": [{"text": text}]} for text in texts]


@pytest.mark.parametrize("way", ["append", "extend", "sync", "one content"])
@pytest.mark.parametrize(
    ("lead", "secret"),
    [("Use ", "ghp_" + "aB3dE5gH7jK9" * 3), ("Set DB_PASSWORD=", "Tr0ub4dor9xQ")],
)
def test_a_secret_that_a_stream_cut_anywhere_is_redacted_and_known_again(way, lead, secret):
    text = f"{lead}{secret} from now on."
    with Memory.open("memory://", embedder=None, config={"redact": True}) as memory:
        for cut in range(1, len(text), 3):
            chat = memory.conversation(str(cut))
            history = [{"parts": [{"text": "Which key?"}]}, *streamed(text[:cut], "", text[cut:])]
            if way == "one content":
                history[1:] = [{"role": "model", "parts": [text[:cut], {"text": text[cut:]}]}]
            for batch in [[each] for each in history] if way == "append" else [history]:
                (chat.sync if way == "sync" else chat.extend)(batch)

            kept = "".join(f"{each.text} {each.metadata}" for each in chat.messages())
            sent = chat.context(1_000).messages[-1]["content"]
            assert secret not in kept + sent
            assert (sent[: len(lead)], sent[-14:]) == (lead, "] from now on.")
            if way != "append":  # There the first chunk is stored before its secret shows.
                assert secret[:3] not in kept
            assert chat.sync(history) == []
            memory.forget(chat.messages()[-1].id)
            assert chat.sync(history) == []


@pytest.mark.parametrize(("error", "failed"), [(None, False), ("", False), ("No tide.", True)])
def test_only_a_result_with_an_error_has_failed(chat, error, failed):
    response = {"name": "tides", "response": {"high": "Noon.", "error": error}}
    chat.append({"parts": [{"text": "When?"}]})
    chat.append({"role": "model", "parts": [{"function_call": {"name": "tides", "args": {}}}]})
    chat.append({"parts": [{"function_response": response}]})
    [result] = chat.context(1_000, format="anthropic").messages[-1]["content"]
    assert result.get("is_error", False) is failed
