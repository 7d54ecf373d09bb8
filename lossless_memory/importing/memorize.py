"""Memorizing texts and files."""

import codecs
import hashlib
import mimetypes
import os
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TypeAlias

import attrs

from lossless_memory.context.services import ScopeServices
from lossless_memory.errors import InvalidInput, ModelError
from lossless_memory.facts.notes.changes import NoteChanges
from lossless_memory.facts.notes.state import NotesAsOf, NoteState, identity
from lossless_memory.facts.sources import SourceIndex
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.synthesis import Source
from lossless_memory.journal.view import View
from lossless_memory.models.llm import failures
from lossless_memory.text import textfiles, times, validation

Describer: TypeAlias = Callable[[Path], str]

_SNIFF_BYTES = 8192
_MEDIA = ("image/", "audio/", "video/", "application/pdf")
_TEXT_DESPITE_TYPE = (".md", ".markdown", ".rst", ".svg", ".ts", ".mts")
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f-\x9f\ufffd]")
_TYPES = mimetypes.MimeTypes()  # Python's own table, which is the same on every machine.


def memorize(
    services: ScopeServices,
    source: str | os.PathLike[str],
    *,
    description: str | None = None,
    describe: Describer | None = None,
) -> Source:
    """Store a text (a `str`) or a file (a `Path`), and return it."""
    journal = services.journal
    if description is not None:
        validation.text(description, "description")
    if describe is not None and not callable(describe):
        raise InvalidInput("describe must be a function from a file's Path to its description.")
    if isinstance(source, os.PathLike):
        new = _read(journal, _file(source), description, describe)
    elif isinstance(source, str):
        new = Source(text=validation.text(source, "The text to memorize"), description=description)
    else:
        raise InvalidInput(
            f"memorize takes a str of text or a Path, not {validation.brief(source)}."
        )
    kept: list[str] = []

    def plan(view: View) -> list[Record]:
        changes, versions = NoteChanges(view, journal.now()), _versions(view, new, journal.now())
        if versions and _repeats(view.as_stored(new), versions[-1]):
            kept.append(versions[-1].id)
            return []
        about = new.description or (versions[-1].description if versions else None)
        added = changes.add(attrs.evolve(new, description=about, at=journal.now()))
        for old in versions:
            changes.supersede(
                old.id, added.id, reason="A newer version was memorized.", at=added.at
            )
        kept.append(added.id)
        return changes.records

    journal.commit(plan)
    with journal.read() as view:
        stored = NotesAsOf(view, journal.now()).present(view.get(kept[-1]))
    assert isinstance(stored, Source)
    return stored


def _versions(view: View, new: Source, now: datetime) -> list[Source]:
    """Return the current sources with the same path, or without a path, the same text."""
    state, moment = view.project(NoteState), times.to_micros(now)
    new = view.as_stored(new)
    ids = view.project(SourceIndex).versions.get(identity(new.text, new.path), ())
    found = (view.get(id) for id in ids if not state.is_retired(id, moment))
    return [record for record in found if isinstance(record, Source)]


def _repeats(new: Source, old: Source) -> bool:
    same = (new.text, new.sha256) == (old.text, old.sha256)
    return same and new.description in (None, old.description)


def _file(given: os.PathLike[str]) -> Path:
    try:
        path = Path(given).expanduser().resolve()
        if path.is_file():
            return path
        cause = "it is not a regular file" if path.exists() else "there is no such file"
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error)
    raise InvalidInput(f"Cannot memorize {os.fspath(given)!r}: {cause}. Give the path of one file.")


def _read(
    journal: Journal, path: Path, description: str | None, describe: Describer | None
) -> Source:
    try:
        with path.open("rb") as file:
            is_text = _is_text(path, file.read(_SNIFF_BYTES))
            file.seek(0)
            sha256, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    new = Source(text="", description=description, path=str(path), sha256=sha256)
    if is_text:
        validation.integer(
            size, f"The size of {path}", least=0, most=4 * validation.MAX_RECORD_CHARS
        )
        return attrs.evolve(new, text=validation.text(textfiles.read_text(path), str(path)))
    if description is None:
        with journal.read() as view:  # Describing may cost money, so it is done once.
            known = [old for old in _versions(view, new, journal.now()) if old.sha256 == sha256]
        description = known[-1].description if known else _described(path, describe)
    return attrs.evolve(new, text=description or "", description=description)


def _is_text(path: Path, start: bytes) -> bool:
    """Go by the file's name where that tells, and otherwise by its first bytes.

    Text in a legacy encoding counts as text, so that reading it says what is wrong.
    """
    kind = _TYPES.guess_type(f"file{path.suffix}")[0] or ""
    if kind.startswith("text/") or path.suffix.lower() in _TEXT_DESPITE_TYPE:
        return not start.startswith(b"G@\0")  # A video stream shares `.ts` with TypeScript.
    if kind.startswith(_MEDIA) or start.startswith(b"%PDF-"):
        return False
    decoder = codecs.getincrementaldecoder(textfiles.detect_encoding(start))("replace")
    text = decoder.decode(start)
    return len(_NOT_TEXT.findall(text)) <= len(text) // 10


def _described(path: Path, describe: Describer | None) -> str:
    if describe is None:
        raise InvalidInput(
            f"{path} is not a text file. Say what it holds with description=, or pass describe=, "
            "a function that does."
        )
    try:
        description = describe(path)
    except Exception as error:
        raise ModelError(
            f"Describing {path} failed ({failures.describe(error)}), and nothing was stored. "
            "Try again, or pass description=."
        ) from error
    return validation.text(description, f"The description of {path}")
