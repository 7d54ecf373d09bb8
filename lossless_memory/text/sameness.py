"""When two texts are the same, from the strictest sense to the loosest.

Each function returns what the texts share in that sense, so compare or hash its results.
"""

import hashlib

from lossless_memory.text import words
from lossless_memory.text.patterns import lazy_re

_PLAIN_WORD = lazy_re(r"[^\W\d_]+(?:['’]\w+)?,?")
_PUNCTUATION = lazy_re(r"(?<![.,;:!?…])[.,;:!?…]++(?= |$)|[。，！？]")


def verbatim(text: str) -> str:
    """Ignore only outer whitespace, and how accents are encoded."""
    return words.normalize("NFC", text.strip())


def ignoring_style(text: str) -> str:
    """Ignore spacing, a final full stop and the capitals of plain words. The meaning is the same.

    Case is kept where it may carry meaning, as in `mW` or a path, and so is the layout of code.
    """
    text = verbatim(text).rstrip(".!。").rstrip()
    if "\n" in text:
        return text
    if text.isupper():
        text = text.lower()
    return " ".join(word.lower() if _is_capitalised(word) else word for word in text.split())


def ignoring_whitespace(text: str) -> str:
    """Ignore all whitespace, as hosts and formats change it when they join texts."""
    return "".join(text.split())


def ignoring_case(text: str) -> str:
    """Ignore spacing, case and accents, as a search for a phrase does."""
    return " ".join(words.fold(text).split())


def ignoring_punctuation(text: str) -> str:
    """Ignore spacing, case and punctuation. It may order results, but must not merge records."""
    spaced = " ".join(text.casefold().split())
    return " ".join(_PUNCTUATION.sub("", spaced).split()) or text


def digest(text: str, size: int) -> bytes:
    """Return a hash of `size` bytes that is the same in every process."""
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=size).digest()


def _is_capitalised(word: str) -> bool:
    """Tell whether a word is only letters, and its one capital is the first."""
    return not word.islower() and word[1:] == word[1:].lower() and bool(_PLAIN_WORD.fullmatch(word))
