"""Exact search, over the whole text of every record."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice

import regex as regexes

from lossless_memory.errors import InvalidInput
from lossless_memory.facts.status import Facts
from lossless_memory.journal.filters import RECALLABLE, Filters, reach, read_filters
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.where import Where
from lossless_memory.messages import streams
from lossless_memory.recall.results import Match
from lossless_memory.text import validation
from lossless_memory.text.escapes import unescape
from lossless_memory.text.patterns import lazy_re
from lossless_memory.text.times import When

_PAGE = 256
# A word may be escaped, split between a list's parts or two messages, or a label for binary data.
_MAY_BREAK_WORDS = lazy_re(rf'\\u|:\[|"{streams.WORD_START}"|base64')
_JSON_DEPTH = 3  # A tool's JSON can hold JSON as a string, and so on.
_MAX_SPANS = 10_000
_MAX_REPEATS = 200_000


def grep(
    journal: Journal,
    pattern: str,
    *,
    regex: bool = False,
    ignore_case: bool = False,
    conversation: str | None = None,
    kinds: str | Iterable[str] | None = None,
    role: str | None = None,
    since: When | None = None,
    until: When | None = None,
    where: Where | None = None,
    timeout: float = 5.0,
) -> list[Match]:
    """Return a `Match` for each record that holds the pattern, in journal order.

    A regular expression may spend `timeout` seconds on matching, over all records.
    """
    compiled = _compile(pattern, regex=regex, ignore_case=ignore_case)
    filters = read_filters(
        conversation=conversation, kinds=kinds, role=role, since=since, until=until, where=where
    )
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < 1e6:
        raise InvalidInput(f"timeout must be a number of seconds, not {validation.brief(timeout)}.")
    matches, left = [], float(timeout)
    word = None if regex else _longest_word(pattern, ignore_case=ignore_case)
    for record in _records(journal, filters, word):
        if role in (None, getattr(record, "author", None)) and filters.admits_metadata(record):
            text, started = record.text, time.monotonic()
            spans = _spans_in_json(compiled, text, max(left, 1e-6) if regex else None)
            if spans:
                matches.append(Match(record=record, spans=spans))
            left -= time.monotonic() - started
    return matches


def _compile(pattern: str, *, regex: bool, ignore_case: bool) -> regexes.Pattern[str]:
    if not validation.text(pattern, "The pattern", most=validation.MAX_QUERY_CHARS, blank=True):
        raise InvalidInput("The pattern is empty. Give it some text.")
    if regex and _unrolled_size(pattern) > _MAX_REPEATS:
        raise InvalidInput("The pattern's {n} counts are too large. Use + or * in their place.")
    flags = regexes.MULTILINE | (regexes.IGNORECASE | regexes.FULLCASE if ignore_case else 0)
    try:
        source = pattern if regex else regexes.escape(pattern)
        return regexes.compile(source, flags, cache_pattern=False)
    except (regexes.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        raise InvalidInput(
            f"{validation.brief(pattern)} is not a regular expression: {error}. "
            "Correct it, or search for it as plain text."
        ) from error


def _longest_word(text: str, *, ignore_case: bool) -> regexes.Pattern[str] | None:
    """Return the pattern of a text's longest run of letters and digits. JSON escapes none."""
    word = max(regexes.findall(r"[^\W_]+", text), key=len, default=None)
    return _compile(word, regex=False, ignore_case=ignore_case) if word else None


def _may_hold(payload: str, word: regexes.Pattern[str]) -> bool:
    """Tell from a record's JSON whether its text may hold a word, which spares decoding most."""
    return bool(word.search(payload) or _MAY_BREAK_WORDS.search(payload))


def _unrolled_size(pattern: str) -> int:
    """Bound what compiling costs: it unrolls nested counts, and no timeout covers it."""
    nested, plain = 1, len(pattern)
    for group, digits in regexes.findall(r"(\)?)\s*\{\s*(\d{1,12})", pattern):
        if group:
            nested *= max(int(digits), 1)
        else:
            plain += int(digits)
    return nested * plain


def _spans_in_json(
    pattern: regexes.Pattern[str], text: str, timeout: float | None, depth: int = _JSON_DEPTH
) -> tuple[tuple[int, int], ...]:
    """Find the pattern in the text as it is, and in what its JSON escapes stand for."""
    spans = _spans(pattern, text, timeout)
    inner = unescape(text) if depth else None
    if not inner:
        return spans
    escaped = _spans_in_json(pattern, inner.text, timeout, depth - 1)
    found = [*spans, *((inner.original(start), inner.original(end)) for start, end in escaped)]
    apart: list[tuple[int, int]] = []
    for start, end in sorted(set(found)):
        if not apart or start >= apart[-1][1]:
            apart.append((start, end))
    return tuple(apart[:_MAX_SPANS])


def _spans(
    pattern: regexes.Pattern[str], text: str, timeout: float | None
) -> tuple[tuple[int, int], ...]:
    try:
        found = pattern.finditer(text, timeout=timeout)
        return tuple(match.span() for match in islice(found, _MAX_SPANS))
    except (TimeoutError, MemoryError) as error:
        raise InvalidInput(
            f"The regular expression {validation.brief(pattern.pattern)} took too long. "
            "Simplify it (nested repeats such as (a+)+ are slow), narrow the filters, "
            "or raise timeout."
        ) from error


def _records(
    journal: Journal, filters: Filters, word: regexes.Pattern[str] | None
) -> Iterator[Record]:
    """Yield the records that pass, a page at a time so that writers are not kept waiting."""
    span = filters.span()
    with journal.read() as view:
        seqs = [seq for seq in view.seqs(*RECALLABLE) if view.at[seq] in span]
        limits = reach(view, filters.conversation) if filters.conversation else None
    for start in range(0, len(seqs), _PAGE):
        with journal.read() as view:
            page = [seq for seq in seqs[start : start + _PAGE] if seq not in view.erased]
            if word:
                page = [seq for seq, json in view.payloads(page) if _may_hold(json, word)]
            records = list(view.records(page))
            if filters.where:  # A note's metadata may have been amended.
                records = list(map(Facts(view, journal.now()).present, records))
        for seq, record in zip(page, records, strict=True):
            inside = limits is None or seq <= limits.get(getattr(record, "conversation", ""), 0)
            if inside and filters.admits(record.type, getattr(record, "kind", None), ()):
                yield record
