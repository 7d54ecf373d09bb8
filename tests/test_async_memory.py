import asyncio
import inspect
import threading

import pytest

from lossless_memory import (
    AsyncMemory,
    Config,
    Conversation,
    InvalidInput,
    LosslessMemoryError,
    Memory,
    NotFound,
    Summary,
    Toolset,
)
from lossless_memory.async_memory import AsyncConversation, AsyncToolset
from lossless_memory_inmemory import open_store
from tests.support import chatter, user

# These hand out other objects or describe them, and read no store.
NOT_AWAITED = {"open", "scope", "conversation", "tools", "schemas"}
SHORT = "They went over orders and depots."


@pytest.mark.parametrize(
    ("plain", "mirror"),
    [(Memory, AsyncMemory), (Conversation, AsyncConversation), (Toolset, AsyncToolset)],
)
def test_every_public_member_has_its_mirror(plain, mirror):
    names = [name for name in dir(plain) if not name.startswith("_")]
    assert [name for name in dir(mirror) if not name.startswith("_")] == names
    for name in names:
        original, twin = getattr(plain, name), getattr(mirror, name)
        if callable(original):
            assert inspect.iscoroutinefunction(twin) == (name not in NOT_AWAITED), name
            assert inspect.signature(twin).parameters == inspect.signature(original).parameters


def test_what_is_written_survives_a_reopen(disk_url):
    async def main():
        async with AsyncMemory.open(disk_url, embedder=None) as memory:
            await memory.conversation("a").append(user("I moved to Lisbon."))
            await memory.conversation("b", continues="a").append(user("In May."))
            await memory.scope("ann").remember("Ann likes tea.")
        with pytest.raises(LosslessMemoryError, match="closed"):
            await memory.notes()

        memory = await AsyncMemory.open(disk_url, embedder=None)
        said = [message.text for message in await memory.conversation("b").messages()]
        assert said == ["I moved to Lisbon.", "In May."]
        assert (await memory.recall("Lisbon"))[0].text == "I moved to Lisbon."
        assert await memory.notes() == []
        assert "tea" in str(await memory.scope("ann").tools().call("recall", {"query": "tea"}))
        await memory.close()

    asyncio.run(main())


def test_errors_come_through_as_they_are(memory):
    async def main():
        with pytest.raises(InvalidInput):
            await AsyncMemory.open("nowhere://")
        with pytest.raises(InvalidInput, match="llm"):
            await AsyncMemory.open("memory://", llm="a model's name")
        with pytest.raises(NotFound):
            await AsyncMemory(memory).get("msg_0")
        with pytest.raises(NotFound):
            await AsyncMemory(memory).conversation("b", continues="absent")

    asyncio.run(main())
    with pytest.raises(InvalidInput, match=r"Memory\.open"):
        AsyncMemory("agent.duckdb")


def test_the_loop_never_touches_the_store():
    threads = set()
    store = open_store("memory://", Config().store)

    def watch(method):
        def watched(*arguments, **options):
            threads.add(threading.current_thread())
            return method(*arguments, **options)

        return watched

    for name, method in inspect.getmembers(store, inspect.ismethod):
        if not name.startswith("_"):
            setattr(store, name, watch(method))

    async def main():
        async with AsyncMemory.open(store=store, embedder=None) as memory:
            ann = memory.scope("ann")
            await ann.conversation("a").extend(chatter(40))
            chat, tools = ann.conversation("b", continues="a"), ann.tools(conversation="b")
            assert "recall" in tools.names
            assert all([tools.schemas(), repr(ann), repr(chat), repr(tools)])
            await chat.context(400, query="depot")
            await tools.call("lcm_status")
            assert len([match.record for match in await ann.grep("Turn 1:")]) == 1

    asyncio.run(main())
    assert threads
    assert threading.current_thread() not in threads


def test_the_loop_runs_while_a_plain_model_blocks():
    asked, answered = threading.Event(), threading.Event()

    def llm(prompt):
        asked.set()
        assert answered.wait(30)
        return SHORT

    async def main():
        async with AsyncMemory.open("memory://", embedder=None, llm=llm) as memory:
            chat = memory.conversation("chat")
            await chat.extend(chatter(40))
            pending = asyncio.create_task(chat.context(600))
            await asyncio.to_thread(asked.wait, 30)
            await memory.remember("Written while the model thinks.")
            assert not pending.done()
            answered.set()
            assert SHORT in str((await pending).messages)

    asyncio.run(main())


def test_an_async_model_runs_on_the_callers_loop_however_many_calls_wait():
    loops = set()

    async def llm(prompt):
        loops.add(asyncio.get_running_loop())
        return await asyncio.to_thread(lambda: SHORT)

    async def converse(chat):
        await chat.extend(chatter(20))
        return await chat.context(500)

    async def main():
        async with AsyncMemory.open("memory://", embedder=None, llm=llm) as memory:
            chats = [memory.conversation(f"chat {n}") for n in range(40)]
            contexts = await asyncio.gather(*map(converse, chats))
            assert all(SHORT in str(context.messages) for context in contexts)
            assert list((await memory.status()).models) == ["llm"]
        assert loops == {asyncio.get_running_loop()}

    asyncio.run(main())


def test_a_memory_outlives_the_loop_that_opened_it():
    async def llm(prompt):
        return SHORT

    memory = asyncio.run(AsyncMemory.open("memory://", embedder=None, llm=llm))
    asyncio.run(memory.conversation("chat").extend(chatter(40)))
    assert SHORT in str(asyncio.run(memory.conversation("chat").context(600)).messages)
    asyncio.run(memory.close())


def test_closing_ends_a_call_that_waits_for_a_model():
    async def main():
        asked, cancelled = asyncio.Event(), asyncio.Event()

        async def llm(prompt):
            asked.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        async with AsyncMemory.open("memory://", embedder=None, llm=llm) as memory:
            await memory.conversation("chat").extend(chatter(40))
            pending = asyncio.create_task(memory.conversation("chat").context(600))
            await asked.wait()
        await cancelled.wait()
        await asyncio.gather(pending, return_exceptions=True)
        assert pending.done()

    asyncio.run(asyncio.wait_for(main(), 30))


def test_concurrent_appends_are_all_kept(url):
    async def main():
        async with AsyncMemory.open(url, embedder=None) as memory:
            chat = memory.conversation("chat")
            await asyncio.gather(*(chat.append(user(str(n))) for n in range(20)))
            return sorted(int(message.text) for message in await chat.messages())

    assert asyncio.run(main()) == list(range(20))


def test_plain_calls_work_inside_a_running_loop(url):
    async def llm(prompt):
        await asyncio.sleep(0)
        return SHORT

    async def main():
        with Memory.open(url, embedder=None, llm=llm) as memory:
            chat = memory.conversation("chat")
            chat.extend(chatter(40))
            summary = chat.context(600).items[0]
            assert isinstance(summary, Summary)
            assert summary.text == SHORT
            assert "order 1007" in memory.recall("order 1007")[0].text

    asyncio.run(main())


def test_help_and_wrong_arguments_name_the_public_method(memory):
    for kind in (Memory, AsyncMemory):
        for name in (name for name in dir(kind) if not name.startswith("_")):
            assert getattr(kind, name).__qualname__ == f"{kind.__name__}.{name}"
            assert getattr(kind, name).__doc__
    with pytest.raises(TypeError, match=r"^Memory\.remember\(\) .* 'kindd'"):
        memory.remember("Tea.", kindd="fact")
    with pytest.raises(TypeError, match=r"^AsyncMemory\.grep\(\) missing .* 'pattern'"):
        asyncio.run(AsyncMemory(memory).grep())
    with pytest.raises(TypeError, match=r"^AsyncMemory\.open\(\) .* 'model'"):
        asyncio.run(AsyncMemory.open("memory://", model="x"))
    with pytest.raises(TypeError, match=r"^AsyncMemory\.tools\(\) .* 'write'"):
        AsyncMemory(memory).tools(write=True)


def test_a_cancelled_call_that_has_begun_runs_to_its_end(memory):
    began, cancelled = threading.Event(), threading.Event()

    def messages():
        began.set()
        cancelled.wait(20)
        yield user("Stored all the same.")

    async def main():
        chat = AsyncMemory(memory).conversation("c")
        call = asyncio.ensure_future(chat.extend(messages()))
        await asyncio.to_thread(began.wait, 20)
        call.cancel()
        cancelled.set()
        with pytest.raises(asyncio.CancelledError):
            await call
        async with asyncio.timeout(20):
            while not await chat.messages():
                pass

    asyncio.run(main())
    assert len(memory.conversation("c").messages()) == 1
