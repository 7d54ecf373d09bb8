"""Finding the repository that a folder was a worktree of, once the folder is gone."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from lossless_memory.interfaces.coding_agents.project import (
    Project,
    origin_hash,
    project_of,
    read_line,
)

_COMMON_BRANCHES = ("", "HEAD", "main", "master", "trunk", "develop", "dev")
_LEVELS_UP = 3
_ENOUGH = 2  # Signs. One alone is often chance.


def repository_of(gone: Path, branch: str, url: str, known: Iterable[Path]) -> Project | None:
    """Return the one repository that most signs point to, among the `known` and those nearby.

    `branch` and `url` are what a log says that the folder had checked out, or "".
    """
    projects = map(project_of, {*known, *_nearby(gone)})
    repositories = {each.root: each for each in projects if each.git}
    signs = {each: _signs(each, gone, branch, origin_hash(url)) for each in repositories.values()}
    most = max([_ENOUGH, *signs.values()])
    likeliest = [each for each in signs if signs[each] == most]
    return likeliest[0] if len(likeliest) == 1 else None


def _nearby(gone: Path) -> Iterator[Path]:
    for parent in gone.parents[:_LEVELS_UP]:
        with suppress(OSError):
            yield from (git.parent for git in parent.glob("*/.git"))


def _signs(repository: Project, gone: Path, branch: str, origin: str) -> int:
    assert repository.git is not None
    if origin:
        is_its_clone = repository.root.name in gone.parts  # Among several of one origin.
        return _ENOUGH + is_its_clone if origin == repository.origin() else 0
    links = (Path(read_line(file)) for file in repository.git.glob("worktrees/*/gitdir"))
    if any(link.is_absolute() and gone.is_relative_to(link.parent) for link in links):
        return 2 * _ENOUGH
    own_parts = [part for part in gone.parts if part not in repository.root.parent.parts]
    is_namesake = any(_extends(part, repository.root.name) for part in own_parts)
    is_feature = branch not in _COMMON_BRANCHES
    has_branch = is_feature and _has_branch(repository.git, branch)
    named_after_branch = is_feature and gone.name.endswith(branch.rpartition("/")[2])
    looks_like_worktree = named_after_branch or any("worktree" in part for part in own_parts)
    return is_namesake + has_branch + looks_like_worktree


def _extends(name: str, start: str) -> bool:
    """Tell whether a name is `start`, or begins with it as "shop-cart" does with "shop"."""
    return name.startswith(start) and not name[len(start) :][:1].isalnum()


def _has_branch(git: Path, branch: str) -> bool:
    """Tell whether a repository has a branch, or remembers merging it."""
    if any(read_line(git / "refs" / kind / branch) for kind in ("heads", "remotes/origin")):
        return True
    packed = read_line(git / "packed-refs") + "\n"
    return f"/{branch}\n" in packed or f"merge {branch}:" in read_line(git / "logs" / "HEAD")
