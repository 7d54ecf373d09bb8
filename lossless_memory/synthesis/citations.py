"""Checking a model's citations against the records that it was shown."""

import re
from collections.abc import Container, Iterable, Mapping, Set

from lossless_memory.context.summarizers import salience
from lossless_memory.journal.records.base import ID_PATTERN

_PREFIX = r"(?:msg|note|src|sum|syn|edn)_"
_NEARLY_AN_ID = rf"{_PREFIX}\d{{10,}}"
_ANY_ID = rf"(?:{_PREFIX}\w+|{ID_PATTERN})"


def _list_of(id: str) -> str:
    return rf"\^?`?{id}`?(?:(?:[,;] ?| )`?{id}`?)*+"


# Models garble ids and make them up, so in square brackets all that is shaped like one counts.
# Elsewhere it takes the digits too: `print(msg_text)`, `rows[src_index]` and `sum_1` are text.
_CITATION = re.compile(
    rf"( ?)(?:(?<!\w)\[{_list_of(_ANY_ID)}\]|[\[(]{_list_of(_NEARLY_AN_ID)}[\])]"
    rf"|\b{_NEARLY_AN_ID}\b)"
)
_ID = re.compile(_ANY_ID)


def cited(text: str) -> tuple[str, ...]:
    """Return all that a text gives as ids, real or not."""
    found = (id for citation in _CITATION.finditer(text) for id in _ID.findall(citation[0]))
    return tuple(dict.fromkeys(found))


def keep_only(text: str, ids: Container[str] = ()) -> str:
    """Drop every citation but those of `ids`."""

    def filtered(citation: re.Match[str]) -> str:
        given = _ID.findall(citation[0])
        kept = [id for id in given if id in ids]
        if len(kept) == len(given):
            return citation[0]
        return f"{citation[1]}[{', '.join(kept)}]" if kept else ""

    while (shorter := _CITATION.sub(filtered, text)) != text:  # What is left may join into one.
        text = shorter
    return text.strip()


def words(text: str) -> frozenset[str]:
    """Return a text's content words, cut short so that "moved" meets "move"."""
    return frozenset(term[:4] for term in salience.terms(text))


def support(text: str, claimed: Iterable[str], shown: Mapping[str, Set[str]]) -> tuple[str, ...]:
    """Return the shown records that a statement rests on, given the `words` of each.

    Those are the ones that it cites, and one that it plainly draws on without saying so: a
    `forget` of that one has to reach it too.
    """
    sources = [id for id in dict.fromkeys(claimed) if id in shown]
    said = words(text) - {"user"}  # What a note calls the one whose message says "I".
    unexplained = said.difference(*(shown[id] for id in sources))
    best = max(shown, key=lambda id: len(unexplained & shown[id]), default=None)
    if best and unexplained and 2 * len(unexplained & shown[best]) >= len(said):
        sources.append(best)
    return tuple(sources)
