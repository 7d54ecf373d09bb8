"""One request to the viewer: what was typed, and the scope that it is about."""

from collections.abc import Mapping
from urllib.parse import urlencode

import attrs

from lossless_memory import InvalidInput, Memory
from lossless_memory.adapter import validation


@attrs.frozen
class Visit:
    """`fields` are those of the address or of the posted form. `root` is the memory served."""

    root: Memory
    default_scope: str
    path: str
    fields: Mapping[str, str]

    @property
    def scope(self) -> str:
        return self.fields.get("scope") or self.default_scope

    @property
    def memory(self) -> Memory:
        return self.root.scope(self.scope)

    def text(self, name: str) -> str | None:
        """Return a field, or None if it was left empty."""
        value = self.fields.get(name, "")
        return value.replace("\r\n", "\n") if value.strip() else None

    def filled(self, *names: str) -> bool:
        return any(map(self.text, names))

    def number(self, name: str, default: int, *, least: int = 1) -> int:
        if (typed := self.text(name)) is None:
            return default
        try:
            number = int(typed.replace(",", ""))
        except ValueError:
            raise InvalidInput(
                f"The {name} must be a whole number, not {validation.brief(typed)}."
            ) from None
        return validation.integer(number, f"The {name}", least=least, most=10**9)

    def link(self, path: str, **fields: object) -> str:
        """Return the address of a page in this scope."""
        given = {"scope": self.scope, **fields}.items()
        return f"{path}?{urlencode({k: v for k, v in given if v is not None}, errors='replace')}"

    def here(self, **changed: object) -> str:
        """Return the address of this page with some fields changed, or with None removed."""
        kept = {name: value for name, value in self.fields.items() if name not in ("path", "self")}
        return self.link(self.path, **{**kept, "done": None, **changed})


@attrs.frozen
class Paging:
    """The page `number`, counted from 1, of `total` things shown `size` at a time."""

    number: int
    size: int
    total: int

    @classmethod
    def of(cls, visit: Visit, size: int, total: int, *, showing: int = 0) -> "Paging":
        """Return the page that was asked for, or else the one with the thing at `showing`."""
        wanted = cls(visit.number("page", max(showing, 0) // size + 1), size, total)
        return attrs.evolve(wanted, number=min(wanted.number, wanted.last))

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))

    @property
    def window(self) -> slice:
        return slice((self.number - 1) * self.size, self.number * self.size)
