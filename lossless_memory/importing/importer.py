"""Storing the conversations and notes of a file, or of each of many files."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

import attrs

from lossless_memory.errors import Conflict, InvalidInput
from lossless_memory.history import signatures
from lossless_memory.history.append import Additions, id_conflict
from lossless_memory.history.index import ConversationIndex
from lossless_memory.importing.by_id import plan_by_id, reconciled
from lossless_memory.importing.by_text import plan_by_text
from lossless_memory.importing.copies import name_apart
from lossless_memory.importing.notes import plan_notes
from lossless_memory.importing.transcripts import reader
from lossless_memory.importing.transcripts.base import IncomingNote
from lossless_memory.importing.transcripts.spool import Spool, Transcript
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View
from lossless_memory.messages import content
from lossless_memory.messages.redaction.values import MARKER_START
from lossless_memory.messages.validate import Incoming

_log = logging.getLogger(__name__)


@attrs.frozen(kw_only=True)
class Imported:
    """One conversation of a file: how many `messages` it has, and how many were new.

    A file of memories has `notes` instead, and no conversation. `redacted` counts the secrets that
    were replaced in what was added.
    """

    conversation: str
    messages: int
    added: int
    notes: int = 0
    redacted: int = 0


class Imports(list[Imported]):
    """What an import stored. `errors` says, by path, why a file among many was left out.

    `skipped` lists a folder's files that are sound, but hold nothing to import.
    """

    def __init__(self, imported: Iterable[Imported] = ()) -> None:
        super().__init__(imported)
        self.errors: dict[str, str] = {}
        self.skipped: list[str] = []


def import_paths(
    paths: Sequence[Path],
    read: Callable[[Path], Spool],
    journal_for: Callable[[set[str]], Journal],
    *,
    redact: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Imports:
    """Store the files and folders that the user named. It is an error if none can be stored.

    A bad file among many is logged and listed, and the rest go in. `journal_for` is given the
    names of a file's conversations.
    """
    files = [
        file for path in paths for file in (reader.files_in(path) if path.is_dir() else [path])
    ]
    done = Imports()
    for count, file in enumerate(files, 1):
        try:
            with closing(read(file)) as spool:
                names = {transcript.structure.name for transcript in spool.transcripts}
                done += import_spool(journal_for(names), spool, redact=redact)
        except (InvalidInput, Conflict) as error:
            if [file] == paths:
                raise
            if file not in paths and isinstance(error, reader.NotATranscript):
                done.skipped.append(str(file))
            else:
                done.errors[str(file)] = str(error)
                _log.warning("%s was not imported: %s", file.name, error)
        if progress:
            progress(count, len(files))
    if not done:
        cause = next(iter(done.errors.values()), "Look for .json or .jsonl files elsewhere.")
        raise InvalidInput(f"Nothing in {', '.join(map(str, paths[:3]))} can be imported. {cause}")
    return done


def import_spool(journal: Journal, spool: Spool, *, redact: bool = False) -> list[Imported]:
    """Store one file: in one commit, or in several if it is large and nothing in it conflicts."""
    for transcript in spool.transcripts:
        if transcript.structure.named_after_file:
            with journal.read() as view:
                messages = spool.messages(transcript)
                transcript.structure.name = name_apart(view, transcript.structure.name, messages)
    if spool.is_large:
        _check_ids(journal, spool)
    run = _Run(journal, redact)
    for batch in spool.batches():
        run.commit(batch)
    imported = [run.result(transcript) for transcript in spool.transcripts]
    if spool.notes:
        imported.append(_import_notes(journal, spool.notes, redact))
    return imported


def _import_notes(journal: Journal, notes: Sequence[IncomingNote], redact: bool) -> Imported:
    records = journal.commit(lambda view: plan_notes(view, notes, journal.now()), redact=redact)
    added = [record for record in records if isinstance(record, Note)]
    markers = sum(f"{note.text} {note.metadata}".count(MARKER_START) for note in added)
    return Imported(
        conversation="", messages=0, added=len(added), notes=len(notes), redacted=markers
    )


class _Run:
    """Commits a file's batches in turn, and counts what they add."""

    def __init__(self, journal: Journal, redact: bool) -> None:
        self._journal = journal
        self._redact = redact
        self._added, self._redacted = Counter[str](), Counter[str]()
        self._positions = Counter[Transcript]()  # Where each goes on in its active branch.

    def commit(self, batch: dict[Transcript, list[Incoming]]) -> None:
        def plan(view: View) -> list[Record]:
            return [record for each in batch for record in self._plan(view, each, batch[each])]

        last: dict[str, Message] = {}
        for record in self._journal.commit(plan, redact=self._redact):
            if isinstance(record, Message):
                last[record.conversation] = record
                self._added[record.conversation] += 1
                self._redacted[record.conversation] += record.metadata.get("redacted", 0)
        if not batch:
            return
        transcript, messages = batch.popitem()  # Only the last can go on in the next batch.
        self._positions[transcript] += len(messages)
        added = last.get(transcript.structure.name)
        if added and signatures.of_stored(added.raw) in signatures.Signatures(messages[-1].raw):
            with self._journal.read() as view:
                history = view.project(ConversationIndex).history(added.conversation)
                self._positions[transcript] = len(history.active)

    def result(self, transcript: Transcript) -> Imported:
        name, repeats = transcript.structure.name, transcript.structure.repeats
        return Imported(
            conversation=name,
            messages=len(transcript.ids - repeats.keys()) + transcript.without_id,
            added=self._added[name],
            redacted=self._redacted[name],
        )

    def _plan(self, view: View, transcript: Transcript, messages: list[Incoming]) -> list[Record]:
        structure, now = transcript.structure, self._journal.now()
        if structure.by_id and not transcript.without_id:
            return plan_by_id(view, transcript, messages, now)
        messages = [each for each in messages if each.external_id not in structure.repeats]
        return plan_by_text(view, structure.name, messages, now, self._positions[transcript])


def _check_ids(journal: Journal, spool: Spool) -> None:
    """Refuse other content under an id that the store or the file has, before any commit."""
    for transcript in spool.transcripts:
        if transcript.structure.editable or not transcript.ids:
            continue
        seen: dict[str, int] = {}
        with journal.read() as view:
            additions = Additions(view, transcript.structure.name, journal.now(), from_file=True)
            for message in spool.messages(transcript):
                reconciled(additions, message, editable=False)
                id = message.external_id
                if id:
                    said = hash(content.signature(message.raw))
                    if seen.setdefault(id, said) != said:
                        raise id_conflict(additions.conversation, message)
