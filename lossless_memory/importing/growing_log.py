"""Storing what a coding agent's log has gained, each turn in the scope where it belongs."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import attrs

from lossless_memory.errors import InvalidInput
from lossless_memory.history.index import ConversationIndex
from lossless_memory.importing.importer import Imports, import_spool
from lossless_memory.importing.transcripts import claude_code, codex, gemini_cli, logs
from lossless_memory.importing.transcripts.base import (
    IncomingNote,
    Reader,
    Structure,
    name_after_file,
)
from lossless_memory.importing.transcripts.json_values import Entry
from lossless_memory.importing.transcripts.reader import collect, entries_of
from lossless_memory.importing.transcripts.spool import Spool, Transcript
from lossless_memory.journal.journal import Journal
from lossless_memory.messages.validate import Incoming

JournalOf: TypeAlias = Callable[[Mapping[str, Any]], Journal | None]
"""Given the metadata and `at` of a turn's first message, says where it goes: None for nowhere."""

_READERS: tuple[Reader, ...] = (codex, gemini_cli, claude_code)
_FIRST_WINDOW = 2**16  # Bytes.
# How an array, an indented object and UTF-16 begin.
_OTHER_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\[\s*(?:\{|$)|\{\s*$)|\xff\xfe|\xfe\xff")

_log = logging.getLogger(__name__)


def import_log(log: Path, journal_of: JournalOf, metadata: Mapping[str, Any]) -> Imports:
    """Store the messages of a log that are new, with `metadata` wherever the log has none.

    It reads ever more of the log's end, until that overlaps with what is stored. So the cost
    follows the new part, and no position is kept that a restored backup could make wrong.
    """
    name = conversation_of_log(log)
    if name is None:
        nothing = Imports()
        nothing.skipped.append(str(log))
        return nothing
    for start in _window_starts(log):
        # On a bad event it reads on to the whole log, where the error has the right line.
        with suppress(InvalidInput), closing(_read(log, start, metadata)) as spool:
            if len(spool.transcripts) == 1:
                spool.transcripts[0].structure.name = name
                parts = _by_journal(spool, journal_of)
                if _continues(spool, parts):
                    return _store(spool, parts)
    with closing(_read(log, 0, metadata)) as spool:
        return _store(spool, _by_journal(spool, journal_of))


def conversation_of_log(log: Path) -> str | None:
    """Return the name of the conversation that a coding agent's log is stored as.

    That is None while the log has no message.
    """
    for structure, message in _messages(log, 0):
        return structure.name or name_after_file(log, [message])
    return None


def _window_starts(log: Path) -> Iterator[int]:
    """Yield ever earlier places to read a log from. Only plain JSON Lines can be read so."""
    size = log.stat().st_size if _is_json_lines(log) else 0
    window = _FIRST_WINDOW
    while window < size:
        yield size - window
        window *= 4


def _read(log: Path, start: int, metadata: Mapping[str, Any]) -> Spool:
    def completed(structure: Structure, message: Incoming) -> tuple[Structure, Incoming]:
        structure.editable = True  # A conflict would stop every later import of this log.
        return structure, attrs.evolve(message, metadata={**metadata, **message.metadata})

    return collect((completed(*item) for item in _messages(log, start)), log, None)


def _messages(log: Path, start: int) -> Iterator[tuple[Structure, Incoming]]:
    """Yield a log's messages after the byte `start`."""
    matching = (each for entry in _entries(log) for each in _READERS if each.matches(entry.fields))
    reader = next(matching, None)
    if reader is None:
        return
    needs_header = start > 0 and reader is not claude_code
    header = islice(_entries(log), 1 if needs_header else 0)
    for item in reader.read(chain(header, _entries(log, start))):
        assert not isinstance(item, IncomingNote)
        yield item


_Part: TypeAlias = tuple[Journal | None, Transcript]


def _by_journal(spool: Spool, journal_of: JournalOf) -> list[_Part]:
    """Split each conversation between the journals of its turns, in order of their first turns."""
    found: list[_Part] = []
    for whole in spool.transcripts:
        parts: dict[Journal | None, Transcript] = {}
        part = None
        for offset, message in zip(whole.offsets, spool.messages(whole), strict=True):
            if part is None or logs.is_prompt(message):
                journal = journal_of({**message.metadata, "at": message.at})
                part = parts.setdefault(journal, Transcript(whole.structure))
            part.add(offset, message)
        found += parts.items()
    return found


def _continues(spool: Spool, parts: list[_Part]) -> bool:
    """Tell whether the end of a log begins with a stored message, and only adds to the branch."""
    for position, (journal, transcript) in enumerate(parts):
        if journal is None or transcript.without_id:
            return False
        structure = transcript.structure
        ids = [str(message.external_id) for message in spool.messages(transcript)]
        with journal.read() as view:
            history = view.project(ConversationIndex).history(structure.name)
            stored, active = history.by_external_id, set(history.active)
            first = next((id for id in ids if id not in structure.repeats), None)
            if position == 0 and first not in stored:
                return False
            for id in ids:
                if id not in stored and id in structure.detached:
                    return False
                if id in stored and (stored[id] in active) == (id in structure.inactive):
                    return False
    return True


def _store(spool: Spool, parts: list[_Part]) -> Imports:
    """Store the first part last: once it has grown, the next import takes the rest as done."""
    done = Imports()
    for journal, transcript in reversed(parts):
        if journal is not None:
            spool.transcripts = [transcript]
            done[:0] = import_spool(journal, spool)
    return done


def _entries(log: Path, start: int = 0) -> Iterator[Entry]:
    """Yield a log's whole lines after the byte `start`. A host's crash may have left a bad one."""
    if not _is_json_lines(log):
        yield from entries_of(log)
        return
    for number, line in enumerate(_lines(log, start), 1):
        try:
            value = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError):
            value = None
        if isinstance(value, dict):
            yield Entry(value, log, number)
        elif line.endswith(b"\n"):
            _log.warning("A line of %s is not a JSON object, and was passed over.", log)


def _is_json_lines(log: Path) -> bool:
    if log.suffix in (".json", ".zst"):
        return False
    return not _OTHER_OPENING.match(next(filter(bytes.strip, _lines(log, 0)), b""))


def _lines(log: Path, start: int) -> Iterator[bytes]:
    try:
        with log.open("rb") as file:
            if start:
                file.seek(start)
                file.readline()
            for line in file:
                yield from line.splitlines(keepends=True)  # A carriage return ends a line too.
    except OSError as error:
        raise InvalidInput(f"Cannot read {log}: {error.strerror}. Check the path.") from error
