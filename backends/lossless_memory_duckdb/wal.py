"""Telling a damaged write-ahead log from one that a kill cut off.

DuckDB checksums each entry of its log, but not the header or the entries' lengths. Damage there
looks to it like the end of the log: it drops all later commits, and the next write removes them.
"""

import re
import struct
from pathlib import Path

from lossless_memory.errors import IncompatibleStore

# The version, and then perhaps the database's id and the number of its last checkpoint.
_NUMBER = rb"[\x80-\xff]*[\x00-\x7f]"
_HEADER = re.compile(rb"d\x00be\x00\x02(f\x00\x10(%b){16}g\x00%b)?\xff\xff" % (_NUMBER, _NUMBER))
_ENTRY = struct.Struct("<Q8x")  # The length of its data, and a checksum.
_END_OF_COMMIT = bytes.fromhex("e7fe7d722fed3d5e640064ffff")  # That entry's checksum and data.


def check(wal: Path) -> None:
    """Raise `IncompatibleStore` if a whole commit lies beyond where DuckDB would stop reading."""
    try:
        data = wal.read_bytes()
    except FileNotFoundError:
        return
    lost = data.count(_END_OF_COMMIT, _readable_end(data))
    if lost:
        raise IncompatibleStore(
            f"The log {wal} is damaged, so that the store's last {lost:,} commits cannot be read. "
            "It was left as it is. Restore the store from a backup, or move that file away to go "
            "on without the commits in it."
        )


def _readable_end(data: bytes) -> int:
    header = _HEADER.match(data)
    end = header.end() if header else 0
    while header and end + _ENTRY.size <= len(data):
        following = end + _ENTRY.size + _ENTRY.unpack_from(data, end)[0]
        if following > len(data):
            break
        end = following
    return end
