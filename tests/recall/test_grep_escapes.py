"""grep finds text that a tool's JSON holds as escapes."""

import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Memory
from tests.support import calling, result, user


def test_escaped_text_is_found_in_results_and_arguments(url):
    row = json.dumps({"name": "Jürgen Groß", "city": "東京"})
    with Memory.open(url, embedder=None) as memory:
        memory.conversation("chat").extend([calling("a", arguments=row), result("a", row)])
        for match in [*memory.grep("Jürgen"), *memory.grep("JÜR.EN", regex=True, ignore_case=True)]:
            assert match.record.text[match.start : match.end] == "J\\u00fcrgen"
        assert [len(memory.grep(text)) for text in ("Jürgen", "東京", "u00fc", "京東")] == [
            2,
            2,
            2,
            0,
        ]


@settings(max_examples=30)
@given(st.text(st.sampled_from('aü😀"\\/\n'), min_size=1, max_size=6), st.integers(1, 3))
def test_any_text_is_found_once_under_any_nesting(words, depth):
    text = wanted = f"<{words}>"
    for _ in range(depth):
        text = json.dumps({"row": text})
    with Memory.open("memory://", embedder=None) as memory:
        memory.conversation("chat").append(result("a", text))
        (match,) = memory.grep(wanted)
        assert match.spans == ((text.index("<"), text.index(">") + 1),)


@settings(max_examples=60)
@given(st.lists(st.text('aAsß ü"\n-1', min_size=1, max_size=6), min_size=1, max_size=4), st.data())
def test_plain_text_finds_what_the_same_regular_expression_finds(pieces, data):
    whole = "".join(pieces)
    wanted, ignore_case = whole[data.draw(st.slices(len(whole)))] or whole, data.draw(st.booleans())
    streamed = {"role": "model", "parts": [{"text": piece} for piece in pieces]}
    with Memory.open("memory://", embedder=None) as memory:
        said = [user(f"{whole}."), user(f"{whole.upper()}."), streamed]
        memory.conversation("chat").extend([*said, result("a", json.dumps(whole))])
        expected = memory.grep(re.escape(wanted), regex=True, ignore_case=ignore_case)
        assert memory.grep(wanted, ignore_case=ignore_case) == expected
