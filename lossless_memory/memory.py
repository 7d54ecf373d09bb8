"""The facade. It hands each call to the part that does the work."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Concatenate, Literal, ParamSpec, Self, TypeVar

from lossless_memory import validation
from lossless_memory.config import ConfigSource, load_config
from lossless_memory.conversation.conversation import Conversation, roll_over
from lossless_memory.conversation.history import ConversationIndex
from lossless_memory.conversation.importer import Imported, import_transcripts
from lossless_memory.conversation.prompt import excerpts
from lossless_memory.embedders.factory import DEFAULT, EmbedderSource
from lossless_memory.entities.lookup import Entities
from lossless_memory.health.doctor import Diagnosis, doctor
from lossless_memory.health.status import Status, status
from lossless_memory.journal import erasure
from lossless_memory.journal.journal import Journal
from lossless_memory.notes.operations import Notes
from lossless_memory.protocols import CountTokens, LlmCall, Retriever, Store, Summarizer
from lossless_memory.recall.grep import grep
from lossless_memory.recall.results import Recall
from lossless_memory.runtime import Runtime
from lossless_memory.services import ScopeServices
from lossless_memory.synthesis.dream.run import dream
from lossless_memory.synthesis.export.run import export
from lossless_memory.synthesis.memorize import memorize
from lossless_memory.synthesis.synthesize import synthesize
from lossless_memory.times import When
from lossless_memory.tools.toolset import Toolset
from lossless_memory.transcripts.reader import Transcript, read_transcripts

_P = ParamSpec("_P")
_Part = TypeVar("_Part")
_T = TypeVar("_T")


def _offer(
    function: Callable[Concatenate[_Part, _P], _T],
    of: Callable[["Memory"], _Part],
    *,
    indexed: bool = False,
) -> Callable[Concatenate["Memory", _P], _T]:
    """Make a part's function a method, with its signature and docstring.

    `indexed` marks one that writes something for recall to find.
    """

    @functools.wraps(function)
    def method(self: "Memory", /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        result = function(of(self), *args, **kwargs)
        if indexed:
            self._runtime.engine.after_write(self._journal())
        return result

    return method


class Memory:
    """One scope of a store: its conversations, its notes, and all that derives from them.

    Get one from `Memory.open`. Threads may share it, and processes may share its store.
    """

    def __init__(self, runtime: Runtime, scope: str, *, opener: bool = False) -> None:
        self._runtime = runtime
        self._scope = scope
        self._opener = opener

    @classmethod
    def open(
        cls,
        url: str | os.PathLike[str] | None = None,
        *,
        config: ConfigSource = None,
        store: Store | None = None,
        embedder: EmbedderSource = DEFAULT,
        llm: LlmCall | Sequence[LlmCall] | None = None,
        summarizer: Summarizer | None = None,
        retrievers: Sequence[str | Retriever] | None = None,
        count_tokens: CountTokens | None = None,
    ) -> Self:
        """Open or create a store, and return its scope "default". Nothing is downloaded yet.

        `url` is a path (DuckDB), `duckdb://PATH`, `lancedb://PATH`, `s3://BUCKET/PREFIX` or
        `memory://`. Without one it comes from `config`, then from `LOSSLESS_MEMORY_URL`.
        `embedder=None` means no vectors. With `llm` and no `summarizer`, that model summarizes.
        """
        runtime = Runtime(
            url,
            load_config(config),
            store=store,
            embedder=embedder,
            llm=llm,
            summarizer=summarizer,
            retrievers=retrievers,
            count_tokens=count_tokens,
        )
        return cls(runtime, "default", opener=True)

    def close(self) -> None:
        """Close all scopes, if this is what `open` returned. A `store=` stays open."""
        if self._opener:
            self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Memory: the scope {self._scope!r} in a {type(self._store()).__name__}>"

    def _store(self) -> Store:
        return self._runtime.scopes.store

    def _journal(self) -> Journal:
        return self._runtime.journal(self._scope)

    def _entities(self) -> Entities:
        return Entities(self._journal())

    def _notes(self) -> Notes:
        return Notes(self._journal())

    def _services(self) -> ScopeServices:
        return self._runtime.services(self._journal())

    # Scopes and conversations

    def scope(self, name: str) -> "Memory":
        """Return a memory on the same store that sees the scope `name` alone."""
        return Memory(self._runtime, validation.name(name, "The scope's name"))

    def scopes(self) -> list[str]:
        """Return the names of the store's scopes that were ever written to."""
        self._runtime.scopes.check_open()
        return list(self._store().scopes())

    def conversation(self, id: str, *, continues: str | None = None) -> Conversation:
        """Return a conversation, which is stored on its first write.

        With `continues` it carries on that conversation's messages and summaries.
        """
        journal = self._journal()
        conversation = self._runtime.conversation(journal, id)
        if continues is not None:
            roll_over(journal, id, continues)
        return conversation

    def conversations(self) -> list[str]:
        """Return the ids of the conversations that hold messages, oldest first."""
        with self._journal().read() as view:
            return list(view.project(ConversationIndex))

    def import_file(
        self,
        path: str | os.PathLike[str],
        *,
        conversation: str | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> list[Imported]:
        """Store a transcript file's conversations, all or none. A second import adds nothing.

        `progress` is told how many records have their vectors, and how many need them.
        """
        return self._import(read_transcripts(path, conversation), progress)

    def _import(
        self, transcripts: Sequence[Transcript], progress: Callable[[int, int], None] | None
    ) -> list[Imported]:
        journal = self._journal()
        imported = import_transcripts(journal, transcripts)
        self._runtime.engine.after_write(journal, progress)
        return imported

    # Finding and reading

    def recall(
        self,
        query: str,
        *,
        k: int = 10,
        min_score: float = 0.0,
        budget: int | None = None,
        deep: bool = False,
        conversation: str | None = None,
        kinds: str | Iterable[str] | None = None,
        tags: str | Iterable[str] | None = None,
        since: When | None = None,
        until: When | None = None,
        as_of: When | None = None,
        role: str | None = None,
        mode: Literal["hybrid", "full_text", "semantic"] = "hybrid",
    ) -> Recall:
        """Return the `k` records that best answer `query`, with a report of the search.

        Filters apply before the cut to `k`. `budget` keeps what fits in that many tokens, and
        `deep` takes a slower second look. Superseded and expired notes are left out. `role` keeps
        only that role's messages, and `mode` can limit the search to words or to vectors.
        """
        return self._runtime.engine.recall(
            self._journal(),
            query,
            k=k,
            min_score=min_score,
            budget=budget,
            deep=deep,
            conversation=conversation,
            kinds=kinds,
            tags=tags,
            since=since,
            until=until,
            as_of=as_of,
            role=role,
            mode=mode,
        )

    grep = _offer(grep, _journal)
    get = _offer(Notes.get, _notes)
    expand = _offer(Notes.expand, _notes)
    provenance = _offer(Notes.provenance, _notes)
    activity = _offer(Notes.activity, _notes)

    def read(self, id: str, *, offset: int = 0, tokens: int = 2_000) -> excerpts.Page:
        """Return a page of a record's text: at most `tokens`, from the character `offset`."""
        return excerpts.page(self.get(id), offset, tokens, self._runtime.count)

    # Notes

    remember = _offer(Notes.remember, _notes, indexed=True)
    notes = _offer(Notes.notes, _notes)
    supersede = _offer(Notes.supersede, _notes)
    restore = _offer(Notes.restore, _notes)
    consolidate = _offer(Notes.consolidate, _notes, indexed=True)

    # Entities

    entities = _offer(Entities.entities, _entities)
    entity = _offer(Entities.entity, _entities)
    topics = _offer(Entities.topics, _entities)
    graph = _offer(Entities.graph, _entities)

    def extract_entities(self, *, progress: Callable[[int, int], None] | None = None) -> int:
        """Have the model find entities, aliases and relations in what it has not read yet.

        Returns how many records it read.
        """
        chain = self._runtime.synthesis_chain("Extracting entities")
        return sum(len(read.sources) for read in self._entities().extract(chain, progress=progress))

    # Synthesis

    memorize = _offer(memorize, _services, indexed=True)
    synthesize = _offer(synthesize, _services)
    dream = _offer(dream, _services, indexed=True)
    export = _offer(export, _services)

    # Forgetting

    def forget(self, *ids: str, dry_run: bool = False) -> erasure.Receipt:
        """Erase these records, and all that derives from them, from the store's files."""
        return erasure.forget(self._journal(), lambda _: ids, dry_run=dry_run)

    forget_scope = _offer(erasure.forget_scope, _journal)

    # Agents

    def tools(
        self,
        names: str | Iterable[str] | None = None,
        *,
        starter: bool = False,
        read_only: bool = False,
        forget: bool = False,
        conversation: str | None = None,
        budget: int = 32_000,
        max_tokens: int = 4_000,
    ) -> Toolset:
        """Return tools for a model to call, bound to this scope: by default, all but `forget`.

        `names`, `starter` and `read_only` choose fewer. The lcm tools default to `conversation`,
        and compact it for `budget`. Each result is paged to `max_tokens`.
        """
        return Toolset(
            self,
            names,
            starter=starter,
            read_only=read_only,
            forget=forget,
            conversation=conversation,
            budget=budget,
            max_tokens=max_tokens,
            count_tokens=self._runtime.count,
        )

    # Health

    def status(self) -> Status:
        """Return the scope's counts, pending work and model usage."""
        return status(self._runtime, self._journal())

    def doctor(self, *, repair: bool = False) -> Diagnosis:
        """Check coverage, lineage, references, derived data and the models' set-up.

        `repair` first finishes purges, has marked summaries written again and rebuilds indexes.
        """
        return doctor(self._runtime, self._runtime.scopes.journal(self._scope), repair=repair)
