"""One request to the viewer: what was typed, and the scope that it is about."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, time, timedelta
from typing import Any, TypeAlias
from urllib.parse import urlencode

import attrs

from lossless_memory import Conversation, InvalidInput, Memory, NotFound, Record
from lossless_memory.adapter import times, validation

Shown: TypeAlias = dict[str, Any]
"""The values that a page's template gets."""

PAGE = 50
LAST = "last"
"""In place of a page's number: whichever page is the last by then."""

_DAYS_AGO = {"today": 0, "yesterday": 1, "tomorrow": -1}


@attrs.frozen
class Visit:
    """`fields` are those of the address or of the posted form. `root` is the memory served."""

    root: Memory
    default_scope: str
    path: str
    fields: Mapping[str, str]
    reads: tuple[str, ...] = ()

    @property
    def scope(self) -> str:
        return self.fields.get("scope") or self.default_scope

    @property
    def shared(self) -> list[str]:
        """The other scopes that this one reads."""
        return [name for name in self.reads if name != self.scope]

    @property
    def memory(self) -> Memory:
        return self.root.scope(self.scope, reads=self.reads)

    def text(self, name: str) -> str | None:
        """Return a field, or None if it was left empty."""
        value = self.fields.get(name, "")
        return value.replace("\r\n", "\n") if value.strip() else None

    def filled(self, *names: str) -> bool:
        return any(map(self.text, names))

    def number(self, name: str, default: int, *, least: int = 1) -> int:
        typed = self.text(name)
        if typed is None:
            return default
        digits = "".join(typed.replace(",", "").split())
        if not (digits.isdecimal() and len(digits) < 10 and int(digits) >= least):
            raise InvalidInput(
                f"The {name} must be a whole number from {least} to 999,999,999, "
                f"not {validation.brief(typed)}."
            )
        return int(digits)

    def moment(self, name: str, label: str) -> datetime | None:
        """Return a field as a time. A day, such as "today", stands for its start."""
        typed = self.text(name)
        if typed is None:
            return None
        days_ago = _DAYS_AGO.get(typed.strip().lower())
        if days_ago is None:
            return times.to_utc(typed, f"“{label}”")
        return datetime.combine(times.now().date() - timedelta(days=days_ago), time.min, UTC)

    def conversation(self, name: str) -> Conversation:
        """Return the conversation that a field names."""
        id = self.fields.get(name, "")
        if id not in self.memory.conversations():
            raise NotFound(f"This scope has no conversation called {validation.brief(id)}.")
        return self.memory.conversation(id)

    def records(self, ids: Iterable[str]) -> Iterator[Record]:
        """Yield these records, apart from any that an agent has forgotten meanwhile."""
        memory = self.memory
        for id in ids:
            try:
                yield memory.get(id)
            except NotFound:
                continue

    def link(self, path: str, **fields: object) -> str:
        """Return the address of a page in this scope, or in the `scope` among the fields."""
        given = {"scope": fields.pop("scope", None) or self.scope, **fields}
        kept = {name: value for name, value in given.items() if value is not None}
        return f"{path}?{urlencode(kept, errors='replace')}"

    def here(self, **changed: object) -> str:
        """Return the address of this page with some fields changed, or with None removed."""
        kept = {name: value for name, value in self.fields.items() if name not in ("path", "self")}
        return self.link(self.path, **{**kept, "done": None, **changed})


@attrs.frozen
class Paging:
    """The page `number`, counted from 1, of `total` things shown `size` at a time.

    `field` is the name of that number in the address, for a page that has several lists.
    """

    number: int
    size: int
    total: int
    field: str

    @classmethod
    def of(
        cls, visit: Visit, total: int, *, size: int = PAGE, showing: int = 0, field: str = "page"
    ) -> "Paging":
        """Return the page that was asked for, or else the one with the thing at `showing`."""
        paging = cls(max(showing, 0) // size + 1, size, total, field)
        wanted = paging.last if visit.text(field) == LAST else visit.number(field, paging.number)
        return attrs.evolve(paging, number=min(wanted, paging.last))

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))

    @property
    def window(self) -> slice:
        return slice((self.number - 1) * self.size, self.number * self.size)
