"""The one write path: whoever calls, a record is checked, and no field keeps a secret."""

from datetime import datetime

import pytest

from lossless_memory import InvalidInput, Memory, Message, Note, NotFound
from lossless_memory.adapter import Incoming
from lossless_memory.journal.journal import Journal
from lossless_memory_inmemory import InMemoryStore
from tests.support import assistant, calling, result, user

RANDOM = "q7Zk2Lw9Xb4Nc8Vd1Rf6Th3Yj5Um0Pa1"
KEY, OTHER_KEY = "ghp_" + RANDOM, "ghp_" + RANDOM[::-1]


def payloads(memory):
    store = memory._store()
    return "".join(row.payload for row in store.read("default", 0, store.head("default")))


@pytest.fixture
def memory(url):
    options = {"config": {"redact": True}, "llm": lambda _: f"They use {KEY}."}
    with Memory.open(url, embedder=None, **options) as opened:
        yield opened


def test_no_field_of_any_record_keeps_a_secret(memory, chat, tmp_path):
    chat.append(user(KEY, extra=KEY), metadata={"seen": KEY})
    chat.extend([Incoming(user(f"Use {KEY}"), metadata={"seen": KEY})])
    note = memory.remember(KEY, kind=KEY, tags=KEY, metadata={"a": [KEY]})
    memory.remember(KEY, tags=f"again {KEY}", metadata={"b": KEY})
    merged = memory.consolidate(note.id, f"So: {KEY}", reason=KEY, metadata={"a": KEY})
    memory.supersede(merged.id, reason=KEY)
    memory.remember("Under a key", key=KEY)
    (file := tmp_path / f"{KEY}.txt").write_text(KEY)
    memory.memorize(file, description=KEY)
    memory.synthesize(question=f"Who has {KEY}?")
    assert "[REDACTED:github]" in payloads(memory)
    assert RANDOM not in payloads(memory)


def test_a_repeat_with_a_secret_is_known_as_a_repeat(memory, chat, tmp_path):
    history = [user(f"Use {KEY}"), calling("a"), result("a", KEY), assistant("Done.", id="m")]
    assert len(chat.sync(history)) == 4
    assert chat.sync(history[:3]) == chat.sync(history) == []
    assert len(chat.sync([user("Changed"), *history[1:]])) == 1
    assert chat.append(user(KEY, id="k")) == chat.append(user(KEY, id="k"))
    assert memory.remember(KEY).id == memory.remember(KEY).id
    assert memory.memorize(f"A text with {KEY}") == memory.memorize(f"A text with {KEY}")


def test_a_history_stored_before_redaction_was_on_is_known():
    store, history = InMemoryStore(), [user(f"Use {KEY}"), assistant("Done.")]
    for redact, new in [(False, 2), (True, 0)]:
        with Memory.open(store=store, embedder=None, config={"redact": redact}) as memory:
            assert len(memory.conversation("c").sync(history)) == new


def test_keys_that_differ_in_their_secret_stay_apart(memory):
    memory.remember("first", key=KEY)
    memory.remember("second", key=OTHER_KEY)
    memory.remember("third", key=KEY)
    found = [[note.text for note in memory.notes(key=key)] for key in (KEY, OTHER_KEY)]
    assert found == [["third"], ["second"]]


def test_a_secret_in_an_id_is_refused(memory, chat):
    for conversation, message in [(KEY, user("Hello")), ("c", user("Hello", id=KEY))]:
        with pytest.raises(InvalidInput, match="holds a secret") as refusal:
            memory.conversation(conversation).append(message)
        assert RANDOM not in str(refusal.value)
    assert memory.activity() == []


@pytest.mark.parametrize(
    ("record", "error"),
    [
        (Note(text="x", sources=("msg_00000000000000",)), NotFound),
        (Note(text="x", at=datetime(2024, 1, 1)), InvalidInput),  # noqa: DTZ001
        (Note(text="x", metadata={"a": {1, 2}, "b": object()}), InvalidInput),
        (Message(conversation="c", raw={"content": "No role"}), InvalidInput),
    ],
)
def test_a_bad_record_refuses_its_whole_commit(record, error):
    journal = Journal(InMemoryStore())
    with pytest.raises(error):
        journal.commit(lambda _: [Note(text="fine"), record])
    assert journal.store.head("default") == 0
