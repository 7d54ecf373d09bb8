import asyncio
from datetime import datetime
from typing import TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.base import (
    GetOp,
    InvalidNamespaceError,
    Item,
    ListNamespacesOp,
    MatchCondition,
    PutOp,
    SearchOp,
)
from langgraph.store.memory import InMemoryStore

from lossless_memory import AsyncMemory, InvalidInput, Memory
from lossless_memory.interfaces.langgraph import LosslessStore

ANN = ("users", "ann")


@pytest.fixture
def store(memory):
    return LosslessStore(memory)


class State(TypedDict, total=False):
    said: str
    known: list[str]


def graph_of(node, store):
    return StateGraph(State).add_node("node", node).add_edge(START, "node").compile(store=store)


def test_a_graph_remembers_across_a_restart(disk_url):
    def listen(state, runtime: Runtime):
        runtime.store.put(ANN, state["said"], {"fact": state["said"]})

    async def answer(state, runtime: Runtime):
        found = await runtime.store.asearch(ANN, query=state["said"], limit=1)
        return {"known": [item.value["fact"] for item in found]}

    async def ask(question):
        async with AsyncMemory.open(disk_url, embedder=None) as memory:
            return await graph_of(answer, LosslessStore(memory)).ainvoke({"said": question})

    with Memory.open(disk_url, embedder=None) as memory:
        for fact in ("I drink green tea.", "I live in Lisbon.", "My cat is called Miso."):
            graph_of(listen, LosslessStore(memory)).invoke({"said": fact})
    assert asyncio.run(ask("Where do I live?"))["known"] == ["I live in Lisbon."]


labels = st.sampled_from(["a", "ab", "A", "é /'%", " "])
namespaces = st.lists(labels, min_size=1, max_size=2).map(tuple)
keys = st.sampled_from(["k", "K", "", "a.k", " k", "\x00"])
numbers = st.integers(0, 2)
others = st.sampled_from([None, "", "x", "a\x00\ud83d", True, [1, {"y": 2}], {"y": 1, "z": 2}])
values = st.fixed_dictionaries({"n": numbers}, optional={"x": others})
bounds = st.dictionaries(
    st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]), numbers, min_size=1, max_size=2
)
filters = st.fixed_dictionaries(
    {}, optional={"n": numbers | bounds, "x": others | st.just({"y": 1}), "$n": st.none()}
)
conditions = st.builds(
    MatchCondition,
    st.sampled_from(["prefix", "suffix"]),
    st.lists(labels | st.just("*"), max_size=2).map(tuple),
)
indexes = st.sampled_from([None, False, ["x"]])


def built(kind, *fields):
    """`st.builds` would also make up the fields that have defaults."""
    return st.tuples(*fields).map(lambda values: kind(*values))


puts = built(PutOp, namespaces, keys, values | values | st.none(), indexes)
reads = st.one_of(
    built(GetOp, namespaces, keys),
    built(SearchOp, st.just(()) | namespaces, st.none() | filters, st.just(100)),
    built(
        ListNamespacesOp,
        st.lists(conditions, max_size=2).map(tuple),
        st.none() | st.integers(1, 2),
        st.integers(0, 9),
        st.integers(0, 1),
    ),
)


def comparable(result):
    if isinstance(result, list):
        return sorted(map(comparable, result), key=repr)
    return (result.namespace, result.key, result.value) if isinstance(result, Item) else result


def copy(reference):
    """Leave out the namespaces that were emptied or merely read, which only this store lists."""
    copied = InMemoryStore()
    copied.batch(PutOp(i.namespace, i.key, i.value) for i in reference.search((), limit=100))
    return copied


@given(st.lists(st.lists(puts | puts | reads, min_size=1, max_size=5), min_size=3, max_size=8))
def test_it_answers_as_langgraphs_own_store_does(batches):
    reference = InMemoryStore()
    with Memory.open("memory://", embedder=None) as memory:
        store = LosslessStore(memory)
        for batch in [*batches, [SearchOp((), limit=100), ListNamespacesOp()]]:
            expected = [
                None if isinstance(op, PutOp) else copy(reference).batch([op])[0] for op in batch
            ]
            reference.batch(batch)
            assert list(map(comparable, store.batch(batch))) == list(map(comparable, expected))


def test_pages_come_in_the_order_of_langgraphs_own_store(store):
    reference = InMemoryStore()
    for each in (store, reference):
        for n in [*range(9), 4, 0]:
            each.put(("a", str(n % 2)), str(n), {"n": n})
    for offset in range(0, 12, 3):
        ours, theirs = (s.search(("a",), limit=3, offset=offset) for s in (store, reference))
        assert [item.key for item in ours] == [item.key for item in theirs]


def test_a_query_ranks_what_is_current_in_the_namespace_and_the_filter(store):
    store.put(ANN, "home", {"text": "Lives in Porto", "sure": True})
    store.put(ANN, "drink", {"text": "Drinks tea", "sure": True})
    store.put(ANN, "home", {"text": "Lives in Lisbon", "sure": True})
    store.put(ANN, "trip", {"text": "Flies to Lisbon", "sure": False})
    store.put(("users", "anna"), "home", {"text": "Lives in Lisbon", "sure": True})
    found = store.search(ANN, query="Lisbon", filter={"sure": True})
    assert [(item.key, item.score is not None) for item in found] == [
        ("home", True),
        ("drink", False),
    ]
    assert all(item.score is None for item in store.search(ANN, query="Porto"))


def test_a_query_is_paged_and_filtered_to_its_last_match(store):
    store.batch(PutOp(ANN, str(n), {"text": "In Lisbon" + " town" * n, "n": n}) for n in range(120))
    pages = [store.search(ANN, query="Lisbon", limit=50, offset=n) for n in (0, 50, 100)]
    assert sorted(item.value["n"] for page in pages for item in page) == list(range(120))
    [last] = store.search(ANN, query="Lisbon", filter={"n": pages[-1][-1].value["n"]})
    assert last.score is not None


def test_index_chooses_the_words_that_find_an_item(store):
    store.put(ANN, "hidden", {"text": "Lisbon"}, index=False)
    store.put(ANN, "titled", {"title": "Porto", "text": "Lisbon"}, index=["title"])
    assert [item.score for item in store.search(ANN, query="Lisbon hidden")] == [None, None]
    assert store.search(ANN, query="Porto")[0].key == "titled"


def test_old_values_are_kept_until_they_are_forgotten(store, memory):
    store.put(ANN, "home", {"city": "Porto"})
    first = store.get(ANN, "home")
    store.put(ANN, "home", {"city": "Lisbon"})
    second = store.get(ANN, "home")
    assert first.created_at == first.updated_at == second.created_at < second.updated_at
    store.delete(ANN, "home")
    assert store.get(ANN, "home") is None
    kept = memory.notes(include_retired=True)
    assert [note.text for note in kept] == ["city: Porto", "city: Lisbon"]
    memory.forget(*(note.id for note in kept))
    assert not list(memory.grep("city"))


def test_a_value_cannot_be_changed_through_what_was_returned(store):
    store.put(ANN, "k", {"list": [1]})
    store.get(ANN, "k").value["list"].append(2)
    assert store.get(ANN, "k").value == {"list": [1]}


def test_other_notes_and_other_scopes_are_no_items(store, memory):
    memory.remember("Ann lives in Lisbon.")
    LosslessStore(memory.scope("other")).put(ANN, "home", {"city": "Lisbon"})
    assert store.search((), query="Lisbon") == []
    assert store.list_namespaces() == []


def test_long_names_and_values_are_taken(store):
    namespace, key, value = ("n" * 600, "m" * 600), "k" * 2_000, {"text": "word " * 50_000}
    store.put(namespace, key, value)
    assert store.get(namespace, key).value == value
    assert store.search(namespace[:1], query="word")[0].score


def test_concurrent_puts_and_deletes_leave_one_value_or_none(store):
    async def main():
        for _ in range(10):
            await asyncio.gather(*(store.aput(ANN, "k", {"n": n}) for n in range(4)))
            assert len(await store.asearch(ANN)) == 1
            await asyncio.gather(*(store.adelete(ANN, "k") for _ in range(4)))
            assert await store.aget(ANN, "k") is None

    asyncio.run(main())


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (PutOp(ANN, "k", {"when": datetime.min}), InvalidInput),  # noqa: DTZ901
        (PutOp(ANN, "k", "text"), InvalidInput),
        (PutOp(("a.b",), "k", {}), InvalidNamespaceError),
        (SearchOp(ANN, limit=-1), InvalidInput),
        ("put", InvalidInput),
    ],
)
def test_a_bad_operation_writes_none_of_its_batch(store, bad, error):
    with pytest.raises(error):
        store.batch([PutOp(ANN, "good", {}), bad])
    assert store.search(()) == []


def test_a_key_has_one_value_even_if_an_old_note_is_restored(memory, store):
    store.put(ANN, "home", {"city": "Porto"})
    [old] = memory.notes()
    store.put(ANN, "home", {"city": "Lisbon"})
    memory.restore(old.id)
    for found in ([store.get(ANN, "home")], store.search(ANN)):
        assert [item.value for item in found] == [{"city": "Lisbon"}]
    assert [item.key for item in store.search(ANN, query="city")] == ["home"]
    store.delete(ANN, "home")
    assert (store.get(ANN, "home"), store.search(ANN)) == (None, [])


def test_a_note_without_a_value_is_no_item(memory, store):
    memory.remember("Lisbon", kind="item", key="langgraph.u..home")
    assert (store.get(("u",), "home"), store.list_namespaces()) == (None, [])


def test_a_note_of_another_kind_is_no_item_whatever_its_key(memory, store):
    memory.remember("We use version 1.", key="langgraph.version")
    store.put(ANN, "home", {"city": "Porto"})
    assert store.list_namespaces() == [ANN]
    assert [item.key for item in store.search(())] == ["home"]


def test_each_user_can_have_a_scope_of_their_own(memory):
    store = LosslessStore(memory, scope_from=("users", "*"))
    store.put(("users", "ann", "facts"), "home", {"city": "Lisbon"})
    store.put(("users", "bob"), "home", {"city": "Oslo"})
    store.put(("users",), "count", {"n": 2})
    cities = {name: [n.text for n in memory.scope(name).notes()] for name in memory.scopes()}
    assert cities == {"ann": ["city: Lisbon"], "bob": ["city: Oslo"], "default": ["n: 2"]}
    assert [item.value for item in store.search(("users", "ann"), query="Oslo")] == [
        {"city": "Lisbon"}
    ]
    assert store.search(("users",), query="Oslo")[0].namespace == ("users", "bob")
    assert store.list_namespaces() == [("users",), ("users", "ann", "facts"), ("users", "bob")]
    store.delete(("users", "bob"), "home")
    assert store.get(("users", "bob"), "home") is None
    assert len(store.search(())) == 2


@pytest.mark.parametrize("pattern", [("users",), ("*", "facts"), ("*", "*"), "users"])
def test_a_pattern_that_names_no_scope_is_refused(memory, pattern):
    with pytest.raises(InvalidInput, match="scope_from"):
        LosslessStore(memory, scope_from=pattern)


def test_a_filter_key_with_dots_reaches_into_a_value(memory):
    store = LosslessStore(memory)
    store.put(("people",), "nested", {"home": {"floor": 3}})
    store.put(("people",), "dotted", {"home.floor": 4})
    store.put(("people",), "flat", {"home": "Porto"})
    found = store.search(("people",), filter={"home.floor": {"$gte": 3}})
    assert [item.key for item in found] == ["nested", "dotted"]
