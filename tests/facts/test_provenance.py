"""Provenance, `expand` and the tree."""

from lossless_memory.facts.operations import Notes
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import Message, Summary
from lossless_memory.journal.records.notes import Note
from lossless_memory_inmemory import InMemoryStore
from tests.support import user


def test_provenance_names_sources_replacements_and_imports(memory):
    said = memory.conversation("c").append(user("I moved"))
    old, undone = memory.remember("Porto"), memory.remember("Faro")
    imported = {"consolidated_from": ["01H", said.id, "01H", None]}
    new = memory.remember("Lisbon", sources=said.id, metadata=imported)
    event = memory.supersede(old.id, new.id, reason="moved")
    memory.supersede(undone.id, new.id)
    memory.restore(undone.id)
    found = memory.provenance(new.id)
    assert (found.sources, found.chain, found.metadata_sources) == ((said, old), (), ("01H",))
    assert memory.provenance(old.id).chain == (event,)
    assert [each.restored for each in memory.provenance(undone.id).chain] == [False, True]


def test_a_note_replaced_what_was_superseded_again_later(memory):
    first, _, between = (memory.remember(str(n), key="k", at=f"202{n}-01-01") for n in (0, 4, 2))
    assert memory.provenance(between.id).sources == (first,)


def test_expand_is_ordered_and_free_of_repeats(memory):
    one, two, three = memory.conversation("c").extend(map(user, "123"))
    left = memory.remember("left", sources=[three.id, two.id])
    right = memory.remember("right", sources=[two.id, one.id])
    assert memory.expand(memory.consolidate([left.id, right.id], "all").id) == [one, two, three]
    assert memory.expand(one.id) == [one]
    assert memory.expand(memory.remember("alone").id) == []


def test_a_summary_expands_in_its_own_order_at_any_depth():
    one, two = (Message(conversation="c", raw=user(text)) for text in "12")
    fields = {"depth": 0, "since": one.at, "messages": 2, "budget": 99, "model": "m"}
    chain = [Summary(conversation="c", text="s", sources=(two.id, one.id), **fields)]
    for _ in range(3000):
        chain.append(Note(text="n", sources=tuple(each.id for each in chain[-2:])))
    journal = Journal(InMemoryStore())
    journal.commit(lambda _: [one, two, *chain])
    notes = Notes(journal)
    assert [message.text for message in notes.expand(chain[0].id)] == ["2", "1"]
    assert [message.text for message in notes.expand(chain[-1].id)] == ["1", "2"]
    assert len(str(notes.provenance(chain[-1].id)).splitlines()) == 201


def test_a_lineage_prints_as_a_tree_in_which_text_stays_text(memory):
    day = "2024-01-01"
    said = memory.conversation("c").append(user("<b>tea</b>\n\x1b[2Jnow", at=day))
    a, b = (memory.remember(text, sources=said.id, at=day) for text in "ab")
    merged = memory.consolidate([a.id, b.id], "ab", at=day)
    lineage = memory.provenance(merged.id)
    assert str(lineage).splitlines() == [
        f"{merged.id} {day} lesson: ab",
        f"├── {a.id} {day} fact: a [superseded]",
        f"│   └── {said.id} {day} user: <b>tea</b> [2Jnow",
        f"└── {b.id} {day} fact: b [superseded]",
        f"    └── {said.id} (see above)",
    ]
    assert "<b>" not in lineage._repr_html_()
