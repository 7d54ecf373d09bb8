"""What `dream` and `export` return."""

from collections.abc import Mapping
from pathlib import Path

import attrs

from lossless_memory.synthesis.dream.changes import Change


@attrs.frozen(kw_only=True)
class Dream:
    """What a dream changed, or would change. `skipped` has the proposals that it turned down.

    `attempted` has "ok", "empty" or "error" for each stage that ran, and `errors` the causes. What
    a failed stage left `unread` is read by the next dream.
    """

    changes: tuple[Change, ...]
    skipped: tuple[str, ...]
    read: int
    unread: int
    dry_run: bool
    attempted: Mapping[str, str] = attrs.field(hash=False)
    errors: Mapping[str, str] = attrs.field(hash=False)

    @property
    def ok(self) -> bool:
        return not self.errors

    def __str__(self) -> str:
        made = f"Changes {'planned' if self.dry_run else 'made'}: {len(self.changes):,}."
        title = f"Messages read: {self.read:,}, unread: {self.unread:,}. {made}"
        skipped = (f"skipped {why}" for why in self.skipped)
        errors = (f"{stage} failed: {error}" for stage, error in self.errors.items())
        return "\n".join([title, *map(str, self.changes), *skipped, *errors])


@attrs.frozen(kw_only=True)
class Export:
    """What an export did to each file, by its path within `folder`.

    `conflicts` has the files that it left alone, such as those edited by hand, and says why.
    """

    folder: Path
    written: tuple[str, ...]
    unchanged: tuple[str, ...]
    removed: tuple[str, ...]
    conflicts: Mapping[str, str] = attrs.field(hash=False)

    @property
    def ok(self) -> bool:
        return not self.conflicts

    def __str__(self) -> str:
        counts = f"{len(self.written):,} written, {len(self.unchanged):,} unchanged"
        title = f"{self.folder}: {counts}, {len(self.removed):,} removed."
        return "\n".join([title, *(f"{path}: {why}" for path, why in self.conflicts.items())])
