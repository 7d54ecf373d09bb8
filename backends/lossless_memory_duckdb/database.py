"""How a DuckDB file is opened and checkpointed, whether it is the store or its replacement."""

from contextlib import suppress
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lossless_memory.backend import FORGOTTEN, make_folder

ROW_GROUP = 4096
"""A checkpoint rewrites a table's last group of rows until it is full, so groups are small."""

HEAVY_GROUP_BYTES = 4 * 2**20

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "storage_compatibility_version": "v1.4.0",  # The oldest DuckDB that we support can read it.
    "temp_directory": "",  # A spill file would be a copy that no purge knows of.
    "checkpoint_threshold": "1TB",  # Ours run apart from commits, so that they cannot fail one.
    "threads": 1,
}


def connect() -> Connection:
    """Return an in-memory database, to which files are attached."""
    db = duckdb.connect(config=_SETTINGS)
    db.execute("PRAGMA disable_checkpoint_on_shutdown")
    # In a notebook without ipywidgets the bar is off, and touching its setting raises.
    with suppress(duckdb.InvalidInputException):
        db.execute("PRAGMA disable_progress_bar")
    return db


def attach(db: Connection, path: Path, name: str, *, write: bool) -> None:
    quoted = str(path).replace("'", "''")  # ATTACH takes no parameters.
    mode = f"ROW_GROUP_SIZE {ROW_GROUP}" if write else "READ_ONLY"
    if write:
        make_folder(log_of(path).parent)
    db.execute(f"ATTACH '{quoted}' AS {name} (TYPE duckdb, {mode})")


def checkpoint(db: Connection, name: str) -> None:
    """Move the WAL into the file. First fill up the last row group, if it holds many bytes.

    Otherwise every later checkpoint would write those bytes again. The filler rows have the `seq`
    0 and count as forgotten, so that no read, no view and no earlier version sees them.
    """
    journal = f"{name}.main.journal"
    [(rows,)] = db.execute(f"SELECT count(*) FROM {journal}").fetchall()
    last_group = f"FROM {journal} WHERE rowid >= {rows - rows % ROW_GROUP}"
    [(held, scope)] = db.execute(f"SELECT sum(strlen(payload)), max(scope) {last_group}").fetchall()
    if held and held > HEAVY_GROUP_BYTES:
        filler = f"SELECT ?, 0, 0, '', '{FORGOTTEN}', 0, 0, '{{}}' FROM range({-rows % ROW_GROUP})"
        db.execute(f"INSERT INTO {journal} {filler}", [scope])
    db.execute(f"CHECKPOINT {name}")


def size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def log_of(path: Path, suffix: str = "") -> Path:
    """Return where DuckDB keeps a file's write-ahead log.

    It takes all from the first "?" on for a URL's query, and puts ".wal" before that. So the log
    of `why?/agent.duckdb` is in another folder: `why.wal?/agent.duckdb`.
    """
    before, mark, after = str(path).partition("?")
    return Path(f"{before}.wal{suffix}{mark}{after}")


def remove_logs(path: Path) -> None:
    for suffix in ("", ".checkpoint", ".recovery"):
        log_of(path, suffix).unlink(missing_ok=True)


def remove_log_folders(path: Path) -> None:
    """Remove the empty folders that were made for a file's log alone."""
    with suppress(OSError):
        for folder in log_of(path).parents:
            if folder in path.parents:
                return
            folder.rmdir()
