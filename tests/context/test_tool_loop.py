"""What stays still while an agent works on a request."""

import json

import pytest

from lossless_memory import Memory, Summary
from tests.support import assistant, calling, chatter, result, user
from tests.validity import check_context

REQUEST = "Make every invoice's file name lower case. Leave the archive folder alone."


@pytest.mark.parametrize("format", ["openai", "anthropic"])
@pytest.mark.parametrize("budget", [300, 1_200])
def test_the_request_stays_word_for_word_through_a_long_loop(format, budget):
    with Memory.open("memory://", embedder=None, llm=lambda _: "Files were renamed.") as memory:
        chat = memory.conversation("chat")
        *_, request = chat.extend([*chatter(30), user(REQUEST)])
        for n in range(25):
            chat.extend([calling(f"c{n}"), result(f"c{n}", "moved " * (900 if n == 20 else 60))])
            context = chat.context(budget, format=format, query=True)
            assert request in context.items
            assert REQUEST in json.dumps(context.messages)
            assert context.tokens <= budget
        check_context(memory, chat, context, budget, format)
        assert chat.sync(context.messages) == []

        chat.extend([assistant("Done."), *chatter(600)])
        assert request not in chat.context(budget, format=format).items


def test_a_request_that_a_small_budget_summarized_comes_back(chat):
    chat.extend(
        [user(REQUEST * 5), *(m for n in range(20) for m in (calling("a"), result("a", "ok")))]
    )
    assert isinstance(chat.context(90).items[0], Summary)
    assert REQUEST * 5 in chat.context(400).messages[0]["content"]


def test_recalled_text_gives_way_to_a_loop_in_few_steps(memory, chat):
    memory.conversation("old").extend(chatter(400))
    chat.append(user("Check each order that ships from a depot."))
    previous, extended = [], 0
    for n in range(50):
        context = chat.context(4_000, query=True)
        extended += context.messages[: len(previous)] == previous
        previous = context.messages
        chat.extend([calling(f"c{n}"), result(f"c{n}", f"Order {n} ships from its depot.")])
    assert len(context.recalled) > 10
    assert extended >= 45


@pytest.mark.parametrize("format", ["openai", "anthropic"])
@pytest.mark.parametrize("budget", [150, 400, 900, 1_500])
def test_what_we_add_never_makes_two_user_messages_in_a_row(memory, chat, format, budget):
    memory.remember("Depot 3 is closed.", pinned=True)
    memory.remember("Answer in metric units.", kind="preference")
    for n in range(12):
        chat.extend([*chatter(7, start=8 * n), calling("a"), result("a", "ok " * 30)])
        context = chat.context(budget, query=True, profile=True, format=format)
        assert "uu" not in "".join(message["role"][0] for message in context.messages)
        check_context(memory, chat, context, budget, format)
        assert chat.sync(context.messages) == []
        chat.append(assistant("Done."))
