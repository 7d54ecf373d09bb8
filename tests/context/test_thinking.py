"""Anthropic refuses a thinking block behind any prefix but the one that it was made with."""

import hashlib
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Memory
from lossless_memory_inmemory import InMemoryStore
from tests.support import assistant, chatter, system, user
from tests.validity import check_anthropic


def signature(prompt, messages):
    return hashlib.sha256(json.dumps([prompt, messages]).encode()).hexdigest()


def thinking(message):
    blocks = message["content"] if isinstance(message["content"], list) else ()
    return [block for block in blocks if block["type"] == "thinking"]


class Agent:
    """Plays the provider, which checks and signs, and a host that opens the store for each call."""

    def __init__(self, **place):
        self.place, self.calls = place or {"store": InMemoryStore()}, 0

    def do(self, action):
        with Memory.open(**self.place, embedder=None) as memory:
            return action(memory, memory.conversation("chat"))

    def say(self, *messages):
        return self.do(lambda _, chat: chat.extend(messages))

    def ask(self, budget, **options):
        context = self.do(lambda _, chat: chat.context(budget, format="anthropic", **options))
        assert context.tokens <= budget
        check_anthropic(context.messages)
        for n, message in enumerate(context.messages):
            for block in thinking(message):
                assert block["signature"] == signature(context.system, context.messages[:n])
        return context

    def reply(self, context, output=None):
        """Answer, or with `output` call a tool that returns it."""
        signed = signature(context.system, context.messages)
        thought = {"type": "thinking", "thinking": "Look it up.", "signature": signed}
        if output is None:
            return self.say(assistant([thought, {"type": "text", "text": "It left the depot."}]))
        self.calls += 1
        use = {"type": "tool_use", "id": f"t{self.calls}", "name": "find", "input": {}}
        answer = {"type": "tool_result", "tool_use_id": use["id"], "content": output}
        return self.say(assistant([thought, use]), user([answer]))


def test_an_open_turn_keeps_its_thinking_through_pins_recall_and_compaction():
    agent = Agent()
    agent.do(lambda memory, _: memory.conversation("old").extend(chatter(40)))
    options = {"query": True, "profile": True, "system": "Be brief."}
    for n in range(14):
        agent.say(user(f"Where is order {1000 + n}? Which depot ships it?"))
        context = agent.ask(1_500, **options)
        assert context.recalled
        for step in range(2):
            agent.reply(context, f"Order {1000 + n} is at depot {step}.")
            if n % 5 == 0:
                kept = {"pinned": not step, "kind": "preference"}
                agent.do(lambda memory, _: memory.remember(f"Use depot {n}{step}.", **kept))  # noqa: B023
                agent.do(lambda _, chat: chat.compact(900))
            previous, context = context, agent.ask(1_500, **options)
            assert context.messages[:-2] == previous.messages
            assert [hit.text for hit in context.recalled] == [hit.text for hit in previous.recalled]
            assert thinking(context.messages[-2])
        agent.reply(context)
    assert "Use depot 100." in json.dumps(context.messages[0])


def test_a_history_that_only_grows_keeps_all_thinking_and_writes_nothing(url):
    agent = Agent() if url == "memory://" else Agent(url=url)
    agent.say(system("Be brief."), user("Hi"))
    agent.reply(agent.ask(9_000))
    agent.say(user("And?"))
    before = agent.do(lambda memory, _: memory.status())
    assert thinking(agent.ask(9_000).messages[1])
    assert agent.do(lambda memory, _: memory.status()) == before

    agent.do(lambda memory, _: memory.remember("Likes kites", pinned=True))
    context = agent.ask(9_000)
    assert not thinking(context.messages[1])
    agent.reply(context, "found")
    assert thinking(agent.ask(9_000).messages[3])


def test_what_is_forgotten_in_a_loop_is_not_held():
    agent = Agent()
    secret = agent.do(lambda memory, _: memory.remember("The locker code is 4711."))
    agent.say(user("What is the locker code?"))
    context = agent.ask(900, query=True)
    assert "4711" in json.dumps(context.messages)
    agent.reply(context, "found")
    agent.do(lambda memory, _: memory.forget(secret.id))
    assert "4711" not in json.dumps(agent.ask(900, query=True).messages)


def test_a_call_that_lost_its_result_lends_its_place_to_no_later_thinking():
    agent = Agent()
    agent.say(user("Which depot is best?"))
    _, first_result = agent.reply(agent.ask(900), "Depot 3.")
    agent.reply(agent.ask(900), "Depot 4.")
    agent.do(lambda memory, _: memory.forget(first_result.id))
    assert not any(map(thinking, agent.ask(900).messages))


steps = st.tuples(
    st.sampled_from([500, 900, 900, 20_000]),
    st.fixed_dictionaries(
        {}, optional={"query": st.just(True), "profile": st.just(True), "system": st.just("Hm.")}
    ),
    st.sampled_from([None, None, "found", "a line\n" * 300]),
    st.sampled_from([None, None, "pin", "forget", "edit", "prompt", "peek"]),
)


@settings(max_examples=30)
@given(st.lists(steps, min_size=3, max_size=12))
def test_no_block_is_ever_sent_behind_another_prefix(steps):
    def disturb(memory, chat):
        history = [message.raw for message in chat.messages(active=True)]
        if event == "pin":
            memory.remember(f"Note {len(history)}", pinned=True)
        elif event == "forget" and len(history) > 2:
            memory.forget(chat.messages(active=True)[len(history) // 2].id)
        elif event == "edit" and output is None:
            chat.sync([*history[:-1], user("Which depot, again?")])
        elif event == "prompt":
            spoken = [message for message in history if message["role"] != "system"]
            chat.sync([system(f"Prompt {len(history)}"), *spoken])
        elif event == "peek":
            chat.context(600, query="depot")

    agent = Agent()
    agent.do(lambda memory, _: memory.remember("Depot 3 is best.", kind="preference"))
    agent.say(user("Which depot is best?"))
    for n, (budget, options, output, event) in enumerate(steps):  # noqa: B007
        agent.reply(agent.ask(budget, **options), output)
        if output is None:
            agent.say(user(f"And depot {n}?"))
        agent.do(disturb)
    agent.ask(20_000)
