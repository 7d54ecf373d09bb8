"""What `dream` returns."""

from collections.abc import Mapping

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
