"""Files through the facade, and the public data sets through both disk stores."""

import pytest

from lossless_memory import Conflict, InvalidInput, Memory
from tests.importing.transcripts.samples import CHAT, chatgpt, event, node, write
from tests.support import assistant, read_jsonl, user


def added(memory, path, values, **options):
    return [each.added for each in memory.import_file(write(path, values), **options)]


def stored(memory, **options):
    chats = map(memory.conversation, memory.conversations())
    return [[message.raw for message in chat.messages(**options)] for chat in chats]


@pytest.mark.parametrize("conversation", [None, "named"])
@pytest.mark.parametrize(
    "lines",
    [
        CHAT,
        [user("yes"), user("yes"), user("yes")],
        [{"system": "Be brief.", "messages": [user("hi"), assistant("hello")]}] * 3,
        [event(str(n), assistant("Done.", id="msg_1")) for n in range(3)],
    ],
)
def test_a_grown_file_adds_only_what_is_new(memory, tmp_path, lines, conversation):
    path, each = tmp_path / "chat.jsonl", 3 if "messages" in lines[0] else 1
    counts = [sum(added(memory, path, lines[:n], conversation=conversation)) for n in (2, 2, 3, 3)]
    assert counts == [2 * each, 0, each, 0]
    assert sum(added(memory, path, lines[:1], conversation=conversation)) == 0
    assert stored(memory, active=True) == stored(memory)


def test_a_moved_file_is_known_and_a_namesake_is_not(memory, tmp_path):
    assert added(memory, tmp_path / "a" / "chat.jsonl", CHAT) == [3]
    assert added(memory, tmp_path / "b" / "chat.jsonl", CHAT) == [0]
    assert added(memory, tmp_path / "c" / "chat.jsonl", [user("Other", id="1")]) == [1]
    assert stored(memory, active=True) == [CHAT, [user("Other", id="1")]]


def test_namesakes_with_one_greeting_stay_apart(memory, tmp_path):
    chats = [[user("hi"), assistant("Hello!"), user(text)] for text in ("rent?", "tea?", "bus?")]
    paths = [tmp_path / name / "chat.jsonl" for name in "abc"]
    assert list(map(added, [memory] * 3, paths, chats)) == [[3]] * 3
    chats[1].append(assistant("Green."))
    assert list(map(added, [memory] * 3, paths, chats)) == [[0], [1], [0]]
    assert stored(memory, active=True) == chats


@pytest.mark.parametrize("forgets", [False, True])
def test_a_namesake_stays_apart_whatever_the_other_says_later(memory, tmp_path, forgets):
    opening = [user("hi"), assistant("Hello!")]
    trip = [*opening, user("Rome?"), assistant("Book it?"), user("yes"), assistant("Booked.")]
    added(memory, tmp_path / "a" / "chat.jsonl", trip)
    if forgets:
        memory.forget(memory.grep("Booked")[0].id)
    taxes = [*opening, user("yes"), assistant("Taxes are due.")]
    assert added(memory, tmp_path / "b" / "chat.jsonl", taxes) == [4]
    assert added(memory, tmp_path / "a" / "chat.jsonl", trip) == [0]
    assert stored(memory, active=True) == [trip[:-1] if forgets else trip, taxes]


def test_an_edited_file_loses_nothing(memory, tmp_path):
    path = tmp_path / "chat.jsonl"
    added(memory, path, [user("Where?"), assistant("Lisbon"), user("Thanks")])
    edited = [user("Where?"), assistant("Porto"), user("Thanks")]
    added(memory, path, edited)
    assert all(memory.grep(city) for city in ("Lisbon", "Porto"))
    assert added(memory, path, edited) == [0]


def test_an_event_that_a_log_repeats_is_stored_once(memory, tmp_path):
    one, two = event("1", user("hi")), event("2", assistant("hello"))
    assert added(memory, tmp_path / "log.jsonl", [one, two, one, two]) == [2]


def test_a_bad_line_writes_nothing(memory, tmp_path):
    with pytest.raises(InvalidInput, match="line 2"):
        added(memory, tmp_path / "runs.jsonl", [{"messages": CHAT}, {"messages": [{}]}])
    assert memory.scopes() == []


@pytest.mark.parametrize(
    ("current", "active"),
    [("a1", ["Lisbon."]), ("b2", ["Porto.", "Thanks."]), ("a2", ["Porto."])],
)
def test_chatgpt_keeps_every_branch_and_follows_one(memory, tmp_path, current, active):
    path = tmp_path / "conversations.json"
    assert added(memory, path, [[chatgpt(current)]]) == [4]
    assert added(memory, path, [[chatgpt(current)]]) == [0]
    [branch] = stored(memory, active=True)
    assert [raw["content"] for raw in branch] == ["Name a city.", *active]
    later = {**chatgpt("c", c=node("a1", "user", "Why?")), "title": "Renamed"}
    assert added(memory, path, [[later]]) == [1]
    [branch] = stored(memory, active=True)
    assert [raw["content"] for raw in branch] == ["Name a city.", "Lisbon.", "Why?"]


def test_chatgpt_trees_may_share_a_conversation_and_repeat_their_words(memory, tmp_path):
    again = chatgpt("a3", a3=node("q", "assistant", "Lisbon."))
    other = {"mapping": {"x": node(None, "user", "More?")}}
    counts = [added(memory, tmp_path / "c.json", [[again, other]], conversation="c") for _ in "12"]
    assert counts == [[6], [0]]
    active = memory.conversation("c").messages(active=True)
    assert [message.external_id for message in active] == ["q", "a3", "x"]


def test_an_id_conflict_names_its_line(memory, tmp_path):
    added(memory, tmp_path / "chat.jsonl", CHAT)
    with pytest.raises(Conflict, match=r"chat\.jsonl, line 2: .* the id '2'"):
        added(memory, tmp_path / "chat.jsonl", [CHAT[0], assistant("Other", id="2")])


def test_a_bad_file_in_a_folder_is_reported_and_the_rest_go_in(memory, tmp_path, caplog):
    write(tmp_path / "deep" / "chat.jsonl", CHAT)
    other = write(tmp_path / "user.json", [{"email": "al@example.com"}])
    (bad := tmp_path / "bad.jsonl").write_text("{oops}")
    done = memory.import_file(tmp_path)
    assert ([each.added for each in done], done.skipped) == ([3], [str(other)])
    assert ("line 1" in done.errors[str(bad)], "bad.jsonl" in caplog.text) == (True, True)
    (tmp_path / "deep" / "chat.jsonl").unlink()
    with pytest.raises(InvalidInput, match=r"Nothing in .*bad\.jsonl, line 1"):
        memory.import_file(tmp_path)


def conversations_in(path):
    """Read a public file without the code under test."""
    lines = read_jsonl(path)
    if "airline" in path.name:
        return [line["messages"] for line in lines]
    if "claude" in path.name:
        return [[line["message"] for line in lines if "message" in line]]
    return [lines]


@pytest.mark.slow
def test_the_public_data_comes_back_after_a_reopen(disk_url, data):
    paths = [*data.glob("recall/*/*.messages.jsonl"), *data.glob("transcripts/*.jsonl")]
    assert len(paths) >= 15
    with Memory.open(disk_url, embedder=None) as memory:
        for path in paths:
            memory.import_file(path)
    with Memory.open(disk_url, embedder=None) as memory:
        expected = [chat for path in paths for chat in conversations_in(path)]
        queued = [user("check again"), user("new beads for the epic were added. tackle them")]
        assert [[raw for raw in chat if raw not in queued] for chat in stored(memory)] == expected
        assert not any(each.added for path in paths[-3:] for each in memory.import_file(path))


@pytest.mark.parametrize("key", ["at", "Timestamp"])
def test_the_same_words_at_another_time_are_another_message(memory, tmp_path, key):
    def day(n, *more):
        return [each | {key: f"2024-01-0{n}"} for each in (user("hi"), assistant("yo"), *more)]

    files = [day(1), day(2, user("new")), day(2, user("new")), day(1), day(3)]
    counts = [added(memory, tmp_path / "day.jsonl", each, conversation="daily") for each in files]
    assert counts == [[2], [3], [0], [0], [2]]
    active = memory.conversation("daily").messages(active=True)
    assert [message.at.day for message in active] == [1, 1, 2, 2, 2, 3, 3]


def test_a_log_with_times_repeats_what_was_appended_without(memory, tmp_path):
    memory.conversation("daily").extend(said := [user("hi"), assistant("yo")])
    logged = [each | {"timestamp": "2024-01-01"} for each in said]
    assert added(memory, tmp_path / "log.jsonl", logged, conversation="daily") == [0]
