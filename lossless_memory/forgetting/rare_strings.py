"""The strings in a text that nobody writes by chance: tokens, passwords, numbers and addresses."""

from collections.abc import Iterator

from lossless_memory.text.patterns import lazy_re

_CANDIDATE = lazy_re(r"[A-Za-z\d][A-Za-z\d_+!@#$%^&*.-]{6,200}[A-Za-z\d]")
_LETTER_MEETS_DIGIT = lazy_re(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])")
_NUMBER_OR_ADDRESS = lazy_re(r"\d{9}|\w@[\w-]+\.\w")
_LONG_RUN = lazy_re(r"[A-Za-z\d]{24}")
_DATE = lazy_re(r"\d{4}-\d\d-\d\d")


def rare_strings(text: str) -> Iterator[str]:
    """Yield those that mix letters with several digits, and long numbers and mail addresses."""
    for found in dict.fromkeys(_CANDIDATE.findall(text)):
        digits = sum(map(str.isdigit, found))
        is_mixed = digits >= 3 and any(map(str.isalpha, found)) and not _DATE.search(found)
        if is_mixed or is_unmistakable(found):
            yield found


def is_unmistakable(string: str) -> bool:
    """Tell a token from a string like `python3.11.4` or `ABC-1234`, which may name a subject."""
    looks_random = len(_LETTER_MEETS_DIGIT.findall(string)) >= 3
    return looks_random or bool(_NUMBER_OR_ADDRESS.search(string) or _LONG_RUN.search(string))
