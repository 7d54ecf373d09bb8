"""One session of the host's, as a conversation of ours."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import Literal, TypeAlias

from lossless_memory import Conversation, InvalidInput, Memory
from lossless_memory.adapter import Json
from lossless_memory.interfaces.hermes import transcript
from lossless_memory.interfaces.hermes.home import Home, ignores, stamps_messages, without_timestamp
from lossless_memory.interfaces.hermes.lineage import Origin

Boundary: TypeAlias = Literal["rewind", "compression"] | None

_MOST_REWORDED = 64


class HostSession:
    """The state that the agents and hooks with one session id share.

    It touches neither the store nor the host's database until it is first used.
    """

    def __init__(self, id: str, home: Home, origin: Origin) -> None:
        self.id = id
        self.home = home
        self.origin = origin
        self.parent: HostSession | None = None
        """For a subagent, the session that it works for."""
        self.began_at: int | None = None
        """The index of the request in the host's history, when the last turn began."""
        self._scope: str | None = None
        self._continues: str | None = None
        self._chat: Conversation | None = None
        self._lock = threading.RLock()
        # Requests as the model was shown them, and as they were said.
        self._reworded: deque[tuple[str, str]] = deque(maxlen=_MOST_REWORDED)
        # Histories that the host had to compress without us, and whether it has just done so.
        self._unstored: deque[tuple[list[Json], Boundary]] = deque()
        self._shortened = False

    @property
    def ignored(self) -> bool:
        inherited = self.parent is not None and self.parent.ignored
        return inherited or ignores(self.origin.names(self.id))

    @property
    def scope(self) -> str:
        if self.parent is not None:
            return self.parent.scope
        self._scope = self._scope or self.origin.scope(self.id)
        return self._scope

    def memory(self) -> Memory:
        return self.home.memory().scope(self.scope)

    def chat(self) -> Conversation:
        with self._lock:
            if self._chat is None:
                memory = self.memory()
                earlier = self._continues or self.origin.predecessor(self.id)
                stored = memory.conversations() if earlier else []
                carries_on = earlier in stored and self.id not in stored
                self._chat = memory.conversation(self.id, continues=earlier if carries_on else None)
            return self._chat

    def take_over(self, old: "HostSession") -> None:
        """Carry on `old`, whose id the host has rotated into this one."""
        self.parent, self._reworded = old.parent, old._reworded
        self._unstored, self._shortened = old._unstored, old._shortened
        self._continues = old.id if old._chat else old._continues or old.id
        self._scope, self.began_at = old.scope, old.began_at
        if not self.ignored:
            self.chat()

    def begin_turn(self, history: Sequence[Json], said: object) -> None:
        """Note where the request stands, and what the user `said` if the host adds a preamble.

        The host removes the preamble as the turn ends, but a failure or a merge can leave it on.
        """
        self.began_at = transcript.request_index(history)
        last = {} if self.began_at is None else history[self.began_at]
        shown = last.get("content")
        if isinstance(shown, str) and isinstance(said, str) and said in shown:
            shown, said = shown.strip(), said.strip()
            if said and said != shown:
                self._reworded.append((shown, said))

    def record(self, history: Sequence[Json], boundary: Boundary = None) -> None:
        """Store what is new in the host's history, after any that `store_later` holds."""
        if not history or self.ignored:
            return
        with self._lock:
            chat = self.chat()
            while self._unstored:
                earlier, earlier_boundary = self._unstored[0]
                try:
                    chat.sync(earlier, boundary=earlier_boundary)
                except InvalidInput:  # It never will be stored, and must not hold up the rest.
                    self._unstored.popleft()
                    raise
                self._unstored.popleft()
            chat.sync(
                self._storable(history), boundary="compression" if self._shortened else boundary
            )
            self._shortened = False

    def store_later(self, history: Sequence[Json]) -> None:
        """Keep a history that the host is about to shorten, until the store takes writes again."""
        with self._lock:
            self._unstored.append(
                (self._storable(history), "compression" if self._shortened else None)
            )
            self._shortened = True

    def _storable(self, history: Sequence[Json]) -> list[Json]:
        messages = transcript.storable(history)
        stamped = self.scope != "default" and stamps_messages()
        for message in messages:
            text = message["content"]
            if message["role"] == "user" and isinstance(text, str):
                for shown, said in self._reworded:
                    text = text.replace(shown, said)
                message["content"] = without_timestamp(text) if stamped else text
        return messages
