"""Notes against a plain reference model, on every backend."""

import tempfile
from datetime import UTC, datetime, timedelta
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

from lossless_memory import Conflict, InvalidInput, Memory, NotFound
from lossless_memory_inmemory import InMemoryStore
from tests.support import BACKENDS, url_for

# Few days, so that events tie and arrive out of order.
DAYS = [datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=n) for n in range(6)]
NOW = DAYS[-1] + timedelta(days=1)
days = st.sampled_from(DAYS)
picks = st.integers(0, 50)
texts = st.sampled_from([f"topic {word}" for word in "ant bee cat dog elk fox".split()])  # noqa: SIM905


class Reference:
    """Replays every event for every question."""

    def __init__(self):
        self.notes = {}
        self.events = []

    def last(self, id, moment):
        events = sorted((e for e in self.events if e["id"] == id), key=lambda e: e["at"])
        return next((e for e in reversed(events) if e["at"] <= moment), None)

    def superseded(self, id, moment):
        last = self.last(id, moment)
        return bool(last) and not last["restored"]

    def expired(self, id, moment):
        expiry = self.notes[id]["expires_at"]
        return bool(expiry) and expiry <= moment

    def current(self, moment):
        begun = sorted((id for id in self.notes if self.notes[id]["at"] <= moment), key=self.at)
        return [id for id in begun if not (self.superseded(id, moment) or self.expired(id, moment))]

    def at(self, id):
        return self.notes[id]["at"]

    def successors(self, id, moment):
        found = []
        while (last := self.last(id, moment)) and (id := last["by"]) and id not in found:
            found.append(id)
        return found

    def stale(self, id, moment):
        return any(
            self.superseded(source, moment) and id not in self.successors(source, moment)
            for source in self.notes[id]["sources"]
        )

    def has_cycle(self):
        return any(id in self.successors(id, day) for id in self.notes for day in DAYS)

    def forget(self, id):
        del self.notes[id]
        for event in self.events:
            if id in (event["id"], event["by"]):
                event.update(by=None, reason="")
        gone = {id}
        for other, note in list(self.notes.items()):
            if other in self.notes and id in note["sources"]:
                gone |= self.forget(other)
        return gone


class NotesMachine(RuleBasedStateMachine):
    def __init__(self, backend):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        url = url_for(backend, Path(self.folder.name))
        self.where = {"store": InMemoryStore()} if backend == "memory" else {"url": url}
        self.memory = Memory.open(**self.where, embedder=None)
        self.model = Reference()

    def teardown(self):
        self.memory.close()
        self.folder.cleanup()

    def pick(self, number):
        return list(self.model.notes)[number % len(self.model.notes)]

    def event(self, id, at, by=None, reason="", restored=False):
        event = {"id": id, "at": at, "by": by, "reason": reason, "restored": restored}
        self.model.events.append(event)

    @initialize(said=st.lists(st.tuples(texts, days), min_size=3, max_size=3))
    def start(self, said):
        for text, at in said:
            self.remember(text, at, None, [])

    @rule(text=texts, at=days, life=st.none() | st.integers(1, 2), on=st.lists(picks, max_size=2))
    def remember(self, text, at, life, on):
        sources = [self.pick(number) for number in on if self.model.notes]
        same = [id for id in self.model.notes if self.model.notes[id]["text"] == text]
        replayed = [id for id in same if self.model.at(id) == at]
        expires_at = None if replayed or not life else min(NOW, at + timedelta(days=life))
        same = [id for id in same if id in self.model.current(NOW) and not expires_at] or replayed
        note = self.memory.remember(text, at=at, sources=sources, expires_at=expires_at)
        assert note.id == same[0] if same else note.id not in self.model.notes
        made = {"text": text, "at": at, "sources": sources, "expires_at": expires_at}
        self.model.notes.setdefault(note.id, made)

    @precondition(lambda self: self.model.notes)
    @rule(old=picks, new=st.none() | picks, at=days)
    def supersede(self, old, new, at):
        id, by = self.pick(old), None if new is None else self.pick(new)
        self.event(id, at, by, "changed")
        if self.model.has_cycle():
            self.model.events.pop()
            with pytest.raises(InvalidInput if id == by else Conflict):
                self.memory.supersede(id, by, reason="changed", at=at)
        else:
            self.memory.supersede(id, by, reason="changed", at=at)

    @precondition(lambda self: self.model.notes)
    @rule(number=picks, at=days)
    def restore(self, number, at):
        id = self.pick(number)
        if self.model.expired(id, at):
            with pytest.raises(Conflict):
                self.memory.restore(id, at=at)
        else:
            self.memory.restore(id, at=at)
            self.event(id, at, restored=True)

    @precondition(lambda self: self.model.notes)
    @rule(numbers=st.lists(picks, min_size=1, max_size=3), text=texts, at=days)
    def consolidate(self, numbers, text, at):
        ids = [self.pick(number) for number in numbers]
        if any(self.model.superseded(id, moment) for id in ids for moment in (at, NOW)):
            with pytest.raises(Conflict):
                self.memory.consolidate(ids, text, at=at)
            return
        note = self.memory.consolidate(ids, text, reason="merged", at=at)
        ends = [self.model.notes[id]["expires_at"] for id in ids]
        expiry = max(ends) if all(ends) and max(ends) > at else None
        self.model.notes[note.id] = {"text": text, "at": at, "sources": ids, "expires_at": expiry}
        for id in dict.fromkeys(ids):
            self.event(id, at, note.id, "merged")

    @precondition(lambda self: len(self.model.notes) > 2)
    @rule(number=picks)
    def forget(self, number):
        id = self.pick(number)
        planned, receipt = self.memory.forget(id, dry_run=True), self.memory.forget(id)
        assert planned.ids == receipt.ids
        assert {each for each in receipt.ids if each.startswith("note")} == self.model.forget(id)
        with pytest.raises(NotFound):
            self.memory.get(id)

    @rule()
    def reopen(self):
        self.memory.close()
        self.memory = Memory.open(**self.where, embedder=None)

    @rule(moment=st.none() | days)
    def recall(self, moment):
        hits = self.memory.recall("topic", k=100, as_of=moment)
        assert {hit.id for hit in hits} == set(self.model.current(moment or NOW))

    @invariant()
    def every_moment_agrees(self):
        for moment in (DAYS[0] - timedelta(microseconds=1), *DAYS, None):
            then = moment or NOW
            expected = [(id, self.model.stale(id, then)) for id in self.model.current(then)]
            assert [(n.id, n.stale) for n in self.memory.notes(as_of=moment)] == expected

    @invariant()
    def chains_agree(self):
        for id in self.model.notes:
            events = sorted((e for e in self.model.events if e["id"] == id), key=lambda e: e["at"])
            chain = self.memory.provenance(id).chain
            assert [(e.target, e.at, e.by, e.reason, e.restored) for e in chain] == [
                tuple(event.values()) for event in events
            ]


@pytest.mark.parametrize("backend", BACKENDS)
def test_notes_agree_with_the_reference(backend):
    runs = settings(max_examples=60 if backend == "memory" else 4, stateful_step_count=25)
    run_state_machine_as_test(lambda: NotesMachine(backend), settings=runs)
