"""Dumping, restoring and copying scopes, row for row, while their writers carry on.

Indexes and vectors stay behind; the target derives them again.
"""

import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import IO, TypeAlias

from lossless_memory.backend import damaged
from lossless_memory.backend.local_files import atomic_write
from lossless_memory.errors import (
    Conflict,
    HeadMoved,
    InvalidInput,
    NotFound,
    StoreBusy,
    StoreError,
)
from lossless_memory.journal import codec, dump_format
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import ContextSnapshot
from lossless_memory.journal.records.journal import Purge, Restart, Tombstone
from lossless_memory.protocols import FORGOTTEN, Row, Store
from lossless_memory.text import times, validation

File: TypeAlias = str | os.PathLike[str] | IO[bytes]
Progress: TypeAlias = Callable[[int, int], None] | None
Target: TypeAlias = Callable[[], Store]
"""Opens the store to write to. Opening may create it, so that waits until the source is checked."""
_Entries: TypeAlias = Iterable[tuple[str, Row]]

_PAGE = 5_000
_PAGE_CHARS = 32 * 2**20
_OVERWRITE_ATTEMPTS = 50
_SEQ_FIELDS = {Purge.type: "through", ContextSnapshot.type: "head"}
"""The field of a payload that holds a `seq`, for each type that has one."""


def dump(
    store: Store, file: File, *, scopes: Collection[str] | None = None, progress: Progress = None
) -> dict[str, int]:
    """Write the scopes, or all of them, as JSON Lines. Return how many rows each has."""
    heads = _choose(_heads(store, scopes), scopes)
    counts: dict[str, int] = {}
    write(dump_format.encode(_counted(_snapshots(store, heads), heads, counts, progress)), file)
    return counts


def dump_lines(store: Store, scope: str) -> Iterator[bytes]:
    """Return one scope's dump, which is read as it is consumed. An empty scope has one too."""
    return dump_format.encode(_snapshots(store, _heads(store, [scope])))


def write(lines: Iterable[bytes], file: File) -> None:
    """Write a dump. A path gets it whole or not at all, and only an earlier dump is replaced."""
    with _file_errors(file, "write"):
        if not isinstance(file, str | os.PathLike):
            file.writelines(lines)
            file.flush()
            return
        path = Path(os.path.realpath(Path(file).expanduser()))
        if path.exists() and not _is_replaceable(path):
            raise InvalidInput(f"{path} exists, and is not an earlier dump. Choose another path.")
        temporary = Path(f"{path}.{secrets.token_hex(4)}.partial")
        with atomic_write(path, temporary=temporary, mode=0o600) as out:
            out.writelines(lines)


def restore(
    target: Target, file: File, *, scopes: Collection[str] | None = None, progress: Progress = None
) -> dict[str, int]:
    """Load a dump's scopes into a store where they are empty, after checking the whole dump."""
    with _checked_dump(file, scopes) as (entries, heads):
        return _load(target(), entries, heads, progress)


def overwrite(
    target: Target, file: File, scope: str, *, progress: Progress = None
) -> dict[str, int]:
    """Put a dump's scope in place of the target's, in one commit that open workers follow.

    What was written since the dump is erased, and what was forgotten since is back.
    """
    counts: dict[str, int] = {}
    with _checked_dump(file, [scope]) as (entries, heads):
        rows = [row for _, row in _counted(entries, heads, counts, progress)]
    store = target()
    restart = _commit_after_restart(store, scope, rows)
    try:
        store.purge(scope, range(1, restart))
        Journal(store, scope).commit(lambda _: [Purge(through=restart + len(rows))])
    except StoreError as error:
        raise StoreError(
            f"The scope {scope!r} is restored, but what it held before may still be in the store's "
            f"files. Run `lossless-memory doctor --repair` on it. The cause: {error}"
        ) from error
    return counts


def copy(
    source: Store,
    target: Target,
    *,
    scopes: Collection[str] | None = None,
    progress: Progress = None,
) -> dict[str, int]:
    """Copy scopes into a store where they are empty. Return how many rows each has."""
    heads = _choose(_heads(source, scopes), scopes)
    return _load(target(), _snapshots(source, heads), heads, progress)


def _heads(store: Store, scopes: Collection[str] | None) -> dict[str, int]:
    names = store.scopes() if scopes is None else validation.strings(scopes, "scopes")
    heads = {name: store.head(validation.name(name, "A scope")) for name in names}
    return {name: head for name, head in heads.items() if head}


def _choose(heads: dict[str, int], scopes: Collection[str] | None) -> dict[str, int]:
    chosen = tuple(heads) if scopes is None else validation.strings(scopes, "scopes")
    for scope in chosen:
        if scope not in heads:
            raise NotFound(f"The scope {validation.brief(scope)} has no records. Check its name.")
    return {scope: heads[scope] for scope in chosen}


def _snapshots(store: Store, heads: Mapping[str, int]) -> _Entries:
    return ((scope, row) for scope, head in heads.items() for row in _snapshot(store, scope, head))


def _snapshot(store: Store, scope: str, head: int) -> Iterator[Row]:
    """Yield the rows up to `head`, the forgotten ones blank even if their purge is still due.

    A scope that was overwritten begins after its last `Restart`, and is numbered from there.
    """
    restart = 0
    forgotten: set[str | None] = set()
    for row in _rows(store, scope, 0, head):
        if row.type == Restart.type:
            restart, forgotten = row.seq, set()
        forgotten.add(_target(row))
    done = restart
    while done < head:
        after, done = done, head
        for row in _rows(store, scope, after, done):
            if row.type == Restart.type:
                raise Conflict(f"The scope {scope!r} was overwritten meanwhile. Start again.")
            if row.type == FORGOTTEN and row.id not in forgotten:
                # It was purged after we began, so the snapshot must include its tombstone.
                known, head = head, store.head(scope)
                forgotten.update(map(_target, _rows(store, scope, known, head)))
            yield _moved(row.blanked() if row.id in forgotten else row, -restart)


def _moved(row: Row, by: int) -> Row:
    """Return the row as it would be `by` places further on."""
    if not by:
        return row
    payload = row.payload
    if row.type in _SEQ_FIELDS:
        fields, name = json.loads(payload), _SEQ_FIELDS[row.type]
        fields[name] = max(0, fields[name] + by)
        payload = codec.dumps(fields)
    return row._replace(seq=row.seq + by, commit=row.commit + by, payload=payload)


def _commit_after_restart(store: Store, scope: str, rows: list[Row]) -> int:
    """Commit a `Restart` and then the rows, all or none. Return the `seq` of the `Restart`."""
    for _ in range(_OVERWRITE_ATTEMPTS):
        restart = store.head(scope) + 1
        commit = [codec.encode(Restart(), seq=restart, commit=restart, recorded_at=times.now())]
        for row in rows:
            moved = _moved(row, restart)
            if row.type == Purge.type:  # It must not claim that the earlier rows are purged.
                moved = moved._replace(payload=codec.dumps({"through": 0}))
            commit.append(moved)
        with suppress(HeadMoved):
            store.commit(scope, commit, restart - 1)
            return restart
    raise StoreBusy(
        f"Other writers kept changing the scope {scope!r}, which is left as it was. Try again."
    )


def _rows(store: Store, scope: str, after: int, head: int) -> Iterator[Row]:
    for start in range(after, head, _PAGE):
        stop = min(start + _PAGE, head)
        page = store.read(scope, start, stop - start)
        if [row.seq for row in page] != list(range(start + 1, stop + 1)):
            raise damaged(f"of the scope {scope!r}", f"rows after {start} are missing")
        yield from page


def _target(row: Row) -> str | None:
    """Return the id that the row forgets, if it is a tombstone."""
    record = codec.decode(*row[2:]) if row.type == Tombstone.type else None
    return record.target if isinstance(record, Tombstone) else None


def _counted(
    entries: _Entries, heads: Mapping[str, int], counts: dict[str, int], progress: Progress
) -> _Entries:
    total, done = sum(heads.values()), 0
    for done, (scope, row) in enumerate(entries, 1):
        counts[scope] = row.seq
        if progress and done % 1_000 == 0:
            progress(done, max(done, total))
        yield scope, row
    if progress:
        progress(done, done)


def _load(
    store: Store, entries: _Entries, heads: Mapping[str, int], progress: Progress
) -> dict[str, int]:
    for scope in heads:
        if store.head(scope):
            raise Conflict(
                f"The target already has records in the scope {scope!r}, and nothing was written. "
                "Choose a new store or scopes that are empty there, or replace one scope with "
                "`restore FILE --scope NAME --overwrite`."
            )
    counts: dict[str, int] = {}
    for scope, group in groupby(_counted(entries, heads, counts, progress), lambda entry: entry[0]):
        for page in _pages(row for _, row in group):
            _commit(store, scope, page)
    return counts


def _pages(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Cut between commits only, so that an interrupted load leaves none of them torn."""
    page: list[Row] = []
    chars = 0
    for row in rows:
        if row.seq == row.commit and (len(page) >= _PAGE or chars >= _PAGE_CHARS):
            yield page
            page, chars = [], 0
        page.append(row)
        chars += len(row.payload)
    yield page


def _commit(store: Store, scope: str, page: list[Row]) -> None:
    # A forget can overtake a copy: what it names may be in this page, or in the target already.
    forgotten = set(filter(None, map(_target, page)))
    late = [row.seq for row in store.fetch(scope, forgotten) if row.type != FORGOTTEN]
    if late:
        store.purge(scope, late)
    rows = [row.blanked() if row.id in forgotten else row for row in page]
    try:
        store.commit(scope, rows, page[0].seq - 1)
    except HeadMoved as error:
        raise Conflict(
            f"Someone else wrote to the scope {scope!r} of the target, which now holds only a "
            "part of the source. Start again with a new store."
        ) from error


@contextmanager
def _checked_dump(
    file: File, scopes: Collection[str] | None
) -> Iterator[tuple[_Entries, dict[str, int]]]:
    """Read a dump to its end, then yield the chosen scopes' rows and heads."""
    with _reading(file) as (lines, name):
        heads: dict[str, int] = {}
        forgotten: set[tuple[str, str | None]] = set()
        for scope, row in dump_format.decode(lines, name):
            heads[scope] = row.seq
            forgotten.add((scope, _target(row)))
        heads = _choose(heads, scopes)
        lines.seek(0)
        entries = (
            (scope, row.blanked() if (scope, row.id) in forgotten else row)
            for scope, row in dump_format.decode(lines, name)
            if scope in heads
        )
        yield entries, heads


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as existing:
        return existing.read(len(dump_format.SIGNATURE)) in (b"", dump_format.SIGNATURE)


@contextmanager
def _reading(file: File) -> Iterator[tuple[IO[bytes], str]]:
    """Yield a file that can be read twice, with its name."""
    with _file_errors(file, "read"):
        if not isinstance(file, str | os.PathLike):
            with tempfile.TemporaryFile() as spool:
                shutil.copyfileobj(file, spool)
                spool.seek(0)
                yield spool, _name(file)
            return
        with Path(file).expanduser().open("rb") as opened:
            if opened.seekable():
                yield opened, _name(file)
            else:
                with _reading(opened) as spooled:
                    yield spooled


@contextmanager
def _file_errors(file: File, verb: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # The pipe's reader has closed it. The caller decides what that means.
        raise
    except OSError as error:
        raise InvalidInput(
            f"Cannot {verb} {_name(file)}: {error.strerror or error}. Check the path, its "
            "permissions and the free space."
        ) from error


def _name(file: File) -> str:
    return str(file if isinstance(file, str | os.PathLike) else getattr(file, "name", "<stream>"))
