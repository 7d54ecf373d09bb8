"""Each limit is as docs/limits.md states it: input at the limit works, and past it is refused."""

from functools import reduce

import pytest

from lossless_memory import InvalidInput
from lossless_memory.text import textfiles, validation
from tests.manual.pages import ROOT, prose
from tests.support import user

LIMITS = {
    name: value
    for module in (validation, textfiles)
    for name, value in vars(module).items()
    if name.startswith("MAX_")
}


def nested(levels):
    return user("x", data=reduce(lambda inner, _: [inner], range(levels - 1), 0))


CALLS = {
    "MAX_NESTING": lambda memory, n: memory.conversation("chat").append(nested(n)),
    "MAX_QUERY_CHARS": lambda memory, n: memory.recall("x" * n),
    "MAX_K": lambda memory, n: memory.recall("x", k=n),
    "MAX_NAME_CHARS": lambda memory, n: memory.conversation("x" * n).append(user("x")),
}
TOO_SLOW_AT_THE_LIMIT = {
    "MAX_RECORD_CHARS": lambda memory, n: memory.conversation("chat").append(user("x" * n)),
    "MAX_BATCH": lambda memory, n: memory.conversation("chat").extend([user("x")] * n),
}


@pytest.mark.parametrize("name", LIMITS)
def test_the_page_states_the_limit(name):
    assert f"| {LIMITS[name]:,} " in prose(ROOT / "docs" / "limits.md")


@pytest.mark.parametrize("name", CALLS | TOO_SLOW_AT_THE_LIMIT)
def test_past_a_limit_the_error_names_it_and_nothing_is_stored(memory, name):
    with pytest.raises(InvalidInput, match=f"{LIMITS[name]:,}"):
        (CALLS | TOO_SLOW_AT_THE_LIMIT)[name](memory, LIMITS[name] + 1)
    assert memory.scopes() == []


@pytest.mark.parametrize("name", CALLS)
def test_input_at_the_limit_is_taken(memory, name):
    assert CALLS[name](memory, LIMITS[name]) is not None
