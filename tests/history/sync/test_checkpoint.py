"""Reading only the end of a history gives what reading all of it does."""

from types import MappingProxyType

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Conflict, InvalidInput, Memory
from lossless_memory.history.sync.checkpoint import Checkpoint
from lossless_memory.messages import validate
from tests.support import assistant, chatter, user

WORDS = st.sampled_from(["a", "b", "c"])
STEPS = st.tuples(st.sampled_from(["say", "say", "append", "edit", "rewind", "forget"]), WORDS)


def play(steps):
    with Memory.open("memory://", embedder=None) as memory:
        chat, history, seen = memory.conversation("chat"), [], []
        for action, words in steps:
            if action == "edit" and history:
                history[len(history) // 2]["content"] = words  # In place, as hosts do.
            elif action == "rewind":
                chat.sync(history := history[:-1], boundary="rewind")
            elif action == "forget" and (active := chat.messages(active=True)):
                memory.forget(active[-1].id)
            else:
                history.append((assistant if len(history) % 2 else user)(words))
                if action == "append":
                    chat.append(history[-1])
            seen.append([m.raw for m in chat.sync(history)])
            seen.append([m.raw for m in chat.messages(active=True)])
        return seen


@settings(max_examples=40)
@given(st.lists(STEPS, max_size=12))
def test_a_checkpoint_changes_no_result(steps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "holds_for", lambda *_: False)
        expected = play(steps)
    assert play(steps) == expected


def test_only_the_new_messages_are_checked(chat, monkeypatch):
    history, checked, admit = chatter(50), [], validate.admit
    chat.sync(history)
    chat.append(user("Appended"))
    monkeypatch.setattr(validate, "admit", lambda m, where: checked.append(m) or admit(m, where))
    assert [m.text for m in chat.sync([*history, user("Appended"), user("New")])] == ["New"]
    assert checked == [user("Appended"), user("New")]


def test_a_bad_new_message_is_named_by_its_place_in_the_history(chat):
    history = [user("A", id="1"), MappingProxyType(assistant("B"))]
    for start in (history[:1], history):
        chat.sync(start)
        with pytest.raises(InvalidInput, match=rf"history\[{len(start)}\]"):
            chat.sync([*start, 7])
        with pytest.raises(Conflict):
            chat.sync([*start, user("Other", id="1")])
    assert len(chat.messages()) == 2
