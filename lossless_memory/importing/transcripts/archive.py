"""Packed files, read as a stream: the zip of ChatGPT or claude.ai, and Codex's older logs."""

import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from lossless_memory.errors import InvalidInput
from lossless_memory.importing.transcripts.json_values import Entry, read_entries
from lossless_memory.text import textfiles

MAX_RATIO = 100
"""How many times its packed size an archive's chats may take. Real exports take 3 to 20."""

_SMALL = 2**22  # Bytes. So little is harmless at any ratio.
# A large export numbers its parts, and a browser numbers a second download.
_CHATS = re.compile(r"conversations(?:[-_ ]?\(?\d{1,6}\)?)?\.json", re.IGNORECASE)
_ENCRYPTED = 0x1
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError)


def is_archive(file: Path) -> bool:
    """Tell whether a file is a zip, or is named as one and so deserves an error about zips."""
    return file.is_file() and (file.suffix.lower() == ".zip" or zipfile.is_zipfile(file))


def zstandard_entries(file: Path) -> Iterator[Entry]:
    """Yield a packed file's entries. The limit on a file's size holds for what is unpacked."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    try:
        with zstd.open(file) as unpacked:
            yield from read_entries(textfiles.read_chunks(file, cast(IO[bytes], unpacked)), file)
    except (zstd.ZstdError, EOFError, OSError) as error:
        raise InvalidInput(f"Cannot unpack {file}: {error}. Restore it, or delete it.") from error


def zip_entries(file: Path) -> Iterator[Entry]:
    """Yield the entries of each `conversations.json` in an archive. Its other files are ignored."""
    try:
        with zipfile.ZipFile(file) as archive:
            for member in _checked_members(archive, file):
                name = file / _base_name(member)  # For errors only.
                yield from read_entries(textfiles.read_chunks(name, archive.open(member)), name)
    except InvalidInput:
        raise
    except _DAMAGE as error:
        raise InvalidInput(
            f"{file} cannot be read as a zip: {error}. Download the export again."
        ) from error


def _checked_members(archive: zipfile.ZipFile, file: Path) -> list[zipfile.ZipInfo]:
    """Refuse a bomb by the sizes that it states. `zipfile` reads no more than those."""
    members = [each for each in archive.infolist() if _CHATS.fullmatch(_base_name(each))]
    if not members:
        raise InvalidInput(
            f"{file} holds no conversations.json, as an export of ChatGPT or claude.ai does. "
            "Unpack it, and import the folder or the zip inside it."
        )
    for member in members:
        # Python unpacks the other methods without a bound on each piece.
        is_usual = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if member.flag_bits & _ENCRYPTED or not is_usual:
            raise InvalidInput(
                f"{file} has a password or an unusual compression. Unpack it, and import its "
                f"{_base_name(member)}."
            )
    unpacked = sum(member.file_size for member in members)
    packed = min(sum(member.compress_size for member in members), file.stat().st_size)
    if unpacked > textfiles.MAX_FILE_BYTES:
        raise InvalidInput(
            f"The chats in {file} take over {textfiles.MAX_FILE_BYTES:,} bytes, the limit. "
            "Unpack it, and import them in parts."
        )
    if unpacked > max(_SMALL, packed * MAX_RATIO):
        raise InvalidInput(
            f"The chats in {file} unpack to over {MAX_RATIO} times their size, the limit. "
            "If you trust it, unpack it and import the folder."
        )
    return sorted(members, key=lambda member: member.filename)


def _base_name(member: zipfile.ZipInfo) -> str:
    return member.filename.replace("\\", "/").rpartition("/")[2]
