from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Memory
from lossless_memory.entities import index
from lossless_memory.entities.rule_extraction import names_of
from lossless_memory.journal.scope_cache import open_store
from tests.support import user

TEXTS = st.sampled_from(
    ["Review it with Ana.", "I review the review.", "Ask Review now.", "We met Bo in Porto.", "Bo?"]
)
STEPS = st.tuples(st.sampled_from(["say", "note", "retire", "forget"]), TEXTS, st.integers(1, 9))


@settings(max_examples=20)
@given(st.lists(STEPS, max_size=14))
def test_listings_that_were_kept_up_to_date_equal_fresh_ones(steps):
    def listings(memory):
        return memory.entities(), memory.topics(), memory.topics(since="2024-01-05", limit=2)

    store = open_store("memory://")
    with Memory.open(store=store, embedder=None) as memory:
        for step, text, day in steps:
            if step == "say":
                memory.conversation("chat").append(user(text, at=f"2024-01-0{day}"))
            elif step == "note" or not memory.notes():
                memory.remember(text, at=f"2024-01-0{day}")
            else:
                (memory.supersede if step == "retire" else memory.forget)(memory.notes()[0].id)
            with Memory.open(store=store, embedder=None) as fresh:
                assert listings(memory) == listings(fresh)


def test_a_reopen_reads_only_the_rows_that_no_saved_block_holds(monkeypatch):
    def listings(memory):
        return memory.entities(), memory.graph("Porto"), memory.entity("Bo")

    def saved():
        return b"".join(each.data for each in store.segments("default", index._PRODUCER))

    store, read = open_store("memory://"), []
    texts = ["We met Bo in Porto.", "Review it with Ana.", "I review the review.", "Hi Zebulon"]
    with Memory.open(store=store, embedder=None) as memory:
        said = memory.conversation("chat").extend(map(user, [*texts, *texts[:3] * 2]))
        expected = listings(memory)
    monkeypatch.setattr(index, "_BLOCK_ROWS", 4)
    monkeypatch.setattr(index, "names_of", lambda record: read.append(record) or names_of(record))
    for records_read in (10, 2):
        with Memory.open(store=store, embedder=None) as memory:
            assert (listings(memory), len(read)) == (expected, records_read)
        read.clear()

    assert b"Zebulon" in saved()
    with Memory.open(store=store, embedder=None) as memory:
        memory.forget(said[3].id)
        assert not memory.entities("Zebulon")
    assert b"Porto" in saved()
    assert b"zebulon" not in saved().lower()


def test_a_page_may_be_of_any_size_and_anywhere(memory):
    memory.remember("We met Bo in Porto.")
    assert (len(memory.topics(limit=10**30)), memory.entities(offset=10**30)) == (2, [])
