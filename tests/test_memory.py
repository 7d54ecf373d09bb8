import asyncio
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import lossless_memory
from lossless_memory import BudgetTooSmall, InvalidInput, LosslessMemoryError, Memory, StoreError
from lossless_memory_inmemory import InMemoryStore
from tests.support import assistant, chatter, user

HEAVY = "numpy duckdb lancedb pyarrow onnxruntime tokenizers tornado openai anthropic click rich"


def test_importing_loads_nothing_heavy_and_opening_only_its_backend(tmp_path):
    script = f"""
import sys, lossless_memory
print(*(name for name in {HEAVY.split()} if name in sys.modules), sep=",")
lossless_memory.Memory.open("agent.duckdb").close()
print(*(name for name in ("lancedb", "onnxruntime") if name in sys.modules), sep=",")
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split() == []


def test_all_that_is_exported_is_documented_and_errors_share_a_base():
    for name in lossless_memory.__all__:
        exported = getattr(lossless_memory, name)
        assert exported.__doc__, name
        bases = getattr(exported, "__mro__", ())
        assert (Exception in bases) == (LosslessMemoryError in bases)
    assert pickle.loads(pickle.dumps(BudgetTooSmall("Too small.", 12))).minimum == 12


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"url": "duckbd://agent"}, "Did you mean 'duckdb'"),
        ({"url": ""}, "URL is empty"),
        ({"url": 7}, "must be a string"),
        ({"url": [10**5000]}, "must be a string"),
        ({"store": InMemoryStore()}, "Pass one of them"),
        ({"url": None, "store": "agent.duckdb"}, "Store protocol"),
        ({"llm": "gpt"}, "llm must be a function"),
        ({"count_tokens": 4}, "count_tokens must be a function"),
        ({"retrievers": ["ftz"]}, "fts"),
        ({"config": {"stor": {}}}, "Did you mean 'store'"),
    ],
)
def test_a_failed_open_names_the_cause_and_leaves_no_file(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInput, match=cause):
        Memory.open(**{"url": "agent.duckdb", "embedder": None, **options})
    assert list(tmp_path.iterdir()) == []


def test_a_closed_memory_refuses_every_call_and_closes_again(url):
    with Memory.open(url, embedder=None) as memory:
        chat, other = memory.conversation("chat"), memory.scope("other")
        other.close()
        chat.append(user("Still open"))
    memory.close()
    calls = [chat.messages, memory.scopes, other.status, memory.doctor, memory.notes]
    for call in [*calls, lambda: chat.append(user("Late")), lambda: memory.recall("open")]:
        with pytest.raises(StoreError, match="closed"):
            call()


def test_a_given_store_stays_open():
    class Watched(InMemoryStore):
        def close(self):
            raise AssertionError("closed")

    store = Watched()
    for expected in (1, 2):
        with Memory.open(store=store, embedder=None) as memory:
            memory.conversation("chat").append(user("Hi"))
            assert memory.status().messages == expected


def test_a_conversation_is_stored_on_its_first_write(memory):
    late, early = memory.conversation("late"), memory.conversation("early")
    assert (late.context(100).messages, late.sync([]), late.extend([])) == ([], [], [])
    assert (memory.conversations(), memory.scopes()) == ([], [])
    early.append(user("Hi"))
    late.append(user("Hi"))
    assert memory.conversations() == ["early", "late"]


def test_recall_can_keep_to_a_role_and_a_mode(memory, chat):
    _, answer = chat.extend([user("Which depot?"), assistant("The depot in Porto.")])
    found = memory.recall("depot", role="assistant", mode="full_text")
    assert ([hit.id for hit in found], list(found.attempted)) == ([answer.id], ["fts"])
    with pytest.raises(InvalidInput, match="semantic"):
        memory.recall("depot", mode="semantics")


def test_storing_and_recalling_call_no_model():
    asked = []
    with Memory.open("memory://", embedder=None, llm=asked.append) as memory:
        memory.conversation("chat").extend(chatter(200))
        memory.remember("Depot 3 is closed")
        assert memory.recall("depot 3", deep=True)
        assert memory.doctor().ok
    assert asked == []


def test_plain_calls_work_inside_an_event_loop_with_an_async_model():
    async def model(prompt):
        await asyncio.sleep(0)
        return "They went through the orders."

    async def cell():
        with Memory.open("memory://", embedder=None, llm=model) as memory:
            chat = memory.conversation("chat")
            chat.extend(chatter(60))
            return chat.context(600).items[0].text

    assert asyncio.run(cell()) == "They went through the orders."


def test_threads_share_a_memory(url):
    with Memory.open(url, embedder=None) as memory:
        chat = memory.conversation("chat")

        def work(start):
            for message in chatter(8, start):
                chat.append(message)
                assert chat.context(400, query="depot").tokens <= 400

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, [0, 100, 200]))
        assert len({message.text for message in chat.messages()}) == 24
        assert memory.doctor().problems == ()
