"""The exports of ChatGPT, claude.ai and mem0, and ShareGPT's data."""

import pytest

from tests.importing.transcripts.samples import chatgpt, node, said, write
from tests.support import assistant


def branch(chat):
    return [text for _, text in said(chat, active=True)]


@pytest.mark.parametrize(
    ("current", "last"),
    [("a1", ["Lisbon."]), ("b2", ["Porto.", "Thanks."]), (None, ["Porto.", "Thanks."])],
)
def test_chatgpt_has_the_branch_on_screen_active(load, current, last):
    chat, _ = load([[chatgpt(current)]])
    assert (chat.id, branch(chat)) == ("chatgpt-2024-01-19-c0ffee42", ["Name a city.", *last])
    ids = {message.id: message.external_id for message in chat.messages()}
    links = [(ids.get(message.parent), message.external_id) for message in chat.messages()]
    assert links == [(None, "q"), ("q", "a1"), ("q", "a2"), ("a2", "b2")]


def test_chatgpt_tools_images_and_missing_times(load):
    image = {"content_type": "image_asset_pointer", "asset_pointer": "file-service://x"}
    output = {"content_type": "execution_output", "text": "42"}
    more = {
        "c": node("b2", "user", "", content={"parts": [image, "What is this?"]}),
        "d": node("c", "tool", "", author={"role": "tool", "name": "python"}, content=output),
    }
    *_, asked, answered = load([[chatgpt("d", **more)]])[0].messages()
    assert asked.raw["content"] == "[image]\nWhat is this?"
    assert answered.raw == assistant("42", name="python", chatgpt=more["d"]["message"])
    assert (answered.external_id, answered.at.timestamp()) == ("d", 1705674660.5)


def older_exports():
    linear = chatgpt("a1")
    del linear["mapping"]["a2"], linear["mapping"]["b2"]
    deleted = {
        "mapping": {**linear["mapping"], "x": node("a1", "user", "Hm.")},
        "current_node": "x",
    }
    dated = {"update_time": 1705674700}
    return [linear, chatgpt("a1") | dated, linear | deleted | dated]


@pytest.mark.parametrize("older", older_exports())
@pytest.mark.parametrize("newer_first", [True, False])
def test_the_newer_export_decides_the_branch_in_either_order(load, older, newer_first):
    later = node("a2", "user", "Thanks.", create_time=1705674800)
    newer = chatgpt("b2", b2=later) | {"update_time": 1705674800}
    for export in (newer, older) if newer_first else (older, newer):
        chat, _ = load([[export]])
    assert branch(chat) == ["Name a city.", "Porto.", "Thanks."]


def test_claude_ai(load):
    def message(id, parent, sender, **fields):
        return {"uuid": id, "parent_message_uuid": parent, "sender": sender, **fields}

    search = {"type": "tool_use", "name": "web_search", "input": {"query": "rye"}}
    notes = [{"file_name": "notes.txt", "extracted_content": "Use a starter."}]
    messages = [
        message("1", None, "human", text="I bake rye.", attachments=notes),
        message("2", "1", "assistant", text="First try."),
        message("3", "1", "assistant", content=[search, {"type": "text", "text": "Good."}]),
    ]
    export = {"uuid": "c-0b1ea7ed", "created_at": "2025-03-01T10:00:00Z", "chat_messages": messages}
    chat, added = load([[export, {"uuid": "empty", "chat_messages": []}]])
    assert (chat.id, added) == ("claude-2025-03-01-0b1ea7ed", 3)
    assert said(chat, active=True) == [
        ("user", "I bake rye.\n[notes.txt]\nUse a starter."),
        ("assistant", "[web_search]\nrye\nGood."),
    ]


def test_sharegpt(load):
    turns = [("system", "Be brief."), ("Human", "Hi"), ("gpt", "Yo"), ("observation", "42")]
    lines = [{"id": 7, "conversations": [{"from": who, "value": text} for who, text in turns]}]
    chat, added = load(lines, "set.jsonl")
    assert (chat.id, added, load(lines, "set.jsonl")[1]) == ("set-7", 4, 0)
    assert [m.speaker for m in chat.messages()] == ["system", "user", "assistant", "observation"]


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], lambda x: [{"results": x}]])
def test_mem0_memories_become_notes(memory, tmp_path, wrap):
    def added(*memories):
        [done] = memory.import_file(write(tmp_path / "mem0.json", wrap(list(memories))))
        return done.added

    tea = {"id": "1", "memory": "Likes tea", "user_id": "al", "categories": ["food"]}
    tea["created_at"] = "2025-01-05T10:00:00-08:00"
    gone = {"id": "2", "memory": "Is on leave", "expiration_date": "2025-02-01"}
    coffee = {**tea, "memory": "Likes coffee", "updated_at": "2025-06-01T00:00:00Z"}
    assert [added(tea, {"id": "3", "memory": ""}, gone), added(tea, gone)] == [2, 0]
    [note] = memory.notes()
    assert (note.text, note.tags, note.at.hour) == ("Likes tea", ("food", "user:al"), 18)
    assert [added(coffee), added(tea)] == [1, 0]
    assert [note.text for note in memory.notes()] == ["Likes coffee"]


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("At nine. \ue200cite\ue202turn0search2\ue202turn0search5\ue201", "At nine."),
        ("\ue203At nine\ue204 \ue200filecite\ue202turn0file0\ue201.\ue206", "At nine."),
        ('See \ue200entity\ue202["city","Porto",0]\ue201 first.', "See Porto first."),
        (
            "Read \ue200url\ue202this\ue202https://example.com\ue201.",
            "Read this (https://example.com).",
        ),
        ('\ue200image_group\ue202{"query":\n["ferry"]}\ue201At nine.', "At nine."),
        ("At nine. citeturn0search2turn0news1", "At nine."),
        ("At nine【11†source】【4:0†times.pdf】.", "At nine."),
        (
            "At nine&#8203;``【oaicite:0】``&#8203;. :contentReference[oaicite:1]{index=1}",
            "At nine.",
        ),
        ("【重要】 At nine.", "【重要】 At nine."),
    ],
)
def test_chatgpt_markers_are_no_part_of_the_text(load, written, shown):
    chat, _ = load([[chatgpt("c", c=node("b2", "assistant", written))]])
    assert chat.messages()[-1].text == chat.context(1_000).messages[-1]["content"] == shown
    assert chat.messages()[-1].raw["chatgpt"]["content"]["parts"] == [written]


@pytest.mark.parametrize("format", ["openai", "anthropic", "responses", "gemini", "langchain"])
def test_chatgpt_reasoning_is_kept_and_never_sent(memory, load, format):
    thoughts = {"content_type": "thoughts", "thoughts": [{"content": "Perhaps a nurse."}]}
    recap = {"content_type": "reasoning_recap", "content": "Thought for 4s"}
    more = {
        "c": node("b2", "assistant", "", content=thoughts),
        "d": node("c", "assistant", "", content=recap),
        "o1": node("d", "tool", "A nurse?", author={"role": "tool", "name": "a8km123"}),
        "e": node("o1", "assistant", "You are welcome."),
    }
    chat, _ = load([[chatgpt("e", **more)]])
    sent = str(chat.context(1_000, format=format).messages)
    assert [word in sent for word in ("nurse", "Thought", "welcome")] == [False, False, True]
    assert len(memory.grep("nurse")) == 2


def test_an_attached_file_is_sent_but_is_not_the_users_words(memory, load):
    letter = {"file_name": "cv.txt", "extracted_content": "My name is Pavel. I live in Brno."}
    asked = {"uuid": "1", "sender": "human", "text": "I live in Ghent.", "attachments": [letter]}
    chat, _ = load([[{"uuid": "c-0b1ea7ed", "chat_messages": [asked]}]])
    hidden = {"is_visually_hidden_from_conversation": True}
    load([[chatgpt("c", c=node("b2", "user", "I live in Brno.", metadata=hidden))]], "other.json")
    profile = " ".join(entry.text for entry in memory.profile())
    assert ("Ghent" in profile, "Brno" in profile) == (True, False)
    assert "Brno" in str(chat.context(1_000).messages)


@pytest.mark.parametrize(
    "texts",
    [
        ["Lives in Porto", "Lives in Lisbon", "Lives in Porto"],
        ["The wifi password: Hunter2-blue", "The wifi password: Otter9-green"],
    ],
)
def test_each_change_of_a_mem0_memory_is_followed(memory, tmp_path, texts):
    def added(day, text):
        changed = {"id": "1", "memory": text, "updated_at": f"2025-06-0{day + 1}T00:00:00Z"}
        changed["metadata"] = {"site": "s7"}
        return memory.import_file(write(tmp_path / "mem0.json", [[changed]]))[0].added

    assert [added(*each) for each in enumerate(texts)] == [1] * len(texts)
    assert [added(*each) for each in enumerate(texts)] == [0] * len(texts)
    assert [note.text for note in memory.notes(where={"site": "s7"})] == texts[-1:]


def test_a_chatgpt_message_of_a_file_alone_is_kept(load):
    sent = node("b2", "user", "", metadata={"attachments": [{"name": "lease.pdf"}]})
    assert branch(load([[chatgpt("c", c=sent)]])[0])[-1] == "[lease.pdf]"


def test_any_claude_block_keeps_its_words_and_numbers(load):
    blocks = [{"type": "voice_note", "text": "Pay Bo."}, {"type": "tool_use", "input": {"sum": 40}}]
    spoken = {"uuid": "1", "sender": "assistant", "content": blocks}
    chat, _ = load([[{"uuid": "c-0b1ea7ed", "chat_messages": [spoken]}]])
    assert branch(chat) == ["[voice_note]\nPay Bo.\n[tool_use]\n40"]
