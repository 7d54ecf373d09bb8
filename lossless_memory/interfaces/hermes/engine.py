"""The context engine that each agent holds a copy of."""

import copy
import functools
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import attrs
from agent.context_compressor import ContextCompressor
from agent.context_engine import ContextEngine
from agent.model_metadata import estimate_messages_tokens_rough as host_tokens

from lossless_memory import BudgetTooSmall, Config, Context, Conversation, Memory
from lossless_memory.adapter import Json, validation
from lossless_memory.interfaces.hermes import home, transcript
from lossless_memory.interfaces.hermes.lineage import Origin
from lossless_memory.interfaces.hermes.plugin import Outcome, Plugin, in_review
from lossless_memory.interfaces.hermes.session import HostSession

_SMALLEST_BUDGET = 2_000
_WORTHWHILE = 0.95  # The host counts a smaller gain as no progress.


class Engine(ContextEngine):  # type: ignore[misc]
    """Compresses by summaries that lead back to the originals, and gives the tools to follow them.

    For an ignored session, or after a fault, the host's own compressor takes over.
    """

    name = "lossless-memory"

    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self._model: dict[str, Any] = {}
        self._database: object = None
        self._session: HostSession | None = None
        self._compressed: list[Json] = []  # The list that the last compression was given.
        self._requested = False

    def __deepcopy__(self, _: object) -> "Engine":
        return Engine(self._plugin)

    # The model and its window

    def update_model(self, model: str, context_length: int, *_: object, **connection: Any) -> None:
        self._model = {"model": model, **connection}
        with self._plugin.catching("read compression.threshold"):
            self.threshold_percent = home.threshold() or ContextEngine.threshold_percent
        super().update_model(model, context_length)

    def update_from_response(self, usage: Mapping[str, Any]) -> None:
        self.last_prompt_tokens = usage.get("prompt_tokens") or 0
        self.last_completion_tokens = usage.get("completion_tokens") or 0
        self.last_total_tokens = usage.get("total_tokens") or 0

    def should_compress(self, prompt_tokens: int | None = None) -> bool:
        tokens = self.last_prompt_tokens if prompt_tokens is None else prompt_tokens
        return self._requested or bool(0 < self.threshold_tokens <= tokens)

    # Sessions

    def bind_session_state(self, session_db: object = None, session_id: str = "") -> None:
        """Switch sessions on /new, /resume and /branch. The host also calls this before a start."""
        self._database = session_db
        if self._session and session_id:
            origin = attrs.evolve(self._session.origin, database=session_db)
            self._session = self._plugin.session(session_id, self._session.home, origin)

    def on_session_start(self, session_id: str, **details: Any) -> None:
        old, self._compressed = self._session, []
        origin = Origin(
            platform=details.get("platform") or "cli",
            key=details.get("conversation_id"),
            database=self._database,
        )
        profile = old.home if old else self._plugin.home()
        self._session = session = self._plugin.session(session_id, profile, origin)
        if old and old is not session and details.get("boundary_reason") == "compression":
            with self._plugin.catching("carry the conversation over", session):
                session.take_over(old)

    def on_session_end(self, session_id: str, messages: list[Json]) -> None:
        """Store a turn that was interrupted. The host also calls this amid a compression."""
        session, ending = self._session, messages is not self._compressed
        if session and session.id == session_id and ending and not in_review():
            with self._plugin.catching("store the conversation", session):
                session.record(messages)

    def on_session_reset(self) -> None:
        super().on_session_reset()
        self._compressed, self._requested = [], False

    # Compression

    def compress(
        self,
        messages: list[Json],
        current_tokens: int | None = None,
        focus_topic: str | None = None,
        force: bool = False,
        memory_context: str = "",
    ) -> list[Json]:
        self._requested, result, session = False, None, self._session
        focus = "\n".join(filter(None, [focus_topic, memory_context])).strip()
        if session and messages and not in_review():
            with self._serving("compress the conversation") as outcome:
                if not session.ignored:
                    # A shorter history is meant: after /undo, or to keep a tail out of it.
                    session.record(messages, "rewind")
                    result = self._shorten(session, messages, current_tokens or 0, focus)
            if outcome.error:
                with self._plugin.catching("hold the conversation back", session):
                    session.store_later(messages)
        if result is None:
            result = self._fall_back(messages, current_tokens, focus_topic, force, memory_context)
        if result != messages:
            self.compression_count += 1
            self._compressed = messages
        return result

    def _shorten(
        self, session: HostSession, messages: list[Json], tokens: int, focus: str
    ) -> list[Json]:
        """Fit the history into half of what it has, or of what the threshold leaves for it."""
        size = host_tokens([transcript.without_saved_mark(message) for message in messages])
        room = min(size, self.threshold_tokens - max(tokens - size, 0))
        # The model has yet to read the last message, so that stays whole if there is room for it.
        last = host_tokens(messages[-1:])
        last = last if last < room * _WORTHWHILE else 0
        budget = room + 3 * last  # Our count errs high, and the host's low.
        while True:
            budget = max(budget // 2, _SMALLEST_BUDGET)
            context = _context(session.chat(), budget, focus)
            result = transcript.to_host(context.messages, messages, session.began_at)
            # The host's dicts hold copies and fields that a context does not count.
            if host_tokens(result) <= (3 * room + last) // 4 or budget == _SMALLEST_BUDGET:
                return result if 0 < host_tokens(result) < size * _WORTHWHILE else messages

    def _fall_back(self, messages: list[Json], *arguments: Any) -> list[Json]:
        builtin = ContextCompressor(
            **self._model,
            threshold_percent=self.threshold_percent,
            config_context_length=self.context_length,
            quiet_mode=True,
        )
        return list(builtin.compress(messages, *arguments))

    # Tools

    def get_tool_schemas(self) -> list[Json]:
        with self._plugin.catching("list the tools"):
            return copy.deepcopy(_schemas())
        return []

    def handle_tool_call(self, name: str, args: Json, **_: Any) -> str:
        with self._serving(f"run {name}") as outcome:
            return json.dumps(self._call(name, args), ensure_ascii=False)
        return json.dumps({"error": f"{outcome.error} Tell the user, who can run /lcm doctor."})

    def _call(self, name: str, arguments: Json) -> Json:
        if name == "lcm_compact":  # Summaries alone would not shorten what the host sends.
            if not home.compresses():
                return {"error": "Compression is off. The user can set compression.enabled."}
            self._requested = True
            return {"scheduled": "Older turns are summarized before your next step."}
        session = self._session
        if session is None:
            return {"error": "No session has started yet. Try again in the next turn."}
        id = session.id if session.ignored else session.chat().id
        names = [schema["name"] for schema in _schemas()]
        return session.memory().tools(names, conversation=id).call(name, arguments)

    @contextmanager
    def _serving(self, job: str) -> Iterator[Outcome]:
        token = home.main_model.set(self._model)
        try:
            with self._plugin.catching(job, self._session) as outcome:
                yield outcome
        finally:
            home.main_model.reset(token)


def _context(chat: Conversation, budget: int, focus: str) -> Context:
    try:
        chat.compact(budget, focus=focus[: validation.MAX_QUERY_CHARS] or None)
    except BudgetTooSmall as error:
        budget = error.minimum
    return chat.context(budget, merge=False)


@functools.cache
def _schemas() -> list[Json]:
    """Describe the tools without the user's store, which may be slow to open, or broken."""
    with Memory.open("memory://", config=Config(), embedder=None) as memory:
        names = [name for name in memory.tools().names if name.startswith("lcm_")]
        return [schema["function"] for schema in memory.tools(names).schemas()]
