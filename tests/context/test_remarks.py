"""A turn that is shown word for word has its day, and a warning if a fact in it has changed."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Memory
from tests.support import assistant, user

TURN = {"query": True, "profile": True}


@pytest.fixture
def memory():
    with Memory.open("memory://", embedder=None) as opened:
        yield opened


def text_of(context):
    return "\n".join(message["content"] for message in context.messages)


def test_an_old_turn_is_dated_beside_the_later_word(memory, chat):
    chat.extend([user("booked lisbon for may", at="2026-03-02"), assistant("Nice.")])
    memory.conversation("april").append(user("ugh lisbon's off", at="2026-04-10"))
    chat.append(user("what should i do in may", at="2026-04-20"))
    context = chat.context(8_000, **TURN)
    assert "is from Monday 2026-03-02.\n</recalled>\nbooked lisbon" in text_of(context)
    assert chat.sync(context.messages) == []
    assert "2026" not in text_of(chat.context(8_000))


def test_a_turn_is_marked_while_a_fact_in_it_is_superseded(memory, chat):
    def is_marked():
        chat.append(user("ok thanks"))
        context = chat.context(8_000, **TURN)
        chat.append(assistant("Sure."))
        return "no longer holds.\n</recalled>\ni take warfarin" in text_of(context)

    chat.extend([user("i take warfarin every day"), assistant("Noted.")])
    assert not is_marked()
    event = memory.supersede(memory.profile()[0])
    assert is_marked()
    memory.restore(event.id)
    assert not is_marked()


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=1, max_size=6))
def test_each_request_follows_its_own_day_and_a_new_process_extends_the_context(steps):
    with Memory.open("memory://", embedder=None) as memory:
        memory.remember("Is vegetarian.", kind="profile", at="2026-01-01")
        chat, day = memory.conversation("c"), 10
        for days_later, asks in [*steps, (0, True)]:
            day += days_later
            chat.append(user(f"ok {day}", at=f"2026-03-{day}"))
            context = chat.context(8_000, **TURN) if asks else None
            chat.append(assistant("Sure.", at=f"2026-03-{day}"))
        days = re.findall(r"day 2026-03-(\d+)\.|^ok (\d+)", text_of(context), re.M)
        last_given = next(given_day for given_day, _ in days if given_day)
        for given_day, said_on in days:
            last_given = given_day or last_given
            assert said_on in ("", last_given)
        memory.forget(memory.remember("Unrelated.").id)  # That drops what the process has kept.
        chat.append(user("ok thanks", at=f"2026-03-{day}"))
        assert chat.context(8_000, **TURN).messages[: len(context.messages)] == context.messages
