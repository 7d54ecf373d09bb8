import pytest

from tests.importing.transcripts.samples import chain, event, jsonl, output, queue, said, use, write
from tests.support import assistant, read_jsonl, user

OPENING = chain(user("We need a queue."), assistant("Which one?"))
KAFKA = chain(user("Use Kafka."), assistant("Kafka runs."), start=3)
REDIS = [
    {"type": "system", "sessionId": "s", "uuid": "timing", "parentUuid": "e2"},
    event("r1", user("Use Redis."), parentUuid="timing"),
    event("r2", assistant("Redis runs."), parentUuid="r1"),
]


def active(chat):
    return [message.external_id for message in chat.messages(active=True)]


def test_only_typed_words_are_the_users(memory, load):
    lines = [
        *chain(user("Fix the kettle."), assistant([use("t")]), output("t", "kettle ok")),
        event("m", user("kettle reminder"), isMeta=True),
        event("c", user("The kettle was fixed."), isCompactSummary=True),
        event("n", user("<task-notification>kettle</task-notification>")),
        {"type": "api-request-blob", "sessionId": "s", "message": user("Fix the kettle.")},
        {"type": "from-the-future", "sessionId": "s", "messages": 3, "role": 1, "message": "x"},
    ]
    chat, added = load([{**line, "cwd": "/work/shop", "gitBranch": "fix"} for line in lines])
    authors = [author for author, _ in said(chat)]
    assert (added, authors) == (6, ["user", "assistant", "tool", "system", "system", "system"])
    assert chat.messages()[0].metadata == {"folder": "/work/shop", "branch": "fix"}
    assert [hit.text for hit in memory.recall("kettle", role="user")] == ["Fix the kettle."]
    assert [match.text for match in memory.grep("kettle", role="user")] == ["Fix the kettle."]


def test_a_subagent_has_a_conversation_and_no_user(memory, tmp_path):
    aside = event("a", user("Search for it."), isSidechain=True, agentId="x")
    _, done = memory.import_file(write(tmp_path / "log.jsonl", [OPENING[0], aside, OPENING[1]]))
    [message] = memory.conversation(done.conversation).messages()
    assert (message.author, message.metadata["origin"]) == ("system", "delegation")


def test_a_rewind_leaves_its_turns_off_the_branch_whenever_it_is_imported(load):
    assert active(load(OPENING + KAFKA)[0]) == ["e1", "e2", "e3", "e4"]
    for lines, new in [(OPENING + KAFKA + REDIS, 2), (OPENING + KAFKA, 0)]:
        chat, added = load(lines)
        assert (active(chat), added) == (["e1", "e2", "r1", "r2"], new)
    assert chat.messages()[4].parent == chat.messages()[1].id


def test_a_rewind_to_the_start_is_no_compaction(load):
    boundary = {"type": "system", "sessionId": "s", "uuid": "b", "logicalParentUuid": "lost"}
    summary = event("c", user("So far: queues."), parentUuid="b", isCompactSummary=True)
    assert active(load([*OPENING, boundary, summary])[0]) == ["e1", "e2", "c"]
    again = event("n", user("We need a cache."), parentUuid=None)
    assert active(load([*OPENING, boundary, summary, again])[0]) == ["n"]


def test_parallel_calls_are_no_rewind(load):
    calls = chain(user("Look."), assistant([use("a")], id="m"), assistant([use("b")], id="m"))
    results = [
        event("rb", output("b", "B"), parentUuid="e3"),
        event("ra", output("a", "A"), parentUuid="e2"),
        event("end", assistant("Seen.", id="m2"), parentUuid="ra"),
    ]
    assert active(load(calls + results)[0]) == ["e1", "e2", "e3", "rb", "ra", "end"]


@pytest.mark.parametrize("then", [[], [queue("remove")]])
def test_a_queued_prompt_is_kept_after_the_open_call(load, then):
    ask, call, result, reply = chain(
        user("Test."), assistant([use("t")]), output("t", "ok"), assistant("Done.")
    )
    chat, _ = load([ask, call, queue("enqueue", "Lint too."), result, *then, reply])
    assert said(chat, active=True)[2:] == [
        ("tool", "ok"),
        ("user", "Lint too."),
        ("assistant", "Done."),
    ]


@pytest.mark.parametrize("imported_while_queued", [False, True])
def test_a_queued_prompt_that_gets_an_event_is_stored_once(load, imported_while_queued):
    waiting = [*OPENING, queue("enqueue", "Use Kafka.")]
    if imported_while_queued:
        assert load(waiting)[1] == 3
    chat, _ = load([*waiting, queue("dequeue"), *KAFKA])
    assert [text for _, text in said(chat)][2:] == ["Use Kafka.", "Kafka runs."]
    assert chat.messages(active=True) == chat.messages()


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
def test_a_fork_shares_its_turns(memory, load, order):
    logs = {"a": OPENING + KAFKA, "b": OPENING + REDIS}
    for expected in ([4, 2], [0, 0]):
        done = {name: load(logs[name], f"{name}.jsonl") for name in order}
        assert [added for _, added in done.values()] == expected
    assert active(done["a"][0]) == ["e1", "e2", "e3", "e4"]
    assert active(done["b"][0]) == ["e1", "e2", "r1", "r2"]
    assert (len(memory.grep("We need a queue")), memory.doctor().ok) == (1, True)


def test_a_fork_does_not_bring_back_what_was_forgotten(memory, load):
    memory.forget(load(OPENING, "a.jsonl")[0].messages()[1].id)
    assert load(OPENING + REDIS, "b.jsonl")[1] == 2
    assert not memory.grep("Which one")


def test_the_same_ids_with_other_words_are_no_fork(load):
    load(OPENING, "a.jsonl")
    assert load(chain(user("Hello."), assistant("Hi.")), "b.jsonl")[1] == 2


def test_a_half_written_line_waits(memory, tmp_path):
    path, whole = tmp_path / "live.jsonl", jsonl(OPENING).encode()
    last = jsonl(chain(user("Use Käfka."), start=3)).encode()
    for cut in (9, last.index(b"\xc3") + 1, len(last) - 2):
        path.write_bytes(whole + last[:cut])
        assert memory.import_file(path)[0].messages == 2
    path.write_bytes(whole + last)
    assert memory.import_file(path)[0].added == 1


def test_what_version_one_stored_is_not_copied(memory, load):
    """It stored every `message` as it was, under this name."""
    old = memory.conversation("log-198b83")
    old.extend({**line["message"], "id": line["uuid"]} for line in OPENING + KAFKA)
    chat, added = load([queue("enqueue", "We need a queue."), *OPENING, *KAFKA])
    assert (chat.id, added) == (old.id, 0)


def test_real_logs(memory, data):
    folder = data / "logs" / "claude-code"
    done = memory.import_file(folder)
    chats = [memory.conversation(each.conversation) for each in done]
    events = [line for path in folder.rglob("*.jsonl") for line in read_jsonl(path)]
    assert (done.errors, len(chats)) == ({}, 10)
    assert all(chat.messages() == chat.messages(active=True) for chat in chats)
    messages = [message for chat in chats for message in chat.messages()]
    assert len(messages) == sum("message" in line for line in events) + 2
    typed = [message.text for message in messages if message.author == "user"]
    assert (len(typed), "check again" in typed) == (8, True)
