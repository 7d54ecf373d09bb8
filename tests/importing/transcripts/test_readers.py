import json
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from lossless_memory.errors import InvalidInput
from lossless_memory.importing.transcripts.reader import read_file
from tests.importing.transcripts.samples import CHAT, chatgpt, event, jsonl
from tests.support import assistant, user

MOMENT = datetime(2024, 1, 19, 14, 30, tzinfo=UTC)
GOOD = jsonl([user("hi")])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("readers") / "chat.jsonl"

    def read(text, conversation=None):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        with closing(read_file(path, conversation)) as spool:
            return [
                SimpleNamespace(
                    conversation=each.structure.name, history=list(spool.messages(each))
                )
                for each in spool.transcripts
            ]

    return read


def raws(transcripts):
    return [[message.raw for message in transcript.history] for transcript in transcripts]


def texts(transcript):
    return [message.raw["content"] for message in transcript.history]


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps(CHAT),
        json.dumps(CHAT, indent=2),
        json.dumps({"model": "m", "messages": CHAT}, indent="\t"),
        json.dumps([{"Messages": CHAT}]),
        json.dumps([CHAT]),
        "\n".join(json.dumps(message, indent=1) for message in CHAT),
        jsonl(CHAT).rstrip(),
        jsonl(CHAT).replace("\n", "\r\n"),
        "\n \n" + jsonl(CHAT).replace("\n", "\n\n"),
        "".join("\ufeff" + jsonl([message]) for message in CHAT),
        *(jsonl(CHAT).encode(encoding) for encoding in ("utf-16", "utf-16-le", "utf-16-be")),
        jsonl({key.upper() if key != "mood" else key: x for key, x in m.items()} for m in CHAT),
        jsonl({**message, "role": message["role"].title()} for message in CHAT),
    ],
    ids=lambda _: "",
)
def test_every_way_of_saving_gives_the_same_conversation(read, saved):
    clean = read(jsonl(CHAT))
    assert raws(clean) == [CHAT]
    assert read(saved) == clean


def test_letter_case_is_mended_in_blocks_and_calls_but_not_in_their_data(read):
    use = {"Type": "Tool_Use", "ID": "t", "Name": "f", "Input": {"Name": "X"}}
    call = {"Id": "c", "Function": {"Name": "f", "Arguments": "{}"}}
    [[message]] = raws(read(jsonl([{"Role": "ASSISTANT", "Content": [use], "Tool_Calls": [call]}])))
    assert message == assistant(
        [{"type": "tool_use", "id": "t", "name": "f", "input": {"Name": "X"}}],
        tool_calls=[{"id": "c", "function": {"name": "f", "arguments": "{}"}}],
    )


@pytest.mark.parametrize(
    "stamp",
    [{"at": "19.01.2024 14:30"}, {"timestamp": 1705674600000}, {"Created_At": 1705674600}],
)
def test_a_time_is_read_and_its_spelling_kept(read, stamp):
    [message] = read(jsonl([user("hi", **stamp)]))[0].history
    assert (message.at, message.raw) == (MOMENT, user("hi", **stamp))


def test_a_request_keeps_its_system_prompt(read):
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    found = read(json.dumps({"system": system, "messages": [user("hi")]}))
    assert raws(found) == [[{"role": "system", "content": system}, user("hi")]]


def test_each_line_of_runs_is_a_conversation_unless_one_is_named(read):
    runs = [[user("hi"), assistant("one")], [user("hi"), assistant("two")], [user("yo")]]
    text = jsonl({"messages": run} for run in runs)
    apart, [together] = read(text), read(text, "all")
    assert raws(apart) == runs
    assert len({transcript.conversation for transcript in apart}) == 3
    assert together.conversation == "all"
    assert texts(together) == ["hi", "one", "hi", "two", "yo"]


def test_a_name_outlasts_growth_and_tells_files_apart(read):
    def name(*messages):
        system = {"role": "system", "content": "The same in every file."}
        return read(jsonl([system, *messages]))[0].conversation

    assert name(user("hi")).startswith("chat-")
    assert name(user("hi")) == name(user("hi"), assistant("hello"))
    assert len({name(user("hi")), name(user("yo")), name(user("hi", at="2024-01-19"))}) == 3


def test_claude_code_events(read):
    first, second = assistant("Looking.", id="msg_1"), assistant("Done.", id="msg_1")
    main, aside = read(
        jsonl(
            [
                {"type": "summary", "summary": "A title"},
                event("u1", first),
                {"type": "progress", "sessionId": "s", "data": {"message": user("nested")}},
                event("u2", user("Search for it."), isSidechain=True),
                {"type": "system", "sessionId": "s", "content": "Compacted"},
                event("u3", second),
            ]
        )
    )
    assert raws([main, aside]) == [[first, second], [user("Search for it.")]]
    assert [message.external_id for message in main.history] == ["u1", "u3"]
    assert main.history[0].at == datetime(2026, 2, 11, 20, 36, 45, 618000, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (GOOD + "{'role': 'user'}\n" + GOOD, "line 2, is not valid JSON: expecting property name"),
        (GOOD + "\nnonsense\n" + GOOD, "line 3, is not valid JSON: .* found 'nonsense'"),
        (GOOD + '{"role": "user", "content":\n' + GOOD * 2, "line 2, is not valid JSON: it ends"),
        (GOOD + '{"role": "user", "content": "h\n' + GOOD, "line 2, is not valid JSON: it ends"),
        ('[\n{"role": "user", "content": ""},\n]', "line 2, is not valid JSON: .*comma"),
        ("role;content\nuser;hi\n", "line 1, is not JSON: it has 'role;content'"),
        (GOOD + "42\n", "line 2, holds 42"),
        (GOOD + '{"type": "function_call", "name": "f"}', "line 2, holds"),
        (GOOD + jsonl([{"role": "usr", "content": ""}]), "line 2.*Did you mean 'user'"),
        (GOOD + jsonl([user("hi", at="01/02/2024")]), "line 2: 'at' is ambiguous"),
        (GOOD + jsonl([user("hi", timestamp="noon")]), "line 2: timestamp is not a time"),
        (GOOD + '{"role": "user", "content": "", "x": NaN}', "line 2.* nan"),
        (GOOD + "[" * 100_000, "line 2, is nested too deeply"),
        (GOOD + '{"messages": "hi"}', 'line 2: "messages" must be a list'),
        (json.dumps({"messages": [user("hi"), {}]}, indent=1), "line 7, message 2 has no 'role'"),
        (jsonl([event("1", user("hi")), {"type": "user"}]), "line 2 must be a dict"),
        (jsonl([chatgpt(x={"parent": "y"}, y={"parent": "x"})]), "line 1.* its own ancestor"),
        *((empty, "holds no messages") for empty in ("", "\n", "[]", '{"messages": []}')),
    ],
    ids=lambda value: value[-30:],
)
def test_a_fault_names_the_file_line_and_cause(read, text, said):
    with pytest.raises(InvalidInput, match=rf"chat\.jsonl,? {said}"):
        read(text)


def test_a_last_line_cut_anywhere_is_called_cut_off(read):
    last = jsonl([user("é\x01\n🎉", n=-1.5e-9, ok=True, none=None, list=[1, {}])]).encode().strip()
    for cut in range(1, len(last)):
        with pytest.raises(InvalidInput, match="line 2, is cut off"):
            read(GOOD.encode() + last[:cut])
