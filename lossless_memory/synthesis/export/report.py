"""What `export` returns."""

from collections.abc import Mapping
from pathlib import Path

import attrs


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
