"""Storing what a host's logs hold, with secrets replaced."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path

import attrs

from lossless_memory.errors import InvalidInput
from lossless_memory.history.index import ConversationIndex
from lossless_memory.importing.importer import Imports, import_files, import_spool
from lossless_memory.importing.transcripts import reader
from lossless_memory.importing.transcripts.base import IncomingNote, Item, name_after_file
from lossless_memory.importing.transcripts.json_values import Entry, read_entries
from lossless_memory.importing.transcripts.spool import Spool
from lossless_memory.interfaces.coding_agents.hosts import Host
from lossless_memory.interfaces.coding_agents.project import project_of
from lossless_memory.journal.journal import Journal
from lossless_memory.messages.content import Json
from lossless_memory.text import textfiles

_FIRST_WINDOW = 2**16  # Bytes.

_log = logging.getLogger(__name__)


def store_new(journal: Journal, host: Host, log: Path, cwd: str) -> int:
    """Store what a log has gained, and return how many messages that is.

    It reads ever more of the log's end, until that overlaps with what is stored. So the cost
    follows the new part, and no position is kept that a restored backup could make wrong.
    """
    place = {"folder": cwd, "branch": project_of(cwd).branch}
    name, size, window = conversation_of(host, log), log.stat().st_size, _FIRST_WINDOW
    with journal.read() as view:
        is_known = name in view.project(ConversationIndex)
    while name and is_known and window < size and log.suffix == ".jsonl":
        header = islice(_entries(log), 1 if host.log_has_header else 0)
        # On a bad event it reads on to the whole log, where the error has the right line.
        with suppress(InvalidInput):
            entries = chain(header, _entries(log, size - window))
            with closing(_read(host, log, entries, place)) as spool:
                if _continues(journal, spool, name):
                    spool.transcripts[0].structure.name = name
                    return sum(each.added for each in import_spool(journal, spool, redact=True))
        window *= 4
    with closing(_read(host, log, _entries(log), place)) as spool:
        return sum(each.added for each in import_spool(journal, spool, redact=True))


def conversation_of(host: Host, log: Path) -> str | None:
    """Return the name of a log's conversation, or None while it has no message."""
    for item in host.reader.read(_entries(log)):
        if not isinstance(item, IncomingNote):
            structure, message = item
            return structure.name or name_after_file(log, [message])
    return None


def past_logs(host: Host) -> list[Path]:
    files = reader.files_in(host.path(host.logs_folder))
    return [file for file in files if file.suffix == ".jsonl" or file.parent.name == "chats"]


def import_past_logs(
    host: Host, journal_of: Callable[[Path], Journal], progress: Callable[[int, int], None]
) -> Imports:
    """Store each of the host's logs in the journal of the folder that it was written in."""

    def journal(log: Path, spool: Spool) -> Journal:
        messages = (message for each in spool.transcripts for message in spool.messages(each))
        folders = (message.metadata.get("folder") for message in messages)
        if folder := _project_root_beside(log) or next(filter(None, folders), None):
            return journal_of(Path(folder))
        raise InvalidInput(
            f"{log} does not say which project it is of. Run `lossless-memory import --redact "
            "--project FOLDER` on it."
        )

    return import_files(past_logs(host), reader.read_file, journal, redact=True, progress=progress)


def _project_root_beside(log: Path) -> str | None:
    """Gemini CLI names the project in a file of the logs' folder, and not in the logs."""
    markers = (folder / ".project_root" for folder in log.parents[:3])
    marker = next((path for path in markers if path.is_file()), None)
    return marker.read_text(encoding="utf-8").strip() if marker else None


def _read(host: Host, log: Path, entries: Iterator[Entry], place: Json) -> Spool:
    def located(item: Item) -> Item:
        assert not isinstance(item, IncomingNote)
        structure, message = item
        structure.editable = True  # A conflict would stop every later hook of this session.
        known = {key: value for key, value in place.items() if value}
        return structure, attrs.evolve(message, metadata=known | message.metadata)

    return reader.collect(map(located, host.reader.read(entries)), log, None)


def _entries(log: Path, start: int = 0) -> Iterator[Entry]:
    """Yield a log's whole lines after the byte `start`. A host's crash may have left a bad one."""
    with log.open("rb") as file:
        if log.suffix == ".json":
            yield from read_entries(textfiles.read_chunks(log, file), log)
            return
        if start:
            file.seek(start)
            file.readline()
        for number, line in enumerate(file, 1):
            try:
                value = json.loads(line) if line.strip() else {}
            except (ValueError, RecursionError):
                value = None
            if isinstance(value, dict):
                yield Entry(value, log, number)
            elif line.endswith(b"\n"):
                _log.warning("A line of %s is not a JSON object, and was passed over.", log)


def _continues(journal: Journal, spool: Spool, name: str) -> bool:
    """Tell whether the end of a log begins with a stored message, and only adds to the branch."""
    if len(spool.transcripts) != 1 or (transcript := spool.transcripts[0]).without_id:
        return False
    structure = transcript.structure
    ids = [str(message.external_id) for message in spool.messages(transcript)]
    with journal.read() as view:
        history = view.project(ConversationIndex).history(name)
        stored, active = history.by_external_id, set(history.active)
        first = next((id for id in ids if id not in structure.repeats), None)
        return first in stored and all(
            (stored[id] in active) != (id in structure.inactive)
            if id in stored
            else id not in structure.detached
            for id in ids
        )
