"""Which project a folder belongs to, and where projects' memory is kept."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

import attrs

from lossless_memory.adapter import local_path

_GIT_SECONDS = 5
_REMOTE_URL = re.compile(r'^\s*\[remote "([^"]*)"\][^\[]*?^\s*url\s*=\s*"?([^"\s]+)', re.MULTILINE)
# The host and the path of https://user@host:443/path.git, or of user@host:path.git.
_NETWORK_URL = re.compile(
    r"(?:\w[\w+]*://(?:[^/]*@)?([^/:]+)(?::\d+)?/|(?:[^/@]*@)?([^/\\:]{2,}):(?!//))"
    r"/*(.+?)(?:\.git)?/*"
)


@attrs.frozen
class Project:
    """A git repository with all its worktrees, or else a lone folder.

    `git` is the folder where a repository keeps what its worktrees share.
    """

    root: Path
    branch: str | None = None
    git: Path | None = None

    @property
    def name(self) -> str:
        return re.sub(r"[^\w.-]+", "-", self.root.name)[:60] or "root"

    @property
    def scope_by_path(self) -> str:
        """The scope of a lone folder. Version 0.2 named a repository's in this way too."""
        return f"{self.name}-{short_hash(os.path.normcase(self.root))}"

    def or_start(self, start: "Project") -> "Project":
        """Return a session's `start` in place of a lone folder within it, else this project."""
        is_within = self.git is None and self.root.is_relative_to(start.root)
        return start if is_within else self

    def origin(self) -> str:
        """Return a hash of where the repository was cloned from, or "" if from no server."""
        remotes = dict(_REMOTE_URL.findall(read_line(self.git / "config"))) if self.git else {}
        return origin_hash(remotes.get("origin") or next(iter(remotes.values()), ""))

    def clone(self) -> str:
        """Return a hash that tells this clone from any other, and that outlasts a move."""
        if self.git:
            with suppress(OSError):
                made = (self.git / "description").stat()  # Git writes it once.
                return short_hash(f"{made.st_ino} {made.st_mtime_ns}")
        return ""

    def first_commit(self) -> str:
        """Return a hash of the repository's first commit, or "" if git names none."""
        import subprocess

        if self.git is None:
            return ""
        first = ["rev-list", "--first-parent", "--max-parents=0", "HEAD", "--"]
        try:
            done = subprocess.run(
                ["git", "--git-dir", self.git, *first],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_GIT_SECONDS,
                check=True,
            )
        except subprocess.TimeoutExpired:  # A stand-in, or every hook would wait again.
            return self.clone()
        except (OSError, subprocess.CalledProcessError):
            return ""
        return short_hash(done.stdout.decode().strip())


def project_of(folder: str | Path) -> Project:
    """Find a folder's project from git's own files, which is quicker than running git."""
    start = Path(os.path.realpath(os.path.expanduser(folder)))  # noqa: PTH111 (Path's can raise)
    for top in (start, *start.parents):
        git = top / ".git"
        link = read_line(git)  # A worktree or a submodule has a file there.
        if link:
            git = top / link.removeprefix("gitdir:").strip()
        head = read_line(git / "HEAD")
        if not head:
            continue
        branch = head.partition("ref: refs/heads/")[2] or None
        common = read_line(git / "commondir")
        if not common:
            return Project(top, branch, git)
        shared = Path(os.path.realpath(git / common))
        return Project(shared.parent if shared.name == ".git" else shared, branch, shared)
    return Project(start)


def origin_hash(url: str) -> str:
    """Return the same hash for each spelling of a remote's URL, and "" for a local path."""
    found = _NETWORK_URL.fullmatch(url)
    return short_hash(f"{found[1] or found[2]}/{found[3]}".lower()) if found else ""


def short_hash(text: str) -> str:
    return hashlib.blake2b(os.fsencode(text), digest_size=4).hexdigest()


def read_line(file: Path) -> str:
    """Return one of git's small files, or "" if there is none."""
    with suppress(OSError):
        return os.fsdecode(file.read_bytes()).strip()
    return ""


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
