"""Regular expressions that cost nothing until they are used."""

import re
from typing import Any, cast


def lazy_re(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`, on first use. Compiling them all at import would slow every command."""
    return cast(re.Pattern[str], _LazyPattern(pattern, flags))


class _LazyPattern:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, attribute)
        return attribute
