"""Which project a folder belongs to, and where projects' memory is kept."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

import attrs

from lossless_memory.backend.local_files import local_path


@attrs.frozen
class Project:
    """A git repository with all its worktrees, or else a lone folder."""

    root: Path
    branch: str | None = None

    @property
    def scope(self) -> str:
        """The folder's name, and a hash of its path to tell it from its namesakes."""
        path = hashlib.blake2b(os.fsencode(os.path.normcase(self.root)), digest_size=4)
        name = re.sub(r"[^\w.-]+", "-", self.root.name)[:60] or "root"
        return f"{name}-{path.hexdigest()}"


def project_of(folder: str | Path) -> Project:
    """Find a folder's project from git's own files, which is quicker than running git."""
    start = Path(os.path.realpath(os.path.expanduser(folder)))  # noqa: PTH111 (Path's can raise)
    for top in (start, *start.parents):
        git = top / ".git"
        if link := _line(git):  # A worktree or a submodule.
            git = top / link.removeprefix("gitdir:").strip()
        if head := _line(git / "HEAD"):
            root = top
            if common := _line(git / "commondir"):
                shared = Path(os.path.realpath(git / common))
                root = shared.parent if shared.name == ".git" else shared
            return Project(root, head.partition("ref: refs/heads/")[2] or None)
    return Project(start)


def data_folder() -> Path:
    import platformdirs

    return platformdirs.user_data_path("lossless-memory", appauthor=False)


def default_url() -> str:
    """Return the store that all projects share, unless the user names another."""
    return absolute_url(str(data_folder() / "projects.duckdb"))


def absolute_url(url: str) -> str:
    """Spell a local store's URL so that it means the same in any folder."""
    scheme, separator, path = url.rpartition("://")
    if scheme.lower() not in ("", "duckdb", "lancedb"):
        return url
    return f"{scheme}{separator}{local_path(f'{scheme}://{path}')}"


def make_data_folder() -> None:
    data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)


def _line(file: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(file.read_bytes()).strip()
    return ""
