"""The operations on one scope, each handing its call to the part that does the work."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, tzinfo
from functools import partial
from typing import Any, Literal, TypeAlias, TypeVar, get_args

from lossless_memory.api.conversation import Conversation, roll_over, update_export
from lossless_memory.api.health.doctor import Diagnosis, doctor
from lossless_memory.api.health.status import Status, status
from lossless_memory.api.runtime import Runtime
from lossless_memory.context.prompt import excerpts
from lossless_memory.context.services import ScopeServices
from lossless_memory.entities import llm_extraction
from lossless_memory.entities.lookup import current_entities
from lossless_memory.entities.results import Entity, Graph
from lossless_memory.errors import InvalidInput, ModelError
from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.facts.lessons.results import Kind, Lesson
from lossless_memory.facts.notes import selection
from lossless_memory.facts.notes.changes import NoteChanges
from lossless_memory.facts.operations import Notes
from lossless_memory.facts.profile import profile
from lossless_memory.facts.provenance import Provenance
from lossless_memory.forgetting.erasure import Receipt
from lossless_memory.forgetting.operations import Forgetting
from lossless_memory.history.index import ConversationIndex
from lossless_memory.history.runs.follow import with_ids
from lossless_memory.history.runs.lookup import conversation_of
from lossless_memory.importing.growing_log import import_log
from lossless_memory.importing.importer import Imports, import_paths
from lossless_memory.importing.memorize import Describer, memorize
from lossless_memory.importing.transcripts.reader import as_path, read_file
from lossless_memory.journal import backup, shared_scopes
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note, Supersession
from lossless_memory.journal.records.synthesis import Source, Synthesis
from lossless_memory.messages.validate import checked_metadata
from lossless_memory.protocols import Store
from lossless_memory.recall.grep import grep
from lossless_memory.recall.results import Match, Recall
from lossless_memory.synthesis.dream.report import Dream
from lossless_memory.synthesis.dream.run import dream
from lossless_memory.synthesis.export.report import Export
from lossless_memory.synthesis.export.run import export, export_as_configured
from lossless_memory.synthesis.synthesize import synthesize
from lossless_memory.text import times, validation
from lossless_memory.text.times import When

Strings: TypeAlias = str | Iterable[str]
Progress: TypeAlias = Callable[[int, int], None]
_T = TypeVar("_T")


class Scope:
    """The operations on one scope of a store. `Memory` adds opening, closing and the tools."""

    def __init__(self, runtime: Runtime, scope: str, reads: tuple[str, ...] = ()) -> None:
        self._runtime = runtime
        self._scope = scope
        self._reads = reads

    def _store(self) -> Store:
        return self._runtime.scopes.store

    def _journal(self) -> Journal:
        return self._runtime.journal(self._scope)

    def _shared(self) -> tuple[Journal, ...]:
        return tuple(map(self._runtime.journal, self._reads))

    def _holder(self, id: str) -> Journal:
        return shared_scopes.holder(self._journal(), self._shared(), id)

    def _refuse_shared(self, *ids: object) -> None:
        named = [each.id if isinstance(each, ProfileEntry) else each for each in ids]
        shared_scopes.refuse_shared(self._journal(), self._shared(), named)

    def _forgetting(self) -> Forgetting:
        return self._runtime.forgetting(self._journal())

    def _notes(self) -> Notes:
        return Notes(self._journal())

    def _services(self) -> ScopeServices:
        return self._runtime.services(self._journal())

    def _indexed(self, written: _T) -> _T:
        self._runtime.after_write(self._journal())
        return written

    # Conversations

    def scopes(self) -> list[str]:
        """Return the names of the store's scopes that were ever written to."""
        self._runtime.scopes.check_open()
        return list(self._store().scopes())

    def conversation(self, id: str, *, continues: str | None = None) -> Conversation:
        """Return a conversation, which is stored on its first write.

        With `continues` it carries on that conversation's messages and summaries.
        """
        journal = self._journal()
        conversation = self._runtime.conversation(journal, self._shared(), id)
        if continues is not None:
            roll_over(journal, id, continues)
        return conversation

    def conversations(self, *, by_activity: bool = False, forgotten: bool = False) -> list[str]:
        """Return the ids of the conversations that hold messages, oldest first.

        With `by_activity`, the one whose last message is the latest comes first. `forgotten` adds
        those of which nothing is left.
        """
        with self._journal().read() as view:
            index = view.project(ConversationIndex)
            ids = index.ending_in("") if forgotten else list(index)
            if by_activity:
                return sorted(ids, key=lambda id: view.at[index.last_seq(id)])[::-1]
            return ids

    def conversation_of(self, messages: Iterable[object]) -> str | None:
        """Return the id of the conversation that these messages repeat and go on from, if any."""
        run = with_ids(messages)
        with self._journal().read() as view:
            return conversation_of(view, run)

    def import_file(
        self,
        path: str | os.PathLike[str],
        *,
        conversation: str | None = None,
        progress: Progress | None = None,
        redact: bool = False,
    ) -> Imports:
        """Store a transcript file, all or none, or each one in a folder. A repeat adds nothing.

        A bad file in a folder is logged, and named in the result's `errors`. `redact` replaces
        secrets with a marker. It returns once the words can be searched, and with `progress` it
        waits for their vectors too, as `embed_pending` does.
        """
        given, journal = as_path(path), self._journal()
        if conversation is not None and given.is_dir():
            raise InvalidInput("conversation= takes one file. Join the files, or leave it out.")
        read = partial(read_file, conversation=conversation)
        imported = import_paths([given], read, lambda _: journal, redact=redact)
        self._runtime.after_write(journal)
        if progress:
            with suppress(ModelError):  # The import has succeeded. Each recall reports this.
                self.embed_pending(progress=progress)
        return imported

    def import_log(
        self,
        path: str | os.PathLike[str],
        *,
        scope_of: Callable[[Mapping[str, Any]], str | None] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Imports:
        """Store what a log of Claude Code, Codex or Gemini CLI has gained, reading little more.

        `metadata` fills in what the log does not say of a message, such as its `folder`. Given the
        metadata and `at` of a turn's prompt, `scope_of` names that turn's scope, or None to skip.
        """
        written: set[Journal] = set()

        def journal_of(place: Mapping[str, Any]) -> Journal | None:
            name = scope_of(place) if scope_of else self._scope
            if name is None:
                return None
            journal = self._runtime.journal(validation.name(name, "What scope_of returns"))
            written.add(journal)
            return journal

        imported = import_log(as_path(path), journal_of, checked_metadata(metadata))
        for journal in written:
            self._runtime.after_write(journal)
        return imported

    def embed_pending(self, *, progress: Progress | None = None) -> int:
        """Wait until all that was written has its vectors. Writes return before that.

        `progress` is told how many passages are done, and how many there are to do. Returns how
        many records still lack a vector: those that the embedder refused, or that came meanwhile.
        Raises `ModelError` if the embedder is down.
        """
        return self._runtime.engine.embed_pending(self._journal(), progress)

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
        kinds: Strings | None = None,
        tags: Strings | None = None,
        since: When | None = None,
        until: When | None = None,
        where: Mapping[str, Any] | None = None,
        as_of: When | None = None,
        role: str | None = None,
        mode: Literal["hybrid", "full_text", "semantic"] = "hybrid",
    ) -> Recall:
        """Return the `k` records that best answer `query`, with a report of the search.

        Filters apply before the cut to `k`. `budget` keeps what fits in that many tokens, and
        `deep` takes a slower second look. Superseded and expired notes are left out. `role` keeps
        only that role's messages, and `mode` can limit the search to words or to vectors.
        `where={"site": "s7"}` keeps messages and notes with that metadata; a list means any.
        """
        return self._runtime.engine.recall(
            self._journal(),
            query,
            shared=self._shared(),
            k=k,
            min_score=min_score,
            budget=budget,
            deep=deep,
            conversation=conversation,
            kinds=kinds,
            tags=tags,
            since=since,
            until=until,
            where=where,
            as_of=as_of,
            role=role,
            mode=mode,
        )

    def grep(
        self,
        pattern: str,
        *,
        regex: bool = False,
        ignore_case: bool = False,
        conversation: str | None = None,
        kinds: Strings | None = None,
        role: str | None = None,
        since: When | None = None,
        until: When | None = None,
        where: Mapping[str, Any] | None = None,
        timeout: float = 5.0,
    ) -> list[Match]:
        """Return a `Match` for each record that holds the pattern, in journal order.

        A regular expression may spend `timeout` seconds on matching, over all records.
        """
        return grep(
            self._journal(),
            pattern,
            regex=regex,
            ignore_case=ignore_case,
            conversation=conversation,
            kinds=kinds,
            role=role,
            since=since,
            until=until,
            where=where,
            timeout=timeout,
        )

    def get(self, id: str) -> Record:
        """Return any record, as it stands now."""
        return Notes(self._holder(id)).get(id)

    def expand(self, id: str) -> list[Message]:
        """Return the original messages under any record, in order."""
        return Notes(self._holder(id)).expand(id)

    def provenance(self, id: str) -> Provenance:
        """Return what a record came from or replaced, and what became of it."""
        return Notes(self._holder(id)).provenance(id)

    def activity(
        self,
        *,
        since: When | None = None,
        until: When | None = None,
        kinds: Strings | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> list[Record]:
        """Return what happened lately, newest first: messages, notes, supersessions and sources.

        `kinds` takes record types and notes' kinds.
        """
        notes = self._notes()
        return notes.activity(since=since, until=until, kinds=kinds, limit=limit, offset=offset)

    def activity_by_day(self) -> dict[date, int]:
        """Return how many of the records that `activity` lists fall on each day in UTC."""
        return self._notes().activity_by_day()

    def read(self, id: str, *, offset: int = 0, tokens: int = 2_000) -> excerpts.Page:
        """Return a page of a record's text: at most `tokens`, from the character `offset`."""
        return excerpts.page(self.get(id), offset, tokens, self._runtime.count)

    # Notes

    def remember(
        self,
        text: str,
        *,
        kind: str = "fact",
        tags: Strings = (),
        sources: Strings = (),
        at: When | None = None,
        metadata: Mapping[str, Any] | None = None,
        expires_at: When | None = None,
        pinned: bool | None = None,
        key: str | None = None,
    ) -> Note:
        """Store a note, with the ids of the records that it came from.

        The text of a current note returns that note, with its first time and sources; any tags,
        metadata, expiry or pin that the repeat gives are added to it. With a `key`, the note
        supersedes the current one under that key and keeps its pin, whatever other notes say.
        """
        sources = validation.strings(sources, "sources")
        self._refuse_shared(*sources)
        note = self._notes().change(
            NoteChanges.remember,
            text,
            kind=kind,
            tags=validation.strings(tags, "tags"),
            sources=sources,
            at=at,
            metadata=metadata,
            expires_at=expires_at,
            pinned=pinned,
            key=key,
        )
        return self._indexed(note)

    def notes(
        self,
        *,
        as_of: When | None = None,
        kinds: Strings | None = None,
        tags: Strings | None = None,
        since: When | None = None,
        until: When | None = None,
        where: Mapping[str, Any] | None = None,
        pinned: bool | None = None,
        key: str | None = None,
        key_prefix: str | None = None,
        include_retired: bool = False,
        newest_first: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Note]:
        """Return the notes that are current, or were at `as_of`, oldest first.

        A note must be of one of the `kinds`, and have all the `tags`. `include_retired` adds the
        superseded and the expired, which say so in their `flags`.
        """
        return self._notes().notes(
            as_of=as_of,
            kinds=kinds,
            tags=tags,
            since=since,
            until=until,
            where=where,
            pinned=pinned,
            key=key,
            key_prefix=key_prefix,
            include_retired=include_retired,
            newest_first=newest_first,
            limit=limit,
            offset=offset,
        )

    def profile(self, *, budget: int | None = None) -> list[ProfileEntry]:
        """Return what is known about the user, oldest first. It needs no LLM and no embedder.

        That is the current notes of the kinds "profile" and "preference", the user's own lasting
        statements, and any note that replaced one. `budget` keeps the weightiest that fit it.
        """
        return profile(self._journal(), self._shared(), budget, self._runtime.count)

    def lessons(
        self,
        query: str | None = None,
        *,
        kinds: Strings = (),
        budget: int = 600,
        known: str = "",
        wait: int | None = None,
    ) -> list[Lesson]:
        """Return the rules, decisions and findings of past work that bear on `query`, oldest first.

        Each comes with any later words that seem to revise it. A routine prompt gets none. Without
        a query, they are the pinned notes, rules and decisions that any session should know. They
        fit `budget` tokens, and leave out what is in the text `known`. It needs no LLM.

        After `wait` seconds of reading new messages, it answers from the notes and the latest ones.
        """
        from lossless_memory.context.lessons import lessons  # It loads numpy.

        wanted = validation.strings(kinds, "kinds")
        return lessons(
            self._runtime.services(self._journal(), self._shared()),
            None if query is None else validation.text(query, "query", blank=True),
            kinds=[validation.choice(kind, "kinds", get_args(Kind)) for kind in wanted],
            budget=validation.integer(budget, "budget", least=0),
            known=validation.text(known, "known", blank=True),
            wait=None if wait is None else validation.integer(wait, "wait", least=0),
        )

    def supersede(
        self,
        id: str | ProfileEntry,
        by: str | ProfileEntry | None = None,
        *,
        reason: str = "",
        at: When | None = None,
    ) -> Supersession:
        """Retire a note, a source or one statement from `at` on, in favour of `by` if given."""
        self._refuse_shared(id, by)
        return self._notes().change(NoteChanges.supersede, id, by, reason=reason, at=at)

    def restore(self, id: str | ProfileEntry, *, at: When | None = None) -> Supersession:
        """Undo a supersession from `at` on, by its id or what it retired. The replacement stays."""
        self._refuse_shared(id)
        return self._notes().change(NoteChanges.restore, id, at=at)

    def correct(self, id: str | ProfileEntry, text: str, *, reason: str = "") -> Note:
        """Supersede a note or a statement by a note that differs only in its text."""
        self._refuse_shared(id)
        return self._indexed(self._notes().change(NoteChanges.correct, id, text, reason=reason))

    def consolidate(
        self,
        source_ids: Strings,
        text: str,
        *,
        kind: str = "lesson",
        reason: str = "",
        at: When | None = None,
        tags: Strings | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Note:
        """Store a note and supersede all its sources by it, in one commit.

        It is pinned if one of them is, and expires with the last if they all do. It has their tags
        unless `tags` is given.
        """
        ids = validation.strings(source_ids, "source_ids")
        self._refuse_shared(*ids)
        tags = None if tags is None else validation.strings(tags, "tags")
        merge = NoteChanges.consolidate
        note = self._notes().change(
            merge,
            ids,
            text,
            kind=kind,
            reason=reason,
            at=at,
            tags=tags,
            metadata=metadata,
        )
        return self._indexed(note)

    # Entities

    def entities(
        self,
        query: str | None = None,
        *,
        match: Literal["part", "prefix", "exact"] = "part",
        type: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Entity]:
        """Return the entities with a name or an alias that matches, the most mentioned first."""
        with current_entities(self._journal()) as entities:
            return entities.matching(query, match, type, selection.page(limit, offset))

    def entity(self, name: str, *, limit: int | None = None, offset: int = 0) -> Entity:
        """Return one entity, with its relations and a page of its mentions, oldest first."""
        with current_entities(self._journal()) as entities:
            return entities.named(name, selection.page(limit, offset))

    def topics(
        self, *, since: When | None = None, until: When | None = None, limit: int = 20
    ) -> list[Entity]:
        """Return what is mentioned most in a period, other than those who speak."""
        with current_entities(self._journal()) as entities:
            return entities.topics(selection.period(since, until), selection.page(limit, 0))

    def graph(self, name: str, *, depth: int = 1, limit: int = 50) -> Graph:
        """Return up to `limit` entities within `depth` links of one, and the links between them.

        Two entities are linked by a relation that a model found, or by a record that names both.
        """
        with current_entities(self._journal()) as entities:
            return entities.graph(name, depth, limit)

    def extract_entities(self, *, progress: Progress | None = None) -> int:
        """Have the model find entities, aliases and relations in what it has not read yet.

        Returns how many records it read.
        """
        chain = self._runtime.chains.required("Extracting entities")
        return llm_extraction.extract(self._journal(), chain, progress)

    # Synthesis

    def memorize(
        self,
        source: str | os.PathLike[str],
        *,
        description: str | None = None,
        describe: Describer | None = None,
    ) -> Source:
        """Store a text (a `str`) or a file (a `Path`), and return it.

        Text, PDF, Word and HTML files are read. Any other, or one with no readable text, is stored
        as its `description`, or as what `describe(path)` says of it. What is stored already is
        returned as it is; a path's new content supersedes its old.
        """
        stored = memorize(self._services(), source, description=description, describe=describe)
        export_as_configured(self._services())
        return self._indexed(stored)

    def synthesize(
        self,
        *,
        around: When | None = None,
        hours: float = 12,
        since: When | None = None,
        until: When | None = None,
        period: str | None = None,
        timezone: str | tzinfo | None = None,
        query: str | None = None,
        k: int = 40,
        ids: Strings | None = None,
        conversation: str | None = None,
        question: str | None = None,
    ) -> Synthesis:
        """Return a model's account of a window, or its answer to `question`, citing record ids.

        The window is `since` to `until`, a named `period` in `timezone`, or `hours` on either side
        of `around`, a record's id or a time; by default, all time. `query` keeps its `k` nearest
        records, and `conversation` that conversation's messages. `ids` names the records outright.
        `timezone` is by default `recall.timezone`. A result is cached for the day.
        """
        ids = None if ids is None else validation.strings(ids, "ids")
        self._refuse_shared(around, *(ids or ()))
        return synthesize(
            self._services(),
            around=around,
            hours=hours,
            since=since,
            until=until,
            period=period,
            timezone=timezone,
            query=query,
            k=k,
            ids=ids,
            conversation=conversation,
            question=question,
        )

    def dream(self, *, dry_run: bool = False, progress: Progress | None = None) -> Dream:
        """Learn notes from the unread messages, and retire those that the user's words have ended.

        Without a model it only merges notes that say the very same. After a dry run, the next dream
        on this memory applies that plan, and does not ask the model again.
        """
        return self._indexed(dream(self._services(), dry_run=dry_run, progress=progress))

    def export(
        self,
        folder: str | os.PathLike[str],
        *,
        synthesize: bool = False,
        force: bool = False,
        progress: Progress | None = None,
    ) -> Export:
        """Write INDEX.md, MEMORY.md and skill/*/SKILL.md, touching only the files that differ.

        They are rendered from the current notes, or with `synthesize`, written by a model. A file
        that was edited by hand is reported and left alone, unless `force` is set.
        """
        services = self._services()
        return export(services, folder, synthesize=synthesize, force=force, progress=progress)

    # Forgetting

    def forget(
        self, *ids: str, before: When | None = None, echoes: bool = False, dry_run: bool = False
    ) -> Receipt:
        """Erase these records, and all that derives from them, from the store's files.

        `before`, in place of ids, names all the messages, notes and sources that are older.
        The receipt lists likely echoes: messages and notes that repeat the records' words, such
        as the assistant's reply. `echoes=True` erases those too, but never the `related` records.
        """
        if not isinstance(echoes, bool):
            raise InvalidInput(f"echoes must be True or False, not {validation.brief(echoes)}.")
        if before is None:
            self._refuse_shared(*ids)
            receipt = self._forgetting().records(ids, echoes=echoes, dry_run=dry_run)
        elif ids or echoes:
            raise InvalidInput("before= goes with neither ids nor echoes. Leave one out.")
        else:
            receipt = self._forgetting().older_than(times.to_utc(before, "before"), dry_run=dry_run)
        return update_export(self._services(), receipt)

    def forget_scope(self, *, dry_run: bool = False) -> Receipt:
        """Erase all the content of the scope."""
        return update_export(self._services(), self._forgetting().everything(dry_run=dry_run))

    # Health

    def ping(self) -> None:
        """Ask the store one cheap question. Raises `StoreError` if it does not answer."""
        self._runtime.scopes.check_open()
        self._store().head(self._scope)

    def dump(self, file: backup.File) -> None:
        """Write the scope to a path or a binary file, as the command `dump` does."""
        backup.write(dump_lines(self), file)

    def status(self) -> Status:
        """Return the scope's counts, pending work and model usage."""
        return status(self._runtime, self._journal())

    def doctor(self, *, repair: bool = False) -> Diagnosis:
        """Check coverage, lineage, references, derived data and the models' set-up.

        `repair` first finishes purges, has marked summaries written again and rebuilds indexes.
        """
        return doctor(self._runtime, self._runtime.scopes.journal(self._scope), repair=repair)


def dump_lines(memory: Scope) -> Iterator[bytes]:
    """Return the lines that `Memory.dump` writes, for a caller that sends them as they are read."""
    memory._runtime.scopes.check_open()
    return backup.dump_lines(memory._store(), memory._scope)
