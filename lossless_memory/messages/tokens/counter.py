"""The token counter that a memory uses: the user's or the estimate, checked and cached."""

from lossless_memory.errors import InvalidInput
from lossless_memory.messages.content import well_formed
from lossless_memory.messages.tokens.estimate import estimate_tokens
from lossless_memory.protocols import CountTokens
from lossless_memory.text import validation

_CACHED_COUNTS = 50_000


def token_counter(given: CountTokens | None) -> CountTokens:
    """Return a counter that caches its counts, since each context asks about the same texts."""
    if given is not None and not callable(given):
        raise InvalidInput("count_tokens must be a function from a string to a number of tokens.")
    measure = given or estimate_tokens
    # By length and hash, so that no text is kept alive. A cache of `cachetools` is slower to read.
    counts: dict[tuple[int, int], int] = {}

    def count(text: str) -> int:
        key = len(text), hash(text)
        tokens = counts.get(key)
        if tokens is None:
            tokens = validation.integer(measure(well_formed(text)), "count_tokens' result", least=0)
            if len(counts) >= _CACHED_COUNTS:
                counts.clear()
            counts[key] = tokens
        return tokens

    return count
