"""Bringing a folder in line with a set of pages, touching nothing else."""

import hashlib
import json
import math
import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from lossless_memory.backend import FileLock, make_folder
from lossless_memory.backend.local_files import atomic_write
from lossless_memory.errors import Conflict
from lossless_memory.synthesis.export.report import Export
from lossless_memory.synthesis.export.slugs import SLUG

MANIFEST = ".lossless-memory.json"

_PARTIAL = ".lossless-memory.tmp"
# A manifest may have been edited, so it is believed only about paths that we could have written.
_OURS = re.compile(rf"INDEX\.md|MEMORY\.md|skill/(?=.{{1,64}}/){SLUG}/SKILL\.md")
_BLOCKED, _LINK = "blocked", "link"
_EDITED = "It was edited by hand, or is not ours. Move it away, or export with force."
_IN_THE_WAY = "A link or another kind of file is in its way. Remove that."


@contextmanager
def opened(root: Path, scope: str, *, force: bool) -> Iterator["Folder"]:
    make_folder(root)
    path = root  # The folder is its own lock, so git sees no lock file. Windows cannot do that.
    if sys.platform == "win32":
        path = Path(tempfile.gettempdir(), f"lossless-memory-{_hash(bytes(root).lower())}.lock")
    with FileLock(path, math.inf).hold(write=False):
        yield Folder(root, scope, force)


class Folder:
    """A locked folder. `forgotten` is how many records were forgotten as of its last export."""

    def __init__(self, root: Path, scope: str, force: bool) -> None:
        self._root, self._scope, self._force = root, scope, force
        manifest = self._manifest()
        if manifest.get("scope", scope) != scope and not force:
            raise Conflict(
                f"{root} holds the export of the scope {manifest['scope']!r:.80}. Give each scope "
                "a folder of its own, or export with force."
            )
        files = manifest.get("files")
        if not isinstance(files, dict):
            files = {}
        self.forgotten = manifest.get("forgotten", 0)
        self._owned = {
            path: hashes.split()
            for path, hashes in files.items()
            if _OURS.fullmatch(path) and isinstance(hashes, str)
        }

    def update(self, pages: Mapping[str, str], forgotten: int) -> Export:
        wanted = {path: _hash(text.encode()) for path, text in pages.items()}
        found = {path: self._state(path) for path in sorted({*wanted, *self._owned})}
        differing = [path for path, state in found.items() if state != wanted.get(path)]
        objections = {path: self._conflict(path, found[path]) for path in differing}
        conflicts = {path: why for path, why in objections.items() if why}
        written = [path for path in differing if path in wanted and path not in conflicts]
        removed = [path for path in differing if path not in wanted and path not in conflicts]
        # Until a file is replaced, its old and its new content are both ours: a kill at any point
        # leaves nothing that looks edited by hand.
        either = {path: [wanted[path], *self._owned.get(path, ())] for path in written}
        self._save(self._owned | either, self.forgotten)
        for path in written:
            self._write(path, pages[path])
        for path in removed:
            self._remove(path)
        done = {path: [digest] for path, digest in wanted.items() if path not in conflicts}
        self._save(done | {p: self._owned[p] for p in conflicts if p in self._owned}, forgotten)
        return Export(
            folder=self._root,
            written=tuple(written),
            unchanged=tuple(path for path in found if path in wanted and path not in differing),
            removed=tuple(removed),
            conflicts=conflicts,
        )

    def _conflict(self, path: str, state: str | None) -> str | None:
        if state == _BLOCKED:
            return _IN_THE_WAY
        ours = state is None or (state != _LINK and state in self._owned.get(path, ()))
        return None if ours or self._force else _EDITED

    def _state(self, path: str) -> str | None:
        """Return the hash of a file, or None if it is missing. No link is ever followed."""
        current = self._root
        for name in path.split("/"):
            current /= name
            try:
                mode = current.lstat().st_mode
            except FileNotFoundError:
                return None
            if current != self._root / path and not (
                stat.S_ISDIR(mode) and current.resolve() == current
            ):
                return _BLOCKED
        if stat.S_ISREG(mode):
            return _hash(current.read_bytes())
        return _LINK if stat.S_ISLNK(mode) else _BLOCKED

    def _manifest(self) -> Mapping[str, object]:
        """Return the manifest. Without a readable one, no file that differs counts as ours."""
        if self._state(MANIFEST) not in (None, _LINK, _BLOCKED):
            with suppress(ValueError, RecursionError):
                manifest = json.loads((self._root / MANIFEST).read_bytes())
                if isinstance(manifest, dict):
                    return manifest
        return {}

    def _save(self, owned: Mapping[str, list[str]], forgotten: object) -> None:
        files = {path: " ".join(hashes) for path, hashes in sorted(owned.items())}
        manifest = {"scope": self._scope, "forgotten": forgotten, "files": files}
        text = json.dumps(manifest, indent=2) + "\n"
        if os.path.lexists(self._root / _PARTIAL) or self._state(MANIFEST) != _hash(text.encode()):
            self._write(MANIFEST, text)

    def _write(self, path: str, text: str) -> None:
        partial, target = self._root / _PARTIAL, self._root / path
        partial.unlink(missing_ok=True)
        with atomic_write(target, temporary=partial) as file:
            file.write(text.encode())
            target.parent.mkdir(parents=True, exist_ok=True)

    def _remove(self, path: str) -> None:
        (self._root / path).unlink()
        for parent in Path(path).parents[:-1]:
            if not any((self._root / parent).iterdir()):
                (self._root / parent).rmdir()


def _hash(data: bytes) -> str:
    # Git may change the ends of lines, which is no edit.
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()
