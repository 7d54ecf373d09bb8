"""Remembering, superseding, consolidating and listing, as a user does them."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import BudgetTooSmall, Conflict, InvalidInput, Memory, NotFound
from lossless_memory.facts.notes.changes import NoteChanges
from lossless_memory.facts.operations import Notes
from lossless_memory.facts.status import Facts
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.synthesis import Source
from lossless_memory_inmemory import InMemoryStore
from tests.support import chatter, user


def texts(records):
    return [record.text for record in records]


@pytest.fixture
def journal():
    return Journal(InMemoryStore())


def test_a_note_comes_back_whole_after_a_reopen(disk_url):
    odd = "a\x00b\ud83d"
    with Memory.open(disk_url, embedder=None) as memory:
        said = memory.conversation("c").append(user("hello"))
        fields = {"kind": "own", "tags": odd, "metadata": {odd: [1, None]}, "key": odd}
        note = memory.remember(odd, sources=said.id, expires_at="2999-01-01", pinned=True, **fields)
    with Memory.open(disk_url, embedder=None) as memory:
        assert memory.notes(key=odd, tags=odd, pinned=True) == [note] == [memory.get(note.id)]
        assert (note.text, note.sources, note.metadata) == (odd, (said.id,), {odd: [1, None]})
        assert str(memory.provenance(note.id)).encode()


def test_a_repeat_keeps_the_first_provenance_and_writes_nothing(memory):
    first, second = memory.conversation("c").extend([user("I like tea"), user("Tea, please")])
    note = memory.remember("likes tea", sources=first.id, tags="drink")
    for _ in range(5):
        assert memory.remember(" likes tea\n", sources=second.id, tags="drink") == note
    assert memory.notes() == [note]
    assert memory.forget(note.id, dry_run=True).ids == (note.id,)


def test_a_repeat_adds_what_it_brings(memory):
    note = memory.remember("on call", tags="work", metadata={"a": 1}, expires_at="2998-01-01")
    again = memory.remember(
        "on call", tags="rota", metadata={"b": 2}, pinned=True, expires_at="2999-01-01"
    )
    assert (again.id, again.tags, again.metadata) == (note.id, ("work", "rota"), {"a": 1, "b": 2})
    assert memory.notes(tags="rota", pinned=True, as_of="2998-06-01") == [again]
    assert [hit.record for hit in memory.recall("call", tags=["work", "rota"])] == [again]
    assert memory.remember("on call") == again
    assert not memory.remember("on call", pinned=False).pinned
    assert memory.notes(pinned=True) == []


def test_the_text_of_a_retired_note_makes_a_new_one(memory):
    superseded = memory.remember("in Porto")
    memory.supersede(superseded.id)
    expired = memory.remember("has a cold", at="2020-01-01", expires_at="2020-01-08")
    assert memory.remember("in Porto").id != superseded.id
    assert memory.remember("has a cold").id != expired.id
    retired = [note.flags for note in memory.notes(include_retired=True)]
    assert retired == [("expired",), ("superseded",), (), ()]


def test_a_replayed_note_revives_and_expires_nothing(memory):
    def replay():
        cold = memory.remember("has a cold", at="2020-01-01", expires_at="2020-01-08")
        return cold.id, memory.remember("in Porto", at="2020-01-01").id

    ill_again, ids = memory.remember("has a cold"), replay()
    memory.supersede(ids[1], at="2021-01-01")
    assert replay() == ids
    assert memory.notes() == [ill_again]


def test_a_pinned_note_is_in_every_context_of_its_scope_while_it_holds(memory, chat):
    def shown(conversation, **options):
        context = conversation.context(600, **options)
        assert context.tokens <= 600
        return json.dumps(context.messages).count("peanuts")

    chat.extend(chatter(60))
    note = memory.remember("allergic to peanuts", pinned=True)
    memory.remember("liked peanuts", pinned=True, at="2020-01-01", expires_at="2021-01-01")
    assert shown(chat) == shown(chat, format="anthropic") == shown(chat, query="peanuts") == 1
    assert (shown(memory.conversation("new")), shown(memory.scope("b").conversation("c"))) == (1, 0)
    memory.supersede(note.id)
    assert shown(chat) == 0


def test_a_pin_that_cannot_fit_is_cut_and_names_its_id(memory, chat):
    chat.extend(chatter(4))
    long = memory.remember("House rules: " + "be kind, " * 500, pinned=True)
    short = memory.remember("allergic to peanuts", pinned=True)
    with pytest.raises(BudgetTooSmall, match="unpin") as refusal:
        chat.context(20)
    for budget in (refusal.value.minimum, 600):
        context = chat.context(budget)
        assert context.tokens <= budget
        for part in ("House rules", f"the rest is in {long.id}", short.text):
            assert part in context.messages[0]["content"]
    assert long.text in chat.context(8_000).messages[0]["content"]


@pytest.mark.parametrize("pinned", [False, True])
def test_a_context_shows_a_value_with_its_key(memory, chat, pinned):
    memory.remember("dark", key="settings/theme", pinned=pinned)
    assert "settings/theme: dark" in chat.context(600, query="dark").messages[0]["content"]


def test_a_pin_with_a_long_key_is_cut_too(memory, chat):
    note = memory.remember("dark", key="settings/" * 400, pinned=True)
    assert f"the rest is in {note.id}" in chat.context(200).messages[0]["content"]


def test_a_key_holds_one_value_and_its_history(memory):
    first = memory.remember("blue", key="u/1", metadata={"n": 1})
    twin, plain = memory.remember("blue", key="u/2"), memory.remember("blue")
    assert len({first.id, twin.id, plain.id}) == 3
    assert memory.remember("blue", key="u/1", metadata={"n": 1}) == first
    second = memory.remember("blue", key="u/1", metadata={"n": True})
    late = memory.remember("red", key="u/1", at="2020-01-01")
    assert memory.notes(key="u/1") == [second]
    assert memory.notes(key="u/1", as_of="2020-06-01") == [late]
    assert memory.notes(key_prefix="u/") == [twin, second]
    assert first in memory.provenance(second.id).sources


def test_late_values_under_a_key_leave_one_value_at_every_time(memory):
    for year in (2020, 2024, 2022, 2018, 2023):
        memory.remember(str(year), key="k", at=f"{year}-01-01")
    held = [texts(memory.notes(key="k", as_of=f"{year}-06-01")) for year in range(2018, 2026)]
    assert held == [[str(year)] for year in (2018, 2018, 2020, 2020, 2022, 2023, 2024, 2024)]


def test_notes_filter_and_page(memory):
    for day in range(1, 8):
        kind, tags = ("goal", ["a", "b"]) if day % 2 else ("fact", ["a"])
        memory.remember(f"n{day}", kind=kind, tags=tags, at=f"2024-01-0{day}")
    assert texts(memory.notes(kinds="fact")) == ["n2", "n4", "n6"]
    assert texts(memory.notes(tags=["a", "b"], limit=2, offset=1)) == ["n3", "n5"]
    assert texts(memory.notes(since="2024-01-02", until="2024-01-04")) == ["n2", "n3"]
    assert texts(memory.notes(newest_first=True, limit=2)) == ["n7", "n6"]
    assert memory.notes(offset=7) == memory.notes(as_of="2023-12-31") == []


def test_activity_is_newest_first(memory):
    memory.conversation("c").append(user("said", at="2024-01-02"))
    note = memory.remember("noted", kind="goal", at="2024-01-01")
    memory.supersede(note.id, reason="done", at="2024-01-03")
    assert texts(memory.activity()) == ["done", "said", "noted"]
    assert texts(memory.activity(limit=1, offset=1)) == ["said"]
    assert texts(memory.activity(since="2024-01-02", until="2024-01-03")) == ["said"]
    assert [record.flags for record in memory.activity(kinds="goal")] == [("superseded",)]


@given(st.lists(st.tuples(st.sampled_from(["message", "goal", "fact"]), st.integers(1, 4))))
@settings(max_examples=25, deadline=None)
def test_activity_keeps_its_order_as_records_come_out_of_time(written):
    with Memory.open("memory://", embedder=None) as memory:
        listed = []
        for n, (kind, day) in enumerate(written):
            text, at = f"n{n}", f"2024-01-0{day}"
            if kind == "message":
                memory.conversation("c").append(user(text, at=at))
            else:
                memory.remember(text, kind=kind, at=at)
            if kind != "fact" and day > 1:
                listed.append((day, n, text))
            page = memory.activity(kinds=["message", "goal"], since="2024-01-02", limit=2, offset=1)
            assert texts(page) == [text for *_, text in sorted(listed, reverse=True)[1:3]]


def test_recall_travels_in_time_and_warns(memory):
    said = memory.conversation("c").append(user("I live in Porto", at="2023-01-01"))
    old = memory.remember("lives in Porto", sources=said.id, at="2023-01-01")
    derived = memory.remember("Porto weather matters", sources=old.id, at="2023-01-02")
    memory.supersede(
        old.id, memory.remember("lives in Lisbon", at="2024-01-01").id, at="2024-01-01"
    )

    def flags(**filters):
        return {
            hit.id: hit.flags for hit in memory.recall("Porto", **filters) if "Porto" in hit.text
        }

    assert flags() == {said.id: ("note_superseded",), derived.id: ("stale",)}
    assert flags(as_of="2023-06-01") == {said.id: (), old.id: (), derived.id: ()}
    assert memory.get(derived.id).stale
    memory.restore(old.id)
    assert flags() == flags(as_of="2023-06-01")


def test_a_backdated_event_may_not_close_a_later_cycle(memory):
    a, b, c = (memory.remember(text, at="2020-01-01").id for text in "abc")
    memory.supersede(b, c, at="2022-01-01")
    memory.supersede(c, a, at="2023-01-01")
    with pytest.raises(Conflict, match="cycle"):
        memory.supersede(a, b, at="2021-01-01")
    memory.restore(a, at="2022-06-01")  # Now the three links never hold at once.
    memory.supersede(a, b, at="2021-01-01")
    assert texts(memory.notes(as_of="2022-03-01")) == ["c"]
    assert texts(memory.notes()) == ["a"]


def test_consolidate_keeps_tags_and_pins_and_counts_an_id_once(memory):
    a, b = memory.remember("a", tags="x", pinned=True), memory.remember("b", tags="y")
    merged = memory.consolidate((id for id in [a.id, b.id, a.id]), "a and b")
    assert (merged.sources, merged.tags, merged.kind) == ((a.id, b.id), ("x", "y"), "lesson")
    assert memory.notes(pinned=True) == memory.notes() == [merged]
    assert not merged.stale
    assert len(memory.provenance(a.id).chain) == 1


def test_an_id_from_elsewhere_writes_nothing(memory):
    mine, theirs = memory.remember("mine"), memory.scope("other").remember("theirs")
    for id in (theirs.id, "nothing"):
        with pytest.raises(NotFound):
            memory.consolidate([mine.id, id], "both")
        with pytest.raises(NotFound):
            memory.supersede(mine.id, id)
        with pytest.raises(NotFound):
            memory.remember("mine", sources=id)
    assert memory.activity() == [mine]


def test_one_of_two_racing_consolidations_conflicts(disk_url):
    start = threading.Barrier(2)

    def merge(memory, id):
        start.wait()
        try:
            return memory.consolidate([id], f"merged {id}")
        except Conflict:
            return None

    with (
        Memory.open(disk_url, embedder=None) as one,
        Memory.open(disk_url, embedder=None) as two,
        ThreadPoolExecutor(2) as pool,
    ):
        ids = [one.remember(f"note {n}").id for n in range(4)]
        for id in ids:
            assert list(pool.map(merge, (one, two), (id, id))).count(None) == 1
        assert [note.sources for note in two.notes()] == [(id,) for id in ids]


@pytest.mark.parametrize(
    "call",
    [
        lambda m, id: m.remember(" "),
        lambda m, id: m.remember(None),
        lambda m, id: m.remember("x", kind=""),
        lambda m, id: m.remember("x", tags=[1]),
        lambda m, id: m.remember("x", metadata=[1]),
        lambda m, id: m.remember("x", metadata={"a": {1}}),
        lambda m, id: m.remember("x", pinned="no"),
        lambda m, id: m.remember("x", at="soon"),
        lambda m, id: m.remember("x", expires_at="2001-01-01"),
        lambda m, id: m.remember("x", key=""),
        lambda m, id: m.supersede(id, id),
        lambda m, id: m.supersede(id, reason=None),
        lambda m, id: m.supersede(m.get(id)),
        lambda m, id: m.supersede(m.activity(kinds="message")[0].id),
        lambda m, id: m.consolidate([], "x"),
        lambda m, id: m.consolidate([id], ""),
        lambda m, id: m.notes(limit=0),
        lambda m, id: m.notes(offset=-1),
        lambda m, id: m.notes(pinned="yes"),
        lambda m, id: m.notes(since="2024-02-01", until="2024-01-01"),
        lambda m, id: m.provenance(None),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(memory, call):
    memory.conversation("c").append(user("hello"))
    id, before = memory.remember("note").id, memory.activity()
    with pytest.raises(InvalidInput):
        call(memory, id)
    assert memory.activity() == before


def test_a_draft_sees_its_own_changes_and_leaves_the_view_alone(journal):
    def plan(view):
        draft = NoteChanges(view, journal.now())
        old, new = draft.add(Source(text="v1")), draft.add(Source(text="v2"))
        assert draft.remember("x", sources=old.id).id == draft.remember("x", pinned=True).id
        draft.supersede(old.id, new.id)
        with pytest.raises(Conflict):
            draft.supersede(new.id, old.id)
        return draft.records

    with journal.read() as view:
        plan(view)
    assert Notes(journal).notes() == []
    journal.commit(plan)
    with journal.read() as view:
        assert Facts(view, journal.now()).retired == {1}
        assert [(note.text, note.stale) for note in Facts(view, journal.now()).pinned_notes()] == [
            ("x", True)
        ]


def test_the_retired_set_is_the_same_object_until_it_changes(journal):
    def retired(year):
        with journal.read() as view:
            return Facts(view, datetime(year, 6, 1, tzinfo=UTC)).retired

    notes = Notes(journal)
    old = notes.change(NoteChanges.remember, "a", at="2020-01-01")
    notes.change(NoteChanges.supersede, old.id, at="2021-01-01")
    first = retired(2021)
    notes.change(NoteChanges.remember, "b", at="2020-01-01", expires_at="2023-01-01")
    assert retired(2022) is first
    assert (first, retired(2023), retired(2020)) == ({1}, {1, 3}, set())


def test_a_new_value_under_a_key_keeps_its_pin(memory):
    memory.remember("5 mg", key="dose", pinned=True)
    changed = memory.remember("10 mg", key="dose")
    assert memory.notes(pinned=True) == [changed] == [memory.remember("10 mg", key="dose")]
    assert not memory.remember("10 mg", key="dose", pinned=False).pinned


def test_a_merge_takes_nothing_out_of_the_profile(memory, chat):
    nuts, tea = memory.remember("Allergic to nuts", kind="profile"), memory.remember("Likes tea")
    said = chat.append(user("I'm allergic to latex."))
    both = memory.consolidate([tea.id, nuts.id], "Allergic to nuts, and likes tea")
    latex = memory.consolidate(said.id, "Allergic to latex")
    assert texts(memory.profile()) == texts([both, latex])
    assert memory.consolidate(memory.remember("X failed").id, "Avoid X").kind == "lesson"


@pytest.mark.parametrize(("second", "year"), [("2998-01-01", 2998), (None, None)])
def test_a_merge_expires_with_the_last_of_its_notes(memory, second, year):
    ends = {"Code 1": "2997-01-01", "Code 2": second}
    ids = [memory.remember(text, expires_at=end).id for text, end in ends.items()]
    expiry = memory.consolidate(ids, "Codes 1 and 2").expires_at
    assert (expiry and expiry.year) == year


def test_any_note_that_is_repeated_as_a_preference_joins_the_profile(memory):
    memory.remember("Avoids meat", kind="observation")
    memory.remember("Avoids meat", kind="preference")
    assert texts(memory.profile()) == ["Avoids meat"]


def test_whatever_replaces_an_entry_of_the_profile_takes_its_place_there(memory, chat):
    said = chat.append(user("I live in Porto."))
    memory.remember("5 mg", key="dose", kind="profile")
    lisbon, rome = memory.remember("Lives in Lisbon"), memory.remember("Lives in Rome")
    memory.supersede(lisbon.id, rome.id)
    assert "5 mg" in str(memory.conversation("new").context(2_000, profile=True).messages)
    memory.supersede(said.id, lisbon.id)
    memory.remember("10 mg", key="dose")
    assert texts(memory.profile()) == ["Lives in Rome", "dose: 10 mg"]
    context = memory.conversation("new").context(2_000, profile=True)
    assert {"Lives in Rome", "dose: 10 mg"} <= set(texts(context.profile))


def test_a_replacement_is_in_the_profile_only_while_it_replaces(memory):
    home, other = memory.remember("Lives in Porto", kind="profile"), memory.remember("Server db-7")
    memory.supersede(home.id, other.id)
    memory.restore(home.id)
    assert texts(memory.profile()) == ["Lives in Porto"]
    memory.supersede(home.id, other.id, at="2999-01-01")
    assert texts(memory.profile()) == ["Lives in Porto"]


def test_restore_calls_off_a_supersession_that_is_still_to_come(memory):
    note = memory.remember("Rents the flat.")
    memory.supersede(note.id, at="2999-01-01")
    memory.restore(note.id)
    assert texts(memory.notes(as_of="2999-06-01")) == ["Rents the flat."]


def test_a_bare_value_is_found_by_its_key(memory):
    note = memory.remember("4711", key="locker_code")
    memory.remember("Swims on Mondays.")
    assert memory.recall("what is my locker code?")[0].id == note.id


def test_a_stale_note_says_so_wherever_a_model_reads_it(tmp_path):
    prompts = []

    def llm(prompt):
        prompts.append(str(prompt))
        return "She cycles."

    with Memory.open("memory://", embedder=None, llm=llm) as memory:
        source = memory.remember("Works in Porto.")
        memory.remember("Cycles to Porto.", kind="profile", sources=[source.id])
        memory.supersede(source.id)
        memory.synthesize()
        memory.export(tmp_path, synthesize=False)
        shown = [memory.profile()[0].text, prompts[0], (tmp_path / "MEMORY.md").read_text()]
    assert all("Cycles to Porto. (its source no longer holds)" in each for each in shown)


@pytest.mark.parametrize("kind", ["lesson", "profile"])
def test_a_merge_says_nothing_against_its_messages_until_it_is_retired(memory, chat, kind):
    said = chat.extend([user("I am allergic to peanuts."), user("I am allergic to shellfish.")])
    notes = [memory.remember(each.text.removeprefix("I am "), sources=each.id) for each in said]
    merged = memory.consolidate([n.id for n in notes], "Allergic to peanuts, shellfish", kind=kind)
    chat.append(user("Suggest a Thai dish."))

    def is_marked():
        return "no longer holds" in str(chat.context(8_000, query=True, profile=True).messages)

    assert not is_marked()
    assert " ".join(texts(memory.profile())).count("peanuts") == 1
    memory.supersede(merged.id)
    assert is_marked()
    assert memory.profile() == []


def test_forgetting_part_of_a_merge_retires_none_of_the_rest(memory, chat):
    said = chat.extend([user("I am allergic to peanuts."), user("I am allergic to shellfish.")])
    both = memory.remember("Allergic to peanuts and shellfish.", sources=[m.id for m in said])
    ids = [both.id, memory.remember("Is vegetarian.").id]
    memory.consolidate(ids, "Vegetarian, allergic to peanuts and shellfish.", kind="profile")
    memory.forget(said[1].id)
    assert "I am allergic to peanuts." in texts(memory.profile())
