import pytest

from lossless_memory.text import sameness

SENSES = [
    sameness.verbatim,
    sameness.ignoring_style,
    sameness.ignoring_whitespace,
    sameness.ignoring_case,
    sameness.ignoring_punctuation,
]


@pytest.mark.parametrize(
    ("first", "second", "same_in"),
    [
        (" Tea\n", "Tea", "verbatim style whitespace case punctuation"),
        ("Likes  tea.", "likes tea", "style punctuation"),
        ("5 mW", "5 MW", "case punctuation"),
        ("a b", "ab", "whitespace"),
        ("Yes, tea!", "yes tea", "punctuation"),
        ("1.5", "15", ""),
    ],
)
def test_each_sense_ignores_what_its_name_says(first, second, same_in):
    same = [sense.__name__ for sense in SENSES if sense(first) == sense(second)]
    assert [name.removeprefix("ignoring_") for name in same] == same_in.split()
