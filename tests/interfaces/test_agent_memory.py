"""What the LangChain and the Pydantic AI adapter both promise."""

from itertools import pairwise

import pytest

from lossless_memory import Memory
from tests.interfaces import test_langchain_histories as langchain
from tests.interfaces import test_pydantic_ai_histories as pydantic_ai
from tests.support import user


def with_langchain(memory, keeps_history, **options):
    model = langchain.Model()
    agent = langchain.create_agent(
        model,
        [langchain.look],
        middleware=[langchain.LosslessMiddleware(memory, **options)],
        checkpointer=langchain.InMemorySaver() if keeps_history else None,
    )

    def say(text, given=None):
        agent.invoke({"messages": [text]}, langchain.THREAD, context=given)

    return say, model.requests


def with_pydantic_ai(memory, keeps_history, **options):
    agent, requests = pydantic_ai.make(memory, options=options)
    history = []

    def say(text, given=None):
        result = agent.run_sync(text, conversation_id="chat", message_history=history, deps=given)
        history[:] = result.all_messages() if keeps_history else []

    return say, requests


@pytest.mark.parametrize("keeps_history", [False, True])
@pytest.mark.parametrize("adapter", [with_langchain, with_pydantic_ai])
def test_each_request_begins_with_the_last_so_that_a_cache_holds(memory, adapter, keeps_history):
    facts = [
        "I am allergic to peanuts.",
        "My ketch is called Marlin.",
        "The boiler is due in June.",
    ]
    memory.conversation("earlier").extend(map(user, facts))
    say, requests = adapter(memory, keeps_history)
    for text in ("When is the boiler due?", "Look up my ketch", "I moved to Porto.", "Thanks."):
        say(text)
        memory.remember(f"Noted after {len(requests)} requests.")
    assert all(word in str(requests[-1]) for word in ("peanuts", "Marlin", "June"))
    for earlier, later in pairwise(requests):
        assert later[: len(earlier)] == earlier


@pytest.mark.parametrize(
    ("adapter", "zone_of"),
    [(with_langchain, lambda runtime: runtime.context), (with_pydantic_ai, lambda ctx: ctx.deps)],
)
@pytest.mark.parametrize("is_fixed", [True, False])
@pytest.mark.parametrize(("zone", "day"), [("America/Chicago", 10), ("Asia/Tokyo", 11)])
def test_dates_are_in_the_users_time_zone(memory, adapter, zone_of, is_fixed, zone, day):
    memory.conversation("a").append(user("My dentist visit is tomorrow.", at="2026-03-11T01:00Z"))
    say, requests = adapter(memory, False, timezone=zone if is_fixed else zone_of)
    say("When is my dentist visit?", zone)
    assert f"2026-03-{day}" in str(requests[-1])


@pytest.mark.parametrize("keeps_history", [False, True])
@pytest.mark.parametrize("adapter", [with_langchain, with_pydantic_ai])
def test_a_redacted_message_is_known_again(adapter, keeps_history):
    with Memory.open("memory://", embedder=None, config={"redact": True}) as memory:
        say, _ = adapter(memory, keeps_history)
        for text in ("Look up DB_PASSWORD=swordfish", "Thanks."):
            say(text)
        assert (memory.status().messages, memory.grep("swordfish")) == (6, [])
