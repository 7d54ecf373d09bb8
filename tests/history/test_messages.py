import math
import threading
from datetime import UTC, date, datetime
from functools import reduce

import pytest
from anthropic.types import Message as AnthropicMessage
from openai.types.chat import ChatCompletionMessage

from lossless_memory import Conflict, InvalidInput, Memory, NotFound
from lossless_memory.adapter import Incoming
from tests.support import chatter, user


def test_a_message_comes_back_as_given_and_cannot_be_changed_from_outside(chat):
    given = user("a\x00b\ud83d", extra={"list": [1, 2.5, None]})
    stored = chat.append(given)
    given["extra"]["list"].clear()
    stored.raw["content"] = "changed"
    chat.messages()[0].raw.clear()
    assert chat.messages()[0].raw == user("a\x00b\ud83d", extra={"list": [1, 2.5, None]})


def test_sdk_objects_are_dumped_without_unset_fields(chat):
    blocks = [{"type": "text", "text": "Hi"}]
    chat.append(ChatCompletionMessage(role="assistant", content="Hello"))
    chat.append(AnthropicMessage.construct(id="msg_1", role="assistant", content=blocks))
    first, second = chat.messages()
    assert first.raw == {"role": "assistant", "content": "Hello"}
    assert (second.text, second.external_id) == ("Hi", "msg_1")


@pytest.mark.parametrize("at", [datetime(2024, 1, 19, 9), "2024-01-19T10:00:00+01:00"])  # noqa: DTZ001
def test_times_come_back_in_utc(chat, at):
    assert chat.append(user("x", at=at)).at == datetime(2024, 1, 19, 9, tzinfo=UTC)


def test_an_id_makes_a_repeat_a_no_op_and_other_content_a_conflict(memory, chat):
    first = chat.append(user("yes", id="m1"))
    assert chat.append(user("yes", id="m1")) == first
    with pytest.raises(Conflict, match="m1"):
        chat.extend([user("fine"), user("no", id="m1")])
    assert chat.messages() == [first]
    assert memory.conversation("other").append(user("no", id="m1")).id != first.id


def holding_itself():
    message = user("x")
    message["self"] = message
    return message


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("hello", "must be a dict"),
        ({"content": "x"}, "no 'role'"),
        ({"role": "usr", "content": "x"}, "Did you mean 'user'"),
        ({"role": ["user"], "content": "x"}, "Unknown role"),
        ({"role": "user"}, "no 'content'"),
        (user(42), "'content' must be"),
        (user("x", tool_calls=["f"]), "'tool_calls'"),
        (user("x", score=math.nan), "score is nan"),
        (user("x", data=b"bytes"), "data is of type bytes"),
        (user("x", meta={1: "one"}), "not a string"),
        (user("x", at="soon"), "'at'"),
        (user("x", id=["a"]), "'id'"),
        (holding_itself(), "nested"),
        (user("x", tree=reduce(lambda part, _: [part, part], range(40), "leaf")), "the limit"),
    ],
)
def test_a_bad_message_is_named_and_nothing_is_written(memory, chat, bad, cause):
    with pytest.raises(InvalidInput, match=r"messages\[1\]") as raised:
        chat.extend([user("good"), bad])
    assert cause in str(raised.value)
    assert (chat.messages(), memory.conversations(), memory.scopes()) == ([], [], [])


def test_a_real_repeat_is_kept_across_a_reopen(disk_url):
    for _ in range(2):
        with Memory.open(disk_url, embedder=None) as memory:
            memory.conversation("chat").append(user("yes"))
    with Memory.open(disk_url, embedder=None) as memory:
        assert [message.text for message in memory.conversation("chat").messages()] == ["yes"] * 2


def test_racing_writers_store_an_id_once(disk_url):
    def write():
        with Memory.open(disk_url, embedder=None) as memory:
            for n in range(5):
                memory.conversation("chat").append(user(f"turn {n}", id=str(n)))

    writers = [threading.Thread(target=write) for _ in range(3)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    with Memory.open(disk_url, embedder=None) as memory:
        messages = memory.conversation("chat").messages()
    assert [message.external_id for message in messages] == list("01234")
    assert [message.parent for message in messages] == [None, *(m.id for m in messages[:-1])]


def test_scopes_and_conversations_keep_apart(memory, chat):
    other = memory.conversation("other")
    other.extend(chatter(40))
    before = other.context(100_000)
    stored = chat.extend(chatter(40))
    chat.compact(400)
    assert other.context(100_000).messages == before.messages
    assert memory.scope("elsewhere").conversation("chat").messages() == []
    with pytest.raises(NotFound):
        memory.scope("elsewhere").get(stored[0].id)


def test_the_last_messages_can_be_read_and_taken_off_the_branch(memory, chat):
    first, second, third = chat.extend([user("1"), user("2"), user("3")])
    memory.forget(third.id)
    assert [chat.messages(last=n) for n in (0, 1, 9)] == [[], [second], [first, second]]
    assert (chat.pop(), chat.messages(active=True, last=1)) == (second, [first])
    assert (chat.pop(), chat.pop(), chat.messages()) == (first, None, [first, second])


def test_metadata_goes_with_each_new_message(chat):
    brief = chat.append(user("Do it."), metadata={"origin": "delegation"})
    own = Incoming(user("Again.", id="not ours"), metadata={"site": "s7"})
    (synced,) = chat.sync([user("Do it."), own], metadata={"subagent": True})
    assert (brief.author, synced.external_id) == ("system", None)
    assert synced.metadata == {"subagent": True, "site": "s7"}
    with pytest.raises(InvalidInput, match="metadata"):
        chat.extend([user("Bad.")], metadata=["origin"])


@pytest.mark.parametrize("at", [date(2024, 1, 2), datetime(2024, 1, 2), 1704153600, "2024-01-02"])  # noqa: DTZ001
def test_a_time_without_a_zone_is_read_as_utc(chat, at):
    assert chat.append(user("Hi", at=at)).at == datetime(2024, 1, 2, tzinfo=UTC)
