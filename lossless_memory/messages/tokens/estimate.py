"""Counting tokens without a tokenizer, and cutting text to a number of them."""

import string

from lossless_memory.protocols import CountTokens

_LETTERS = string.ascii_letters.encode()
_CHARS_PER_TOKEN = 4


def _table(classes: dict[bytes, bytes]) -> bytes:
    """Return a `bytes.translate` table that maps each byte to its class, or to a dot."""
    found = {byte: name[0] for name, members in classes.items() for byte in members}
    return bytes(found.get(byte, ord(".")) for byte in range(256))


# Outside ASCII, the first byte of a character's UTF-8 tells its script well enough.
_KINDS = _table(
    {
        b"a": string.ascii_lowercase.encode(),
        b"A": string.ascii_uppercase.encode(),
        b"0": string.digits.encode(),
        b" ": b" ",
        b"~": bytes(range(0x80, 0xC0)),  # The rest of a character.
        b"2": bytes(range(0xC0, 0xE0)),
        b"c": b"\xd0\xd1",  # Cyrillic.
        b"3": bytes(range(0xE0, 0xF0)),
        b"k": b"\xe3",  # Kana.
        b"h": bytes(range(0xE4, 0xEA)),  # Han.
        b"4": bytes(range(0xF0, 0x100)),  # Emoji.
    }
)
_WORDS = _table({b"w": _LETTERS})
_SOUNDS = _table({b"c": _LETTERS, b"v": b"aeiouyAEIOUY"})

_LOWER_CASE = bytes(range(256)).lower()
# German words split into far more tokens than English ones of the same length. These spellings
# are rare in English, so each pays for the words around it. "Which" and "being" are taken back.
_GERMAN = dict.fromkeys(
    (b"ich", b"ein", b"cht", b"eit", b" zu", b" und ", b" die ", b" der ", b" ist "), 36
) | {b"hich": -36, b"bein": -36}

# What each byte pattern costs, in tenths of a token. benchmarks/quality/tokens.py checks it.
_COSTS = (
    (_LOWER_CASE, _GERMAN),
    (_WORDS, {b".w": 10, b"w" * 6: 4, b"w" * 9: 10, b"w" * 14: 20}),
    (_SOUNDS, {b"cccc": 10, b"vvv": 5}),  # Unpronounceable runs split into more tokens.
    (_KINDS, {b".": 10, b"0": 10, b" 0": 10, b"  ": 15, b"AA": 8, b"aA": 12, b"0a": 4}),
    (_KINDS, {b"2": 20, b"c": 13, b"3": 30, b"k": 16, b"h": 25, b"4": 36, b"~ ": 3}),
)


def estimate_tokens(text: str) -> int:
    """Return a count that errs high for prose, code, JSON, CJK and emoji.

    It counts patterns, such as word starts, long words and changes of case, so it runs at the speed
    of `bytes.count`. Every digit costs the same, and a longer text never costs less.
    """
    data = b" " + text.encode("utf-8", "surrogatepass")
    tenths = 0
    for table, costs in _COSTS[:-1] if text.isascii() else _COSTS:
        count = data.translate(table).count
        for shape, cost in costs.items():
            tenths += cost * count(shape)
    return max((tenths + 9) // 10, 1) if text else 0


def clip(text: str, tokens: int, count: CountTokens) -> str:
    """Return the longest prefix that fits `tokens`, ending with a whole word where it can.

    The work depends on the size of the prefix, not on that of the text.
    """
    fits, over = 0, max(tokens, 1) * _CHARS_PER_TOKEN
    while count(text[:over]) <= tokens:
        if over >= len(text):
            return text
        fits, over = over, over * 2
    over = min(over, len(text))
    while over - fits > 1:
        middle = (fits + over) // 2
        fits, over = (middle, over) if count(text[:middle]) <= tokens else (fits, middle)
    space = max(text.rfind(gap, max(fits - 40, fits // 2), fits + 1) for gap in " \n\t")
    whole = text[: max(space, 0)].rstrip()
    # Under a real tokenizer, a shorter text can cost more.
    return whole if whole and count(whole) <= tokens else text[:fits]
