"""Memorizing texts and files."""

import hashlib
import mimetypes
import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TypeAlias

import attrs

from lossless_memory.context.services import ScopeServices
from lossless_memory.errors import InvalidInput, ModelError
from lossless_memory.facts.notes.changes import NoteChanges
from lossless_memory.facts.notes.state import identity
from lossless_memory.facts.sources import SourceIndex
from lossless_memory.facts.status import Facts
from lossless_memory.importing import documents
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.synthesis import Source
from lossless_memory.journal.view import View
from lossless_memory.models.llm import failures
from lossless_memory.text import textfiles, validation

Describer: TypeAlias = Callable[[Path], str]

_MEDIA = ("image/", "audio/", "video/")
_TEXT_DESPITE_TYPE = (".svg", ".ts", ".mts")
_TEXT_WITHOUT_TYPE = (".md", ".markdown", ".rst")
_MOST_TEXT_BYTES = 4 * validation.MAX_RECORD_CHARS
_LONGEST_PATH = 1_000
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
        _refuse_path(source)
        new = Source(text=validation.text(source, "The text to memorize"), description=description)
    else:
        raise InvalidInput(
            f"memorize takes a str of text or a Path, not {validation.brief(source)}."
        )
    kept = ""

    def plan(view: View) -> list[Record]:
        nonlocal kept
        now = journal.now()
        changes, versions = NoteChanges(view, now), _versions(view, new, now)
        if versions and _repeats(view.as_stored(new), versions[-1]):
            kept = versions[-1].id
            changes.stored_again(versions[-1], now)
            return changes.records
        about = new.description or (versions[-1].description if versions else None)
        kept = changes.add(attrs.evolve(new, description=about, at=now)).id
        for old in versions:
            changes.supersede(old.id, kept, reason="A newer version was memorized.", at=now)
        return changes.records

    journal.commit(plan)
    with journal.read() as view:
        stored = Facts(view, journal.now()).present(view.get(kept))
    assert isinstance(stored, Source)
    return stored


def _versions(view: View, new: Source, now: datetime) -> list[Source]:
    """Return the current sources with the same path, or without a path, the same text."""
    facts, new = Facts(view, now), view.as_stored(new)
    ids = view.project(SourceIndex).versions.get(identity(new.text, new.path), ())
    found = (view.get(id) for id in ids if not facts.is_retired(id))
    return [record for record in found if isinstance(record, Source)]


def _repeats(new: Source, old: Source) -> bool:
    same = (new.text, new.sha256) == (old.text, old.sha256)
    return same and new.description in (None, old.description)


def _refuse_path(text: str) -> None:
    """Refuse a string that names a file. A bare word never counts as one."""
    name = text.strip()
    if len(name) > _LONGEST_PATH or not any(mark in name.rstrip(".") for mark in "./\\"):
        return
    if os.path.isfile(os.path.expanduser(name)):  # noqa: PTH111, PTH113 (These raise nothing.)
        raise InvalidInput(
            f"{name!r} is the path of a file, and a str is stored as the text itself. To read the "
            f"file, pass Path({name!r}). To keep its name, put that in a sentence."
        )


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
            sha256, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    new = Source(text="", description=description, path=str(path), sha256=sha256)
    with journal.read() as view:
        versions = _versions(view, new, journal.now())
    about = description or (versions[-1].description if versions else None)
    try:
        return attrs.evolve(new, text=_text_of(path, size, about))
    except documents.Unreadable as error:
        if description is None and versions and versions[-1].sha256 == sha256:
            description = versions[-1].description  # Describing may cost money: do it once.
        if description is None and describe is None:
            raise InvalidInput(
                f"{path} {error}, or say what it holds with description= or describe=. Nothing was "
                "stored."
            ) from error
    if description is None and describe is not None:
        description = _described(path, describe)
    return attrs.evolve(new, text=description or "", description=description)


def _text_of(path: Path, size: int, description: str | None) -> str:
    """Return a file's text, or raise `Unreadable` if a description must stand for it."""
    suffix = path.suffix.lower()
    if suffix in documents.READERS:
        text = "\n\n".join(filter(None, [description, documents.read(path)]))
        return validation.text(text, str(path))
    kind = _TYPES.guess_type(f"file{suffix}")[0] or ""
    if kind.startswith(_MEDIA) and suffix not in _TEXT_DESPITE_TYPE:
        raise documents.Unreadable("is not a text file. Give its text")
    try:
        validation.integer(size, f"The size of {path}", least=0, most=_MOST_TEXT_BYTES)
        text = textfiles.read_text(path)
    except InvalidInput as error:
        if kind.startswith("text/") or suffix in _TEXT_WITHOUT_TYPE:
            raise
        raise documents.Unreadable("cannot be read as text. Save it as UTF-8") from error
    return validation.text(text, str(path))


def _described(path: Path, describe: Describer) -> str:
    try:
        description = describe(path)
    except Exception as error:
        raise ModelError(
            f"Describing {path} failed ({failures.describe(error)}), and nothing was stored. "
            "Try again, or pass description=."
        ) from error
    return validation.text(description, f"The description of {path}")
