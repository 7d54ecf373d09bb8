"""Finding the names and numbers in a model's text that its source does not have."""

import re
from collections.abc import Iterator
from datetime import date

from lossless_memory.text import dates, english
from lossless_memory.text.patterns import lazy_re
from lossless_memory.text.words import fold, words

_NUMBER = lazy_re(r"\d+(?:[,.]\d+)*")
_THOUSANDS = lazy_re(r"\b(\d+(?:\.\d+)?) ?(?:k|grand|thousand)\b")
_SPELLED_TENS = lazy_re(rf"\b({'|'.join(english.TENS)})[ -]([a-z]+)")
_YEAR = lazy_re(r"\b(?:19|20)\d\d\b")
_DAY_OF_ANY_MONTH = lazy_re(r"\b[0-3]?\d\.? (?:de )?[^\W\d]{3,10} (?:de )?(\d{4})\b")
_LIST_NUMBER = lazy_re(r"^[ \t]*\d+[.)] |\(\d\)", re.MULTILINE)
_HEADING = lazy_re(
    r"^[ \t]*(?:#+ .*|[-*\d. ]*\*\*[^*\n]+\*\*|[-\d. ]*[A-Z]\w+(?: \w+){1,3}:)", re.MULTILINE
)
_WORD = lazy_re(
    r"(?P<opens>(?:^|[.!?:;|•\"“(]|\s[-–—]\s)[\W_]{0,9}?)?(?P<word>[^\W\d_]+)", re.MULTILINE
)
_PERSON_ACTS = lazy_re(
    r"['’]s\b| (?:said|says|told|asked|met|wants|wanted|lives|bought|paid|married|likes|owns)\b"
)
_LONG_NAME = lazy_re(r"\b[A-Z][a-z]+(?: [A-Z][a-z]+)+")
_ROLES = frozenset({"user", "assistant", "agent", "customer", "client", "team", "tool", "system"})
_GERMAN = frozenset({"der", "das", "und", "nicht", "ist", "ein", "eine", "mit", "für", "von"})
_SHARED_START = 4  # Letters, so that "Portugal" bears out "Portuguese".
_LONGEST_ACRONYM = 3  # Models bring their own, such as "ID" and "USD".


def unsupported(text: str, source: str) -> list[str]:
    """Return the names and numbers in `text` that are not in `source`.

    A date near one of the source's years passes, since models are asked to work such dates out.
    """
    return [*_unknown_names(text, source), *_unknown_numbers(text, source)]


def names(text: str) -> Iterator[str]:
    """Yield the words that a capital marks as names. In German, no capital does."""
    if len(_GERMAN.intersection(text.lower().split())) > 1:
        return
    text = _HEADING.sub("", text)
    for found in _WORD.finditer(text):
        word = found["word"]
        if not word[0].isupper() or word.lower() in english.COMMON or word.lower() in _ROLES:
            continue
        if word.isupper() and len(word) <= _LONGEST_ACRONYM:
            continue
        # Any word has a capital at the start of a sentence, so there the next word must tell.
        if found["opens"] is None or _PERSON_ACTS.match(text, found.end()):
            yield word


def numbers(text: str) -> set[str]:
    """Return a text's numbers in one spelling: "1,200.00" is "1200"."""
    return {_plain(number) for number in _NUMBER.findall(text)}


def _unknown_names(text: str, source: str) -> list[str]:
    said = set(words(re.sub(r"[\d'’]", " ", source)))
    for name in _LONG_NAME.findall(text):  # A source's "sf" bears out "San Francisco".
        initials = "".join(word[0] for word in name.lower().split())
        if initials in said and initials not in english.STOP_WORDS:
            said.update(words(name))
    starts = {word[:length] for word in said for length in (_SHARED_START - 1, _SHARED_START)}
    return [name for name in names(text) if _start(name) not in starts]


def _start(name: str) -> str:
    """Return the part of a name that stays as it is inflected."""
    return fold(name)[: _SHARED_START if len(name) > _SHARED_START else _SHARED_START - 1]


def _unknown_numbers(text: str, source: str) -> list[str]:
    years = {int(year) for year in _YEAR.findall(source)}
    stated = _LIST_NUMBER.sub(" ", _without_dates(text.lower(), years))
    return sorted(numbers(stated) - _all_numbers(source.lower(), years))


def _without_dates(text: str, years: set[int]) -> str:
    if not years:
        return text
    for (start, end), period in list(dates.find(text, date(max(years), 6, 15))):
        if min(years) - 1 <= period.first.year <= max(years) + 1:
            text = text[:start] + " " * (end - start) + text[end:]
    # In other languages, the form of a date must do: "7 mars 2024".
    return _DAY_OF_ANY_MONTH.sub(lambda found: " " if int(found[1]) in years else found[0], text)


def _all_numbers(source: str, years: set[int]) -> set[str]:
    """Return each number that a lower-case source gives, in digits, in parts or in words."""
    found = numbers(source) | {_plain(digits) for digits in re.findall(r"\d+", source)}
    spelled = english.NUMBERS | english.ORDINALS | {"dozen": 12, "hundred": 100, "thousand": 1000}
    values = [spelled[word] for word in re.findall("[a-z]+", source) if word in spelled]
    for tens, unit in _SPELLED_TENS.findall(source):
        values.append(english.TENS[tens] + spelled.get(unit, 0))
    values += [round(float(count[:12]) * 1000) for count in _THOUSANDS.findall(source)]
    values += [year + step for year in years for step in (-1, 1)]
    return found | set(map(str, values))


def _plain(number: str) -> str:
    whole = re.sub(r"[.,]0{1,2}$", "", number)
    return re.sub(r"[.,](?=\d{3}(?!\d))", "", whole).replace(",", ".").lstrip("0") or "0"
