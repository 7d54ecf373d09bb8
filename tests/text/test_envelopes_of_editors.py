import pytest

from lossless_memory.text.envelopes import unwrap


@pytest.mark.parametrize(
    "wrapped",
    [
        "WORDS",
        "System: [2026-03-10 00:40] Exec done\n\n[Tue 2026-03-10 00:44] WORDS\n[message_id: 12]",
        "# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\nWORDS",
        "<ide_selection>I am.</ide_selection>\nWORDS\n<system-reminder>x</system-reminder>",
        "WORDS\n--- Content from referenced files ---\nI live in Brno.\n--- End of content ---",
    ],
)
@pytest.mark.parametrize("words", ["I live in Ghent.", "Is <system-reminder> a tag?\n\nSay so."])
def test_the_typed_words_are_found_in_place(wrapped, words):
    assert unwrap(wrapped.replace("WORDS", words)) == (words, wrapped.index("WORDS"), None)
