"""The facade for asyncio. Each method runs the `Memory` method of its name on a thread."""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from lossless_memory.api.conversation import Conversation
from lossless_memory.api.scope import Strings
from lossless_memory.errors import InvalidInput
from lossless_memory.memory import Memory
from lossless_memory.models.llm.factory import name_of
from lossless_memory.protocols import LlmCall, Prompt
from lossless_memory.text import validation
from lossless_memory.tools.tool import Format
from lossless_memory.tools.toolset import Toolset

_P = ParamSpec("_P")
_Plain = TypeVar("_Plain")
_T = TypeVar("_T")
_F = TypeVar("_F", bound=Callable[..., Any])

_THREADS = 32


def _new_pool() -> ThreadPoolExecutor:
    # Not the loop's own: calls that wait for an async model would fill it, and starve that model.
    # Its threads end when the last object that holds it is gone.
    return ThreadPoolExecutor(_THREADS, thread_name_prefix="lossless-memory")


class _AsyncWrapper(Generic[_Plain]):
    """Wraps a blocking object, which is created when a worker thread first needs it."""

    def __init__(self, make: Callable[[], _Plain], pool: ThreadPoolExecutor) -> None:
        self._plain = functools.cache(make)
        self._pool = pool

    def __repr__(self) -> str:
        return repr(self._plain()).replace("<", "<Async", 1)

    def __await__(self) -> Generator[Any, None, Self]:
        yield from self._run(lambda _: None).__await__()
        return self

    async def _run(self, job: Callable[[_Plain], _T]) -> _T:
        work = self._pool.submit(contextvars.copy_context().run, lambda: job(self._plain()))
        return await asyncio.wrap_future(work)


def _renamed(plain: Callable[..., Any], wrapper: _F) -> _F:
    """Give a wrapper the signature and docstring of `Memory.x`, and the name `AsyncMemory.x`."""
    functools.update_wrapper(wrapper, plain)
    wrapper.__module__, wrapper.__qualname__ = __name__, f"Async{plain.__qualname__}"
    return wrapper


def _call(plain: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Call `Memory.x`. Python's error for a wrong argument then names `AsyncMemory.x`."""
    try:
        return plain(*args, **kwargs)
    except TypeError as error:
        if str(error).startswith(f"{plain.__qualname__}()"):
            raise TypeError(f"Async{error}") from None
        raise


def _threaded(
    plain: Callable[Concatenate[_Plain, _P], _T],
) -> Callable[Concatenate[_AsyncWrapper[_Plain], _P], Coroutine[Any, Any, _T]]:
    """Turn a blocking method into a coroutine that runs it on a worker thread."""

    async def method(self: _AsyncWrapper[_Plain], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return await self._run(lambda target: _call(plain, target, *args, **kwargs))

    return _renamed(plain, method)


class AsyncConversation(_AsyncWrapper[Conversation]):
    """A `Conversation` whose methods are awaited. Get it from `AsyncMemory.conversation`."""

    def __init__(self, id: str, make: Callable[[], Conversation], pool: ThreadPoolExecutor) -> None:
        super().__init__(make, pool)
        self._id = validation.name(id, "The conversation's id")

    def __repr__(self) -> str:
        return f"<AsyncConversation {self._id!r}>"

    @property
    def id(self) -> str:
        return self._id

    append = _threaded(Conversation.append)
    extend = _threaded(Conversation.extend)
    sync = _threaded(Conversation.sync)
    follow = _threaded(Conversation.follow)
    messages = _threaded(Conversation.messages)
    pop = _threaded(Conversation.pop)
    outline = _threaded(Conversation.outline)
    context = _threaded(Conversation.context)
    compact = _threaded(Conversation.compact)
    forget = _threaded(Conversation.forget)


class AsyncToolset(_AsyncWrapper[Toolset]):
    """A `Toolset` whose `call` is awaited. Get it from `AsyncMemory.tools`."""

    @property
    def names(self) -> tuple[str, ...]:
        return self._plain().names

    def schemas(self, format: Format = "openai") -> list[dict[str, Any]]:
        """Return the definitions to send to a model: for "openai", "anthropic" or "mcp"."""
        return self._plain().schemas(format)

    call = _threaded(Toolset.call)


def _toolset(
    plain: Callable[Concatenate[Memory, _P], Toolset],
) -> Callable[Concatenate["AsyncMemory", _P], AsyncToolset]:
    def tools(self: "AsyncMemory", /, *args: _P.args, **kwargs: _P.kwargs) -> AsyncToolset:
        toolset = _call(plain, self._plain(), *args, **kwargs)
        return AsyncToolset(lambda: toolset, self._pool)

    return _renamed(plain, tools)


class _Opening(Coroutine[Any, Any, "AsyncMemory"]):
    """A coroutine that `async with` takes too."""

    def __init__(self, opening: Coroutine[Any, Any, "AsyncMemory"]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, "AsyncMemory"]:
        return self._opening.__await__()

    def send(self, value: Any, /) -> Any:
        return self._opening.send(value)

    def throw(self, *error: Any) -> Any:
        return self._opening.throw(*error)

    def close(self) -> None:
        self._opening.close()

    async def __aenter__(self) -> "AsyncMemory":
        self._memory = await self._opening
        return self._memory

    async def __aexit__(self, *_: object) -> None:
        await self._memory.close()


def _opener(plain: Callable[_P, Memory]) -> "staticmethod[_P, _Opening]":
    def open(*args: _P.args, **kwargs: _P.kwargs) -> _Opening:
        return _Opening(_open(plain, args, kwargs))

    return staticmethod(_renamed(plain, open))


async def _open(plain: Callable[..., Memory], args: Any, kwargs: dict[str, Any]) -> "AsyncMemory":
    pool, llm = _new_pool(), kwargs.get("llm")
    models: Sequence[Any] = llm if isinstance(llm, list | tuple) else [llm]
    if llm is not None and all(map(callable, models)):
        kwargs["llm"] = [_OnLoop(model, asyncio.get_running_loop()) for model in models]
    opening = pool.submit(_call, plain, *args, **kwargs)

    def discard(opened: Future[Memory]) -> None:
        if not opened.cancelled() and opened.exception() is None:
            pool.submit(opened.result().close)

    try:
        return AsyncMemory(await asyncio.wrap_future(opening), _pool=pool)
    except asyncio.CancelledError:
        opening.add_done_callback(discard)
        raise


class AsyncMemory(_AsyncWrapper[Memory]):
    """A `Memory` whose methods are awaited, and never block the event loop.

    Get one from `AsyncMemory.open`, with `await` or `async with`, or wrap a `Memory` that is open.
    A call that is cancelled once it has begun still runs to its end.
    """

    def __init__(self, memory: Memory, *, _pool: ThreadPoolExecutor | None = None) -> None:
        if not isinstance(memory, Memory):
            raise InvalidInput(
                f"An open memory is needed, not {validation.brief(memory)}. "
                "Get one from Memory.open(url), or from `await AsyncMemory.open(url)`."
            )
        super().__init__(lambda: memory, _pool or _new_pool())

    open = _opener(Memory.open)

    async def close(self) -> None:
        """Close all scopes, if this is what `open` returned. A `store=` stays open."""
        # Closing is what frees the threads that wait for a model, so it cannot queue behind them.
        await asyncio.shield(asyncio.to_thread(self._plain().close))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def scope(self, name: str, *, reads: Strings = ()) -> "AsyncMemory":
        """Return a memory that writes to the scope `name` alone, and also `reads` these."""
        return AsyncMemory(self._plain().scope(name, reads=reads), _pool=self._pool)

    def conversation(self, id: str, *, continues: str | None = None) -> AsyncConversation:
        """Return a conversation. `continues` takes effect when it is awaited or first used."""
        make = functools.partial(self._plain().conversation, id, continues=continues)
        return AsyncConversation(id, make, self._pool)

    scopes = _threaded(Memory.scopes)
    conversations = _threaded(Memory.conversations)
    conversation_of = _threaded(Memory.conversation_of)
    import_file = _threaded(Memory.import_file)
    import_log = _threaded(Memory.import_log)
    embed_pending = _threaded(Memory.embed_pending)
    recall = _threaded(Memory.recall)
    grep = _threaded(Memory.grep)
    get = _threaded(Memory.get)
    expand = _threaded(Memory.expand)
    provenance = _threaded(Memory.provenance)
    activity = _threaded(Memory.activity)
    activity_by_day = _threaded(Memory.activity_by_day)
    read = _threaded(Memory.read)
    remember = _threaded(Memory.remember)
    notes = _threaded(Memory.notes)
    profile = _threaded(Memory.profile)
    lessons = _threaded(Memory.lessons)
    supersede = _threaded(Memory.supersede)
    correct = _threaded(Memory.correct)
    restore = _threaded(Memory.restore)
    consolidate = _threaded(Memory.consolidate)
    entities = _threaded(Memory.entities)
    entity = _threaded(Memory.entity)
    topics = _threaded(Memory.topics)
    graph = _threaded(Memory.graph)
    extract_entities = _threaded(Memory.extract_entities)
    memorize = _threaded(Memory.memorize)
    synthesize = _threaded(Memory.synthesize)
    dream = _threaded(Memory.dream)
    export = _threaded(Memory.export)
    forget = _threaded(Memory.forget)
    forget_scope = _threaded(Memory.forget_scope)
    ping = _threaded(Memory.ping)
    dump = _threaded(Memory.dump)
    status = _threaded(Memory.status)
    doctor = _threaded(Memory.doctor)
    tools = _toolset(Memory.tools)


class MemoryThreads:
    """Lets an adapter take either kind of memory, and run its own blocking code off the loop."""

    def __init__(self, memory: Memory | AsyncMemory) -> None:
        self._async = memory if isinstance(memory, AsyncMemory) else AsyncMemory(memory)
        self.memory = self._async._plain()

    async def run(self, function: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """Call a function that uses `memory` on one of the worker threads."""
        return await self._async._run(lambda _: function(*args, **kwargs))


class _OnLoop:
    """Runs an async model on the loop that opened the memory, where its client and locks live."""

    def __init__(self, model: LlmCall, loop: asyncio.AbstractEventLoop) -> None:
        self._model = model
        self._loop = loop
        # Reports and caches know a model by these two.
        self.name = name_of(model)
        self.wrapped_model = model

    def __call__(self, prompt: Prompt, /) -> Any:
        reply = self._model(prompt)
        return self._on_loop(reply) if inspect.isawaitable(reply) else reply

    async def _on_loop(self, reply: Awaitable[_T]) -> _T:
        async def wait() -> _T:
            return await reply

        if not self._loop.is_running():
            return await reply
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(wait(), self._loop))
