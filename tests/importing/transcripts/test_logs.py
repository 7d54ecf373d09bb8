"""The logs of Codex, Gemini CLI, OpenCode and OpenClaw."""

import pytest

from tests.importing.transcripts.samples import (
    chain,
    codex_log,
    gemini_log,
    output,
    queue,
    said,
    use,
)
from tests.support import assistant, user

INJECTED = "<lossless-memory>\nAn old fact.\n</lossless-memory>"
CALL = {"type": "function_call", "name": "shell", "arguments": '{"cmd": "ls"}', "call_id": "c"}
OUTPUT = {"type": "function_call_output", "call_id": "c", "output": "tea.txt"}


def test_codex(load):
    lines = codex_log(
        ("developer", INJECTED),
        ("user", "<environment_context>bash</environment_context>"),
        ("user", "List it."),
        CALL,
        OUTPUT,
        {"type": "ghost_snapshot"},
        ("assistant", "One file."),
    )
    chat, _ = load([*lines, {"type": "event_msg", "payload": {"message": "One file."}}])
    assert chat.id == "codex-2026-03-01-feedbead"
    assert said(chat, active=True)[1:] == [
        ("user", "List it."),
        ("assistant", 'shell({"cmd": "ls"})'),
        ("tool", "tea.txt"),
        ("assistant", "One file."),
    ]
    assert chat.messages()[0].metadata == {
        "origin": "meta",
        "folder": "/work/shop",
        "branch": "main",
    }


def test_codex_rolls_back_turns_and_may_repeat_itself(load):
    lines = codex_log(("user", "a"), ("assistant", "ok"), ("user", "b"), ("assistant", "ok"))
    assert load(lines)[1] == 4
    back = {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}}
    chat, added = load([*lines, back])
    assert (added, said(chat, active=True)) == (0, [("user", "a"), ("assistant", "ok")])


def test_a_codex_compaction_is_the_hosts_summary(load):
    compacted = {"type": "compacted", "payload": {"message": "So far: a."}}
    chat, _ = load([*codex_log(("user", "a")), compacted])
    assert said(chat) == [("user", "a"), ("system", "So far: a.")]


def test_a_type_in_another_case_is_no_unknown_event(load):
    lines = codex_log(("user", "Hi."))
    lines[1]["type"], lines[1]["payload"]["type"] = "Response_Item", " MESSAGE "
    assert said(load(lines)[0]) == [("user", "Hi.")]


def gemini_records():
    asked = {"id": "u", "type": "user", "content": [{"text": "List it."}]}
    reply = {"id": "r", "type": "gemini", "content": "Looking."}
    call = {"id": "c", "name": "ls", "args": {}}
    result = [{"functionResponse": {"id": "c", "name": "ls", "response": {"output": "tea.txt"}}}]
    grown = [
        reply,
        {**reply, "toolCalls": [call]},
        {**reply, "toolCalls": [{**call, "result": result}]},
    ]
    return [asked, *grown, {"id": "t", "type": "user", "content": result}]


def test_gemini_stores_a_growing_record_once_in_either_form(memory, load):
    [header], records = gemini_log(), gemini_records()
    assert [load([header, *records[:n]])[1] for n in range(1, 6)] == [1, 1, 1, 1, 0]
    chat, added = load([{**header, "messages": [records[0], records[3]]}], "old.json")
    assert (added, memory.conversations()) == (0, ["gemini-2026-03-02-10decade"])
    assert [author for author, _ in said(chat)] == ["user", "assistant", "assistant", "tool"]


def test_gemini_leaves_out_what_hooks_added_and_follows_rewinds_and_edits(load):
    lines = gemini_log(
        ("user", "<hook_context>An old fact.</hook_context>\n\nHello."),
        ("assistant", "Hi"),
        ("user", "Bye."),
    )
    load(lines)
    edit = {**lines[3], "content": "Hi there."}
    for new in (1, 0):
        chat, added = load([*lines, {"$rewindTo": "g2"}, edit, {"$patch": {"removeIds": ["g0"]}}])
        assert (added, said(chat, active=True)) == (
            new,
            [("user", "Hello."), ("assistant", "Hi there.")],
        )


def test_opencode(load):
    def message(id, role, *parts):
        info = {"id": id, "role": role, "time": {"created": 1772355600000}}
        return {"info": info, "parts": [{"id": f"{id}{n}", **p} for n, p in enumerate(parts)]}

    state = {"status": "error", "input": {"path": "a"}, "error": "No such file"}
    tool = {"type": "tool", "callID": "c", "tool": "read", "state": state}
    messages = [
        message("a", "user", {"type": "text", "text": "Read a."}),
        message("b", "assistant", {"type": "step-start"}, tool, {"type": "text", "text": "Gone."}),
        message("c", "user", {"type": "text", "text": "Undone."}),
    ]
    info = {"id": "ses_0ddba11s", "directory": "/work", "revert": {"messageID": "c"}}
    chat, added = load([{"info": info, "messages": messages}])
    assert (chat.id, added) == ("opencode-0ddba11s", 5)
    assert said(chat, active=True)[1:] == [
        ("assistant", 'read({"path": "a"})'),
        ("tool", "No such file"),
        ("assistant", "Gone."),
    ]


def test_openclaw(load):
    call = {"type": "toolCall", "id": "c", "name": "read", "arguments": {"path": "a"}}
    result = {
        "role": "toolResult",
        "toolCallId": "c",
        "content": [{"type": "text", "text": "Rye."}],
    }
    lines = [
        {"type": "session", "id": "s", "cwd": "/work"},
        {"type": "message", "id": "1", "parentId": None, "message": user("Read a.")},
        {"type": "message", "id": "2", "parentId": "1", "message": assistant("No.")},
        {"type": "model_change", "id": "3", "parentId": "1"},
        {"type": "message", "id": "4", "parentId": "3", "message": assistant([call])},
        {"type": "message", "id": "5", "parentId": "4", "message": result},
        {"type": "compaction", "id": "6", "parentId": "5", "summary": "It says rye."},
    ]
    chat, added = load(lines)
    assert (added, load(lines)[1]) == (5, 0)
    assert said(chat, active=True)[1:] == [
        ("assistant", 'read({"path": "a"})'),
        ("tool", "Rye."),
        ("system", "It says rye."),
    ]


@pytest.mark.parametrize(
    ("folder", "typed"),
    [("codex", 3), ("gemini", 5), ("opencode", 1), ("openclaw", 1), ("claude-ai", 2)],
)
def test_real_logs_make_whole_contexts(memory, data, folder, typed):
    chat = memory.conversation(memory.import_file(data / "logs" / folder)[0].conversation)
    assert sum(message.author == "user" for message in chat.messages()) == typed
    for format in ("openai", "anthropic"):
        omitted = chat.context(200_000, format=format).omitted
        assert not [message for message in omitted if message.author == "tool"]
    assert not any(each.added for each in memory.import_file(data / "logs" / folder))


PROMPTED = {
    "claude-code": lambda text: chain(user(text)),
    "queued": lambda text: [queue("enqueue", text), queue("dequeue"), *chain(user(text))],
    "codex": lambda text: codex_log(("user", text)),
    "gemini": lambda text: gemini_log(("user", text)),
}


@pytest.mark.parametrize("log", PROMPTED.values())
@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("Use <private>my\nPIN</private> here.", "Use [private] here."),
        ("<PRIVATE>a<private>b</private>c</Private>d<private>e</private>", "[private]d[private]"),
        ("Deploy. <private>I forgot to close it", "Deploy. [private]"),
        ("Do <private> tags work, and `<private>`?", None),
        ("Rename <lossless-memory> to <mem>, and close with </lossless-memory> as before.", None),
        ("Why is <hook_context>the build id</hook_context> empty?", None),
    ],
)
def test_private_text_goes_and_the_names_of_tags_stay(load, log, typed, stored):
    assert said(load(log(typed))[0]) == [("user", stored or typed)]


def test_private_text_in_tool_traffic_goes_too(load):
    secret = "<private>PIN</private>"
    chat, _ = load(chain(assistant([use("t", text=secret)]), output("t", f"{secret} <private> x")))
    assert said(chat) == [
        ("assistant", 'Bash({"text": "[private]"})'),
        ("tool", "[private] <private> x"),
    ]


def test_what_a_program_asked_is_not_the_users(load):
    headless = codex_log(("user", "Reply in JSON."))
    headless[0]["payload"]["source"] = "exec"
    timed = user("[Tue 2026-03-10 00:44 UTC] [Subagent Context] You are a sub-agent.")
    logs = [
        headless,
        chain(user("Reply in JSON."), entrypoint="sdk-cli"),
        [{"type": "session", "id": "s"}, {"type": "message", "id": "a", "message": timed}],
        chain(assistant("API Error: 529"), start=5, isApiErrorMessage=True),
    ]
    found = [load(log, f"{n}.jsonl")[0].messages()[0] for n, log in enumerate(logs)]
    assert [each.metadata["origin"] for each in found] == ["script", "script", "delegation", "meta"]


def test_an_early_codex_log_has_bare_items(load):
    place = "<environment_context>\nCurrent working directory: /work/shop\n</environment_context>"
    wrapped = codex_log(("user", place), ("user", "Again."), ("user", "Again."))
    header = {"id": "aaaa1111", "timestamp": "2025-08-12T09:00:00Z", "instructions": None}
    chat, _ = load([header, {"record_type": "state"}, *(line["payload"] for line in wrapped[1::2])])
    assert (chat.id, said(chat)[1:]) == ("codex-2025-08-12-aaaa1111", [("user", "Again.")] * 2)
    assert chat.messages()[-1].metadata == {"folder": "/work/shop"}
