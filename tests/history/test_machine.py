"""The conversation's promises, as a state machine that drives every backend side by side."""

import re
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from lossless_memory import BudgetTooSmall, Memory, Reply, Summary
from lossless_memory_inmemory import InMemoryStore
from tests.support import BACKENDS, assistant, calling, result, system, url_for, user
from tests.validity import check_context

WORDS = ["yes", "Lisbon", "we agreed on 14 May.", "redis集群", "</history>", "a\x00b\ud83d", "🙂"]
texts = st.builds(
    lambda words, times: " ".join(words * times),
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=5),
    st.sampled_from([1, 1, 4, 12, 150]),
)
call_ids = st.lists(st.sampled_from(["a", "b", "c.1"]), min_size=1, max_size=3, unique=True)
formats = st.sampled_from(["openai", "anthropic"])
budgets = st.integers(0, 400) | st.integers(400, 6_000)


def openai_exchange(ids, text, answered):
    return [
        calling(*ids, text=None if answered else text),
        *(result(i, text) for i in ids[answered:]),
    ]


def anthropic_exchange(ids, text):
    thinking = {"type": "thinking", "thinking": ascii(text[:200]), "signature": "signed"}
    uses = [{"type": "tool_use", "id": id, "name": "f", "input": {"q": text}} for id in ids]
    results = [{"type": "tool_result", "tool_use_id": id, "content": text} for id in ids]
    return [assistant([thinking, *uses]), user(results)]


turns = st.one_of(
    st.builds(
        lambda make, text: [make(text)], st.sampled_from([user, assistant, user, system]), texts
    ),
    st.builds(openai_exchange, call_ids, texts, st.sampled_from([0, 0, 1])),
    st.builds(anthropic_exchange, call_ids, texts),
    st.builds(lambda text: [result("orphan", text)], texts),
)


def misbehave(mood, prompt):
    if mood == "raising":
        raise RuntimeError("the model is down")
    if mood == "slow":
        time.sleep(0.002)
    cut_off = Reply("They talked about", finish_reason="length")
    return {"empty": "", "echoing": prompt.text * 2, "cut off": cut_off}.get(mood, "They agreed.")


def without_ids(value):
    return re.sub(r"_\d{14}", "", repr(value))


class Conversations(RuleBasedStateMachine):
    def __init__(self, backends):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.places = [
            {"store": InMemoryStore()} if name == "memory" else {"url": url_for(name, self.folder)}
            for name in backends
        ]
        self.memories = []
        self.name, self.mood, self.unique = "first", "fine", 0
        self.said, self.active = [], []

    @initialize(model=st.booleans(), prompt=st.booleans())
    def start(self, model, prompt):
        self.llm = (lambda prompt: misbehave(self.mood, prompt)) if model else None
        self.reopen()
        self.extend([[system("Be brief.")] if prompt else [], [user("Hello")]])

    def teardown(self):
        for memory in self.memories:
            memory.close()
        shutil.rmtree(self.folder)

    def chats(self):
        return [memory.conversation(self.name) for memory in self.memories]

    def fresh(self, make=user):
        """A message that was never said before, on a day that all backends agree on."""
        self.unique += 1
        return make(f"New thought {self.unique}", at="2024-01-19T10:00:00Z")

    def thoughts(self):
        return [message for message in self.said if "New thought" in str(message["content"])]

    def added(self, messages):
        self.said += messages
        self.active += messages

    @rule()
    def reopen(self):
        for memory in self.memories:
            memory.close()
        self.memories = [Memory.open(**at, embedder=None, llm=self.llm) for at in self.places]

    @rule(text=texts)
    def append(self, text):
        message = user(text, at="2024-01-19T10:00:00Z", unknown={"key": [1, None]})
        for chat in self.chats():
            assert chat.append(message).raw == message
        self.added([message])

    @rule(batch=st.lists(turns, min_size=1, max_size=12))
    def extend(self, batch):
        messages = [{**message, "at": "2024-01-19T10:00:00Z"} for turn in batch for message in turn]
        for chat in self.chats():
            chat.extend(messages)
        self.added(messages)

    @rule(mood=st.sampled_from(["fine", "empty", "echoing", "cut off", "slow", "raising"]))
    def change_mood(self, mood):
        self.mood = mood

    @rule(budget=budgets, format=formats, query=st.none() | st.sampled_from(WORDS))
    def context(self, budget, format, query):
        seen = []
        for memory, chat in zip(self.memories, self.chats(), strict=True):
            context, used = self.fitted(chat, budget, format=format, query=query)
            check_context(memory, chat, context, used, format)
            summaries = memory.status().summaries
            again = chat.context(used, format=format, query=query)
            assert (again.messages, memory.status().summaries) == (context.messages, summaries)
            seen.append(without_ids((used, context.tokens, context.messages, context.system)))
        assert len(set(seen)) == 1

    def fitted(self, chat, budget, **options):
        try:
            return chat.context(budget, **options), budget
        except BudgetTooSmall as error:
            minimum = error.minimum
        assert minimum > budget
        with pytest.raises(BudgetTooSmall):
            chat.context(minimum - 1, **options)
        return chat.context(minimum, **options), minimum

    @rule(query=st.sampled_from(WORDS))
    def recall(self, query):
        found = [[(hit.text, hit.score) for hit in m.recall(query)] for m in self.memories]
        assert len({without_ids(hits) for hits in found}) == 1

    @rule(keep=st.floats(0, 1), more=st.booleans())
    def sync_replay(self, keep, more):
        new = [self.fresh()] if more else []
        for chat in self.chats():
            assert chat.sync(self.active[: int(len(self.active) * keep)]) == []
            assert [message.raw for message in chat.sync(self.active + new)] == new
        self.added(new)

    @rule(back=st.integers(1, 4))
    def sync_edit(self, back):
        spoken = [
            n
            for n, m in enumerate(self.active)
            if m["role"] == "user" and isinstance(m["content"], str)
        ]
        history = [*self.active[: spoken[-back:][0] if spoken else None], self.fresh()]
        for chat in self.chats():
            assert [message.raw for message in chat.sync(history)] == history[-1:]
        self.active = history[:-1]
        self.added(history[-1:])

    @precondition(lambda self: len(self.active) > 3)
    @rule(keep=st.floats(0, 1))
    def sync_rewind(self, keep):
        self.active = self.active[: max(2, int(len(self.active) * keep))]
        for chat in self.chats():
            assert chat.sync(self.active, boundary="rewind") == []

    @rule(budget=budgets, format=formats)
    def our_context_comes_back(self, budget, format):
        new = self.fresh()
        for chat in self.chats():
            context, _ = self.fitted(chat, budget, format=format, query="Lisbon")
            assert [message.raw for message in chat.sync([*context.messages, new])] == [new]
        self.added([new])

    @precondition(lambda self: self.thoughts())
    @rule(data=st.data())
    def forget(self, data):
        """The host sends the message once more, and then drops it too."""
        doomed = data.draw(st.sampled_from(self.thoughts()))
        for memory, chat in zip(self.memories, self.chats(), strict=True):
            memory.forget(next(m.id for m in chat.messages() if m.raw == doomed))
            assert chat.sync(self.active) == []
        self.said.remove(doomed)
        self.active = [message for message in self.active if message != doomed]

    @rule()
    def roll_over(self):
        previous, self.name = self.name, f"{self.name}+"
        for memory in self.memories:
            memory.conversation(self.name, continues=previous)

    @rule()
    def repair(self):
        self.mood = "fine"
        for memory in self.memories:
            assert memory.doctor(repair=True).problems == ()

    @invariant()
    def originals_survive(self):
        for chat in self.chats():
            assert [message.raw for message in chat.messages()] == self.said
            assert [message.raw for message in chat.messages(active=True)] == self.active

    @invariant()
    def summaries_lead_to_originals(self):
        for memory in self.memories:
            for summary in memory.activity(kinds="summary", limit=3):
                assert isinstance(summary, Summary)
                assert len(memory.expand(summary.id)) == summary.messages


@pytest.mark.parametrize(
    ("backends", "examples"), [(["memory"], 40), (BACKENDS, 2)], ids=["one", "all"]
)
def test_promises_hold_and_backends_agree(backends, examples):
    run_state_machine_as_test(
        lambda: Conversations(backends),
        settings=settings(max_examples=examples, stateful_step_count=25),
    )
