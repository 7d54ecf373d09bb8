"""Folder names for skills and scopes."""

import hashlib
import re

from lossless_memory.text.words import normalize

SLUG = r"[a-z0-9]+(?:-[a-z0-9]+)*"

_LONGEST = 50  # With two suffixes, a slug is still within the Agent Skills limit of 64.
_SUFFIX = 6
_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d")  # Windows can make no such folder.


def slug(title: str) -> str:
    """Return a kebab-case name that depends on the title alone.

    Where that loses more than case and spacing, as for "C++" or "部署", a hash tells titles apart.
    """
    plain = "-".join(re.split(r"[\s_-]+", title.strip().lower()))
    if re.fullmatch(SLUG, plain) and len(plain) <= _LONGEST and not _DEVICES.fullmatch(plain):
        return plain
    letters = normalize("NFKD", plain).encode("ascii", "ignore").decode().lower()
    stem = "-".join(re.findall("[a-z0-9]+", letters.replace("'", "")))
    if len(stem) > _LONGEST:
        stem = stem[: _LONGEST + 1].rpartition("-")[0] or stem[:_LONGEST]
    return suffixed(stem or "skill", normalize("NFC", plain))


def suffixed(stem: str, distinction: str) -> str:
    digest = hashlib.sha256(distinction.encode("utf-8", "surrogatepass")).hexdigest()
    return f"{stem}-{digest[:_SUFFIX]}"
