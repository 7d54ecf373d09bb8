"""A note that was also stored on its own outlives the source, or the age, of its older twin."""

import json

import pytest

from lossless_memory import Memory
from tests.support import user

TEXT = "Allergic to penicillin."


@pytest.fixture
def memory(url):
    with Memory.open(url, embedder=None) as opened:
        yield opened
        assert opened.doctor().problems == ()


def texts(memory, **filters):
    return [note.text for note in memory.notes(**filters)]


def test_what_was_stored_again_since_outlives_retention(memory):
    for n, again in enumerate([{}, {"pinned": True}, {"at": "2025-01-01"}, {"key": "k"}]):
        memory.remember(f"Note {n}", at="2020-01-01", key=again.get("key"))
        memory.remember(f"Note {n}", **again)
    memory.remember("Only long ago", at="2020-01-01")
    memory.remember("Only long ago", at="2021-01-01")
    memory.forget(before="2024-01-01")
    assert texts(memory) == ["Note 0", "Note 1", "Note 2", "Note 3"]
    memory.forget(before="2026-01-01")
    assert texts(memory) == ["Note 0", "Note 1", "Note 3"]


def test_a_text_that_was_memorized_again_outlives_retention(memory):
    source = memory.memorize("A leaflet.")
    later = memory.remember("Later.").at
    memory.memorize("A leaflet.")
    assert (memory.forget(before=later).ids, memory.get(source.id)) == ((), source)


def test_a_note_goes_with_the_last_of_the_conversations_that_it_came_from(memory):
    first, second = memory.conversation("first"), memory.conversation("second")
    note = memory.remember(TEXT, sources=first.append(user("No penicillin!")).id)
    memory.remember(TEXT, sources=second.append(user("Still none.")).id)
    derived = memory.remember("Ask for another antibiotic.", sources=note.id)
    assert note.id in first.forget().related
    assert (texts(memory), memory.get(note.id).sources) == ([TEXT, derived.text], ())
    assert (memory.expand(derived.id), memory.doctor().problems) == ([], ())
    assert {note.id, derived.id} <= set(second.forget().ids)


def test_a_note_that_was_pinned_by_hand_outlives_its_conversation(memory, chat):
    memory.remember(TEXT, sources=chat.append(user("No penicillin!")).id)
    pinned = memory.remember(TEXT, pinned=True)
    chat.forget()
    assert [note.id for note in memory.notes(pinned=True)] == [pinned.id]


def test_a_note_outlives_a_named_message_by_a_pin_or_another_source(memory, chat):
    said, other = chat.extend([user("No penicillin!"), user("Still none.")])
    repeats = {"bare": {}, "pinned": {"pinned": True}, "other source": {"sources": other.id}}
    for text, again in repeats.items():
        memory.remember(text, sources=said.id)
        memory.remember(text, **again)
    memory.forget(said.id)
    assert texts(memory) == ["pinned", "other source"]


def test_a_spared_note_outlives_later_forgets(memory, chat):
    memory.remember(TEXT, sources=chat.append(user("No penicillin!")).id)
    memory.remember(TEXT)
    chat.forget()
    receipt = memory.forget(chat.append(user("Something else.")).id)
    assert (len(receipt.ids), receipt.related, texts(memory)) == (1, (), [TEXT])


def test_a_repeat_that_derives_from_the_note_does_not_save_it(memory, chat):
    note = memory.remember(TEXT, sources=chat.append(user("No penicillin!")).id)
    memory.remember(TEXT, sources=memory.remember("A lesson.", sources=note.id).id)
    chat.forget()
    assert texts(memory) == []


@pytest.mark.parametrize("merge", ["dream", "consolidate"])
def test_a_note_that_was_merged_with_an_old_one_holds_again(memory, merge):
    old, new = memory.remember(TEXT, at="2020-01-01"), memory.remember("allergic to penicillin")
    memory.dream() if merge == "dream" else memory.consolidate([old.id, new.id], "No penicillin.")
    assert new.id in memory.forget(before="2024-01-01").related
    assert memory.notes() == [new]


def test_a_merged_note_that_was_replaced_since_revives_nothing(memory):
    old, _ = memory.remember(TEXT, at="2020-01-01"), memory.remember("allergic to penicillin")
    memory.dream()
    memory.supersede(old.id, memory.remember("Tolerates penicillin after all.").id)
    memory.forget(before="2024-01-01")
    assert texts(memory) == ["Tolerates penicillin after all."]


def test_a_correction_by_an_earlier_release_goes_with_the_first_notes_source(memory, chat):
    note = memory.remember("Alergic to penicilin", sources=chat.append(user("None for me!")).id)
    for text in ("Alergic to penicillin", TEXT):
        corrected = memory.remember(text)
        memory.supersede(note.id, corrected.id, reason="Corrected in the viewer")
        note = corrected
    chat.forget()
    assert texts(memory, include_retired=True) == []


def test_the_same_words_with_other_metadata_are_another_note(memory):
    first, second = (memory.remember("It leaks.", metadata={"site": n}) for n in ("s1", "s7"))
    assert [memory.notes(where={"site": n}) for n in ("s1", "s7")] == [[first], [second]]
    assert memory.remember("It leaks.", metadata={"site": "s7", "by": "Ana"}).id == second.id
    assert memory.remember("It leaks.", metadata={"by": "Ana"}).id == second.id


@pytest.mark.parametrize("ids", [True, False])
def test_each_imported_memory_is_its_own_note(memory, tmp_path, ids):
    rows = [{"memory": "Is vegetarian", "user_id": n} | ({"id": n} if ids else {}) for n in "ab"]
    (file := tmp_path / "mem0.json").write_text(json.dumps({"results": rows}))
    assert [memory.import_file(file)[0].added for _ in range(2)] == [2, 0]
    memory.forget(memory.notes(where={"user_id": "a"})[0].id)
    assert memory.import_file(file)[0].added == 0
    assert [note.metadata["user_id"] for note in memory.notes()] == ["b"]
