"""Reading a transcript file, with the reader that its entries call for."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import chain, groupby
from pathlib import Path
from typing import IO

from lossless_memory.errors import InvalidInput
from lossless_memory.importing.transcripts import (
    archive,
    chat_json,
    chatgpt,
    claude_ai,
    claude_code,
    codex,
    gemini_cli,
    mem0,
    openclaw,
    opencode,
    sharegpt,
)
from lossless_memory.importing.transcripts.base import (
    IncomingNote,
    Item,
    Reader,
    Structure,
    name_after_file,
)
from lossless_memory.importing.transcripts.json_values import Entry, read_entries
from lossless_memory.importing.transcripts.spool import Spool, Transcript
from lossless_memory.messages.formats.neutral import SYSTEM_ROLES
from lossless_memory.messages.validate import Incoming
from lossless_memory.text import textfiles, validation

READERS: list[Reader] = [
    chatgpt,
    claude_ai,
    opencode,
    sharegpt,
    mem0,
    codex,
    gemini_cli,
    openclaw,
    claude_code,
    chat_json,
]
"""An entry goes to the first reader that matches it."""

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".jsonl.zst")
_SHAPES = (
    'Each line or item must be a message with a "role" or a conversation with "messages", unless '
    "the file is a log or an export that `lossless-memory import --help` lists."
)


class NotATranscript(InvalidInput):
    """A file is sound, but has nothing to import. A folder may hold many such files."""


def files_in(folder: Path) -> list[Path]:
    """Return the JSON files in a folder and its subfolders, oldest first."""
    found = (path for path in folder.rglob("*") if path.name.lower().endswith(_SUFFIXES))
    files = [path for path in found if path.is_file() and not path.name.startswith("._")]
    return sorted(files, key=lambda path: (path.stat().st_mtime, path))


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InvalidInput(f"The file to import must be a path, not {validation.brief(path)}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's can raise)


def read_file(
    file: Path, conversation: str | None = None, *, opened: IO[bytes] | None = None
) -> Spool:
    """Check a whole file, and return its conversations: as one, if that is given a name."""
    if conversation is not None:
        validation.name(conversation, "The conversation's id")
    spool = collect(_items(entries_of(file, opened)), file, conversation)
    if not spool.transcripts and not spool.notes:
        spool.close()
        raise NotATranscript(f"{file} holds no messages. {_SHAPES}")
    return spool


def entries_of(file: Path, opened: IO[bytes] | None = None) -> Iterator[Entry]:
    if not opened and archive.is_archive(file):
        return archive.zip_entries(file)
    if not opened and file.suffix == ".zst":
        return archive.zstandard_entries(file)
    return read_entries(textfiles.read_chunks(file, opened), file)


def collect(items: Iterable[Item], file: Path, name: str | None) -> Spool:
    """Spool what a reader yields, and name each conversation."""
    transcripts: dict[object, Transcript] = {}
    openings: dict[Structure, list[Incoming]] = {}
    with ExitStack() as on_failure:
        spool = on_failure.enter_context(closing(Spool()))
        for item in items:
            if isinstance(item, IncomingNote):
                spool.notes.append(item)
                continue
            structure, message = item
            key = name or structure
            if key not in transcripts:
                transcripts[key] = Transcript(structure)
            opening = openings.setdefault(structure, [])
            if not structure.name:
                opening.append(message)
                if message.role not in SYSTEM_ROLES:
                    structure.name = name_after_file(file, opening)
                    structure.named_after_file = not structure.by_id
                    opening.clear()
            spool.add(transcripts[key], message)
        on_failure.pop_all()
    spool.transcripts = list(transcripts.values())
    seen = Counter[str]()
    for transcript in spool.transcripts:
        if name:
            transcript.structure = _joined(name, list(openings))
        own = transcript.structure.name or name_after_file(file, openings[transcript.structure])
        seen[own] += 1
        transcript.structure.name = own if seen[own] == 1 else f"{own}-{seen[own]}"
    return spool


def _joined(name: str, structures: list[Structure]) -> Structure:
    """Return the structure of conversations that follow one another."""
    return Structure(
        name=name,
        by_id=all(each.by_id for each in structures),
        parents={id: parent for each in structures for id, parent in each.parents.items()},
        inactive={id for each in structures for id in each.inactive},
        exported_at=max(filter(None, (each.exported_at for each in structures)), default=None),
        editable=all(each.editable for each in structures),
        repeats={id: other for each in structures for id, other in each.repeats.items()},
        detached={id for each in structures for id in each.detached},
    )


def _items(entries: Iterator[Entry]) -> Iterator[Item]:
    """Hand each run of entries to its reader, and all that follows a log's first entry to its."""
    unknown, started = None, False
    for reader, run in groupby(entries, _reader_of):
        if reader and reader.IS_LOG:
            yield from reader.read(chain([next(run)], _whole_lines(entries)))
            return
        if reader and not unknown:
            started = True
            yield from reader.read(run)
            continue
        for entry in run:
            unknown = unknown or entry
            if started or reader or "type" not in entry.fields:
                raise _unknown(unknown, alone=not (started or reader))
    if unknown:  # A log may begin with events that say nothing of its format, but no log followed.
        raise _unknown(unknown, alone=True)


def _reader_of(entry: Entry) -> Reader | None:
    if isinstance(entry.value, list):
        return chat_json
    return next((reader for reader in READERS if reader.matches(entry.fields)), None)


def _whole_lines(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Leave a line that the agent is still writing for the next import."""
    with suppress(textfiles.CutOff):
        yield from entries


def _unknown(entry: Entry, *, alone: bool) -> InvalidInput:
    if "lossless_memory" in entry.fields:
        return InvalidInput(f"{entry.path} is a dump. Load it with `lossless-memory restore`.")
    is_other_data = alone and (entry.path.suffix == ".json" or "type" in entry.fields)
    kind = NotATranscript if is_other_data else InvalidInput
    return kind(f"{entry.where}, holds {validation.brief(entry.value)}. {_SHAPES}")
