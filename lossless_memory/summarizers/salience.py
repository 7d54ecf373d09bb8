"""What makes a sentence worth quoting. The word lists are English; the rest suits any script."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from lossless_memory.text import english

_OUTCOMES = re.compile(
    r"\b(?:decid|decision|agreed|chose|settled|approved|confirmed|cancell?ed|switch|instead|prefer"
    r"|allerg|never|must\b|deadline|due\b|to-?do\b|remember|remind|need to|needs to|have to|still"
    r"|pending|blocked|plan(?:ning)? to|going to|(?:i|we)(?:['’]ll| will)|let['’]s|error|fail|fixed"
    r"|exception|fatal|cause|my name|important)"
)
_FIRST_PERSON = re.compile(r"\b(?:i|my|we|our)\b")
_DEED = re.compile(
    r"\b(?:i|we)(?:['’]ve| have| just| also| recently| finally)* "
    r"(?:\w+ed|went|got|had|made|took|met|saw|ran|won|lost|bought|found|left|began|sent|wrote)\b"
)
_DONE = re.compile(r"\b(?:ha(?:s|ve) (?:now )?been|(?:is|are) now|was|were) (?:\w+ly )?\w+ed\b")
_FAULT = re.compile(r"\b(?:error|fail|exception|fatal|denied)")
_FIELD = re.compile(r"\w: ")
# Quoted alone, a sentence that points back at another says little.
_DEPENDENT = re.compile(r"(?:it|that|they|this|those|you|your)\b")
_TERM = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_NUMBER = re.compile(r"\d+")
# What people say is harder to come by again than what a model or a tool answered.
_ROLES = {"assistant": 0.6, "tool": 0.5}
_FIELDS_OF_DATA = 3


def terms(sentence: str) -> dict[str, float]:
    """Return a sentence's telling words, with names and codes counted double.

    All numbers are one word, so that lines which differ only in a counter are seen as repeats.
    """
    found = {}
    for place, word in enumerate(_TERM.findall(_NUMBER.sub("0", sentence))):
        if (term := word.lower()) not in english.FILLER:
            named = not (word[1:] if place == 0 else word).islower() and term != word
            found[term] = 2.0 if named else 1.0
    return found


def weights(
    sentences: Sequence[Mapping[str, float]], speakers: Iterable[str], focus: str | None
) -> dict[str, float]:
    """Weigh each term by its rarity. Speakers' names are mostly greetings, and weigh little."""
    seen = Counter(term for sentence in sentences for term in sentence)
    found = {term: math.log(1 + len(sentences) / n) for term, n in seen.items()}
    for text, factor in ((" ".join(set(speakers)), 0.1), (focus or "", 8.0)):
        for term in terms(text).keys() & found.keys():
            found[term] *= factor
    return found


def boost(sentence: str, speaker: str) -> float:
    """Return a factor that favours figures, dates, decisions, results and first-hand words."""
    lowered = sentence.lower()
    if len(_FIELD.findall(lowered)) >= _FIELDS_OF_DATA:  # Whoever gave it: tools go by their names.
        return 1.0 if _FAULT.search(lowered) else 0.25
    done = _DONE.search(lowered)
    signs = (
        (_NUMBER.search(lowered), 1.4),
        (not english.TIME_WORDS.isdisjoint(_TERM.findall(lowered)), 1.5),
        (_OUTCOMES.search(lowered), 1.5),
        (_FIRST_PERSON.search(lowered), 1.4),
        (_DEED.search(lowered), 1.5),
        (_DEPENDENT.match(lowered) and not done, 0.7),
        (done, 2.0),
        (lowered.endswith(":"), 0.4),
        (lowered.endswith(("?", "？")), 0.6),
    )
    return _ROLES.get(speaker, 1.0) * math.prod(factor for sign, factor in signs if sign)


def without_padding(sentence: str) -> str:
    kept = [word for word in sentence.split() if word.lower().strip(",!") not in english.PADDING]
    return " ".join(kept) or sentence
