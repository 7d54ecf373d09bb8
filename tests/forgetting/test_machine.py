"""Forgetting's promises, as a state machine over every way in, on every backend.

What was forgotten is never stored again unless the user says it anew. A forget erases exactly what
its dry run listed. A write is stored or refused, never dropped.
"""

import re
import tempfile
import uuid
from collections import Counter
from datetime import UTC, datetime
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

from lossless_memory import Memory
from lossless_memory_inmemory import InMemoryStore
from tests.forgetting.hosts import HOSTS, PROMPT, Syncs
from tests.support import BACKENDS, url_for, user

SECRET = "Tr0ub4dor9xQ"
picks = st.integers(0, 99)


class Forgetting(RuleBasedStateMachine):
    """Each thing that is said has a mark of its own, by which its copies are counted."""

    def __init__(self, new_url):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        url = new_url(Path(self.folder.name))
        self.where = {"store": InMemoryStore()} if url == "memory://" else {"url": url}
        self.memory = None
        self.kept, self.gone = Counter(), []

    @initialize(hosts=st.lists(st.sampled_from(HOSTS), min_size=1, max_size=3, unique=True))
    def start(self, hosts):
        self.hosts = [host(Path(self.folder.name)) for host in hosts]
        self.numbers = iter(range(1_000))
        self.reopen(redact=False)
        for n in range(len(hosts)):
            self.say(n, secret=False)

    def teardown(self):
        if self.memory:
            self.memory.close()
        self.folder.cleanup()

    def records(self):
        return {record.id: record for record in self.memory.activity(limit=10_000)}

    @rule(redact=st.booleans())
    def reopen(self, redact):
        if self.memory:
            self.memory.close()
        self.redact = redact
        self.memory = Memory.open(**self.where, embedder=None, config={"redact": redact})

    @rule(pick=picks, secret=st.booleans())
    def say(self, pick, secret):
        host, mark = self.hosts[pick % len(self.hosts)], f"mark{next(self.numbers)}z"
        host.say(self.memory, f"About {mark}, DB_PASSWORD={SECRET}" if secret else f"About {mark}")
        self.kept[mark] += 1
        if self.redact:
            assert not any(SECRET in match.record.text for match in self.memory.grep(mark))
        if isinstance(host, Syncs):
            assert self.memory.conversation(host.name).context(2_000).messages[0] == PROMPT

    @rule()
    def replay(self):
        for host in self.hosts:
            host.replay(self.memory)

    @precondition(lambda self: self.gone)
    @rule(pick=picks)
    def say_anew(self, pick):
        text = self.gone[pick % len(self.gone)]
        self.memory.conversation("anew").append(user(text))
        self.kept.update(marks(text))

    @precondition(lambda self: self.kept)
    @rule(pick=picks, echoes=st.booleans())
    def forget_a_record(self, pick, echoes):
        marked = [record for record in self.records().values() if marks(record.text)]
        id = sorted(marked, key=lambda record: record.text)[pick % len(marked)].id
        assert id in self.forget(lambda **how: self.memory.forget(id, echoes=echoes, **how))

    @precondition(lambda self: self.memory.conversations())
    @rule(pick=picks)
    def forget_a_conversation(self, pick):
        names = self.memory.conversations()
        self.forget(self.memory.conversation(names[pick % len(names)]).forget)

    @rule(by_age=st.booleans())
    def forget_all(self, by_age):
        now = datetime.now(UTC)
        older = lambda **how: self.memory.forget(before=now, **how)  # noqa: E731
        self.forget(older if by_age else self.memory.forget_scope)

    def forget(self, call):
        before, planned = self.records(), call(dry_run=True)
        assert self.records() == before
        receipt, after = call(), self.records()
        assert (receipt.ids, receipt.echoes) == (planned.ids, planned.echoes)
        assert before.keys() - after.keys() == before.keys() & set(planned.ids)
        assert after.keys() >= {*receipt.echoes, *receipt.related}
        erased = [before[id].text for id in receipt.ids if id in before and marks(before[id].text)]
        self.gone += erased
        self.kept -= Counter(mark for text in erased for mark in marks(text))
        self.replay()
        return receipt.ids

    @invariant()
    def all_that_was_said_and_not_forgotten_is_stored_once(self):
        stored = Counter(mark for record in self.records().values() for mark in marks(record.text))
        assert stored == self.kept


def marks(text):
    return re.findall(r"mark\d+z", text)


@pytest.mark.parametrize("backend", [*BACKENDS, "postgres"])
def test_promises_hold_over_every_way_in(backend, request):
    def new_url(folder):
        if backend == "postgres":
            return request.getfixturevalue("postgres").url(f"forgetting_{uuid.uuid4().hex}")
        return url_for(backend, folder)

    runs = settings(max_examples=30 if backend == "memory" else 2, stateful_step_count=12)
    run_state_machine_as_test(lambda: Forgetting(new_url), settings=runs)
