"""Turning text into index terms, in any script."""

import functools
import hashlib
import threading
import unicodedata
from collections.abc import Iterator, Set
from itertools import chain, pairwise
from typing import Literal

import regex

from lossless_memory.text import english, validation

TERM_BITS = 35

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
# Soft hyphens, joiners and marks of direction. They are inside a word, and no part of its spelling.
_INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
_WORD = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}][[\p{{L}}\p{{N}}\p{{M}}{_INVISIBLE}]--{_UNSPACED}]*"
_TOKEN = regex.compile(
    rf"(?P<unspaced>{_UNSPACED}[{_UNSPACED}{_INVISIBLE}]*)"
    rf"|(?P<word>{_WORD}(?:[-_./:@'’]{_WORD})*(?:\+\+|#(?!\w))?)"
    r"|\p{Regional_Indicator}{2}|\p{Extended_Pictographic}",
    regex.VERSION1,
)
_JOINER = regex.compile(r"([-_./:@])")
_HUMP = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})")
_JSON_ESCAPE = regex.compile(r"\\(?:u([0-9a-fA-F]{4})|[nt](?![a-z]))")
_ACCENTS = range(0x300, 0x370)
_VOWEL_MARKS = [n for n in range(0x591, 0x700) if unicodedata.combining(chr(n))]  # Hebrew, Arabic.
_TATWEEL = "\u0640"  # It only stretches an Arabic word.
_PLAIN = dict.fromkeys([*_ACCENTS, *_VOWEL_MARKS]) | str.maketrans(
    "øłđı’ٱ", "oldi'ا", _INVISIBLE + _TATWEEL
)
# Normalizing sorts each run of marks in quadratic time, and no script needs more than a few.
_LONG_RUN_OF_MARKS = regex.compile(r"[\p{M}\uff9e\uff9f]{30}")
_CACHED_CHARS = 40


def term(key: str) -> int:
    """Return the number under which the index files a word."""
    digest = hashlib.blake2b(key.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> (64 - TERM_BITS)


def fold(text: str) -> str:
    """Remove the differences of case, accent, vowel marks and width."""
    if text.isascii():
        return text.lower()
    return normalize("NFC", normalize("NFKD", text).casefold().translate(_PLAIN))


def normalize(form: Literal["NFC", "NFKD"], text: str) -> str:
    """Like `unicodedata.normalize`, in linear time: a joiner breaks up a long run of marks."""
    if text.isascii():
        return text
    return unicodedata.normalize(form, _LONG_RUN_OF_MARKS.sub("\\g<0>\u034f", text))


def words(text: str) -> Iterator[str]:
    """Yield a text's folded words. An identifier gives itself and its parts."""
    if "\\" in text:  # Tool calls and their results are often JSON.
        text = _JSON_ESCAPE.sub(lambda found: chr(int(found[1] or "20", 16)), text)
    for token in _TOKEN.finditer(text):
        if token["word"]:
            yield from filter(None, _forms(token[0]))
        elif token["unspaced"]:  # With no spaces to go by, each character and each pair is a word.
            run = fold(token[0])
            yield from run
            yield from map("".join, pairwise(run))
        else:
            yield token[0]


def _forms(token: str) -> Iterator[str]:
    whole = fold(token).removesuffix("'s")
    yield whole
    parts = _JOINER.split(token)
    if len(parts) > 3:  # So that `edge-cache` is found as such within `src/edge-cache.py`.
        yield from (fold("".join(parts[n : n + 3])) for n in range(0, len(parts) - 2, 2))
    for part in parts[::2]:
        if len(parts) > 1:
            yield fold(part).removesuffix("'s")
        humps = _HUMP.split(part)
        if len(humps) > 1:
            yield from (fold(hump).removesuffix("'s") for hump in humps)
    article, _, elided = whole.partition("'")
    if len(article) <= 2 < len(elided):
        yield elided  # l'hôtel, O'Brien


class Analyzer:
    """Makes terms of words, by one language's stemmer. Threads may share it."""

    def __init__(self, language: str) -> None:
        import Stemmer

        languages = (*Stemmer.algorithms(), "none")
        self.language = validation.choice(language.lower(), "recall.language", languages)
        self._stemmer = None if self.language == "none" else Stemmer.Stemmer(self.language, 0)
        self._irregular = english.IRREGULAR if self.language == "english" else {}
        self.stop_words = english.STOP_WORDS if self.language == "english" else frozenset()
        self._lock = threading.Lock()
        # Most of any text is a few thousand common chunks, so this saves nearly all the work.
        self._cached = functools.lru_cache(2**16)(self._analyze)
        self.term = functools.lru_cache(2**12)(self._term)
        self.vague = frozenset(map(self.term, english.VAGUE))
        self.first_person = frozenset(map(self.term, english.FIRST_PERSON))

    def words(self, text: str) -> Iterator[str]:
        """Like the function of this name, but quick for the plain words of a query."""
        for chunk in text.split():
            plain = chunk.rstrip("?.,")
            if plain.isascii() and plain.isalpha() and (len(plain) == 1 or plain[1:].islower()):
                yield plain.lower()
            else:
                yield from words(chunk)

    def terms(self, text: str) -> list[int]:
        """Return the terms of a text, repeats included."""
        cached, analyze = self._cached, self._analyze
        chunks = [cached(c) if len(c) <= _CACHED_CHARS else analyze(c) for c in text.split()]
        return list(chain.from_iterable(chunks))

    def spans(self, wanted: Set[int], text: str) -> list[tuple[int, int]]:
        """Return where a text has any of the wanted terms."""
        found: list[tuple[int, int]] = []
        for token in _TOKEN.finditer(text):
            pieces = [token.span()]
            if token["unspaced"]:  # A script without spaces is matched by the character.
                pieces = [(n, n + 1) for n in range(*token.span())]
            for start, end in pieces:
                if wanted.isdisjoint(self.terms(text[start:end])):
                    continue
                if found and found[-1][1] == start:
                    found[-1] = (found[-1][0], end)
                else:
                    found.append((start, end))
        return found

    def _analyze(self, chunk: str) -> tuple[int, ...]:
        return tuple(map(self.term, words(chunk)))

    def _term(self, word: str) -> int:
        word = self._irregular.get(word, word)
        if self._stemmer and word.isalpha():
            with self._lock:
                word = self._stemmer.stemWord(word)
        return term(word)


analyzer = functools.cache(Analyzer)
