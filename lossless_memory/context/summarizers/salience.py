"""What makes a sentence worth quoting. The word lists are English; the rest suits any script."""

import math
import string
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from lossless_memory.context.summarizers.quotes import Form, Quote, mentions_fault
from lossless_memory.text import english
from lossless_memory.text.patterns import lazy_re

_OUTCOMES = lazy_re(
    r"\b(?:decid|decision|agreed|chose|settled|approved|confirmed|cancell?ed|switch|instead|prefer"
    r"|allerg|never|must\b|deadline|due\b|to-?do\b|remember|remind|need to|needs to|have to|still"
    r"|pending|blocked|plan(?:ning)? to|going to|(?:i|we)(?:['’]ll| will)|let['’]s|error|fail|fixed"
    r"|exception|fatal|cause|my name|important|implemented|closed|pushed|passe[sd]|booked)"
)
_FIRST_PERSON = lazy_re(r"\b(?:i|my|we|our)\b")
_DEED = lazy_re(
    r"\b(?:i|we)(?:['’]ve| have| just| also| recently| finally)* "
    r"(?:\w+ed|went|got|had|made|took|met|saw|ran|won|lost|bought|found|left|began|sent|wrote)\b"
)
_DONE = lazy_re(r"\b(?:ha(?:s|ve) (?:now )?been|(?:is|are) now|was|were) (?:\w+ly )?\w+ed\b")
# Quoted alone, a sentence that points back at another says little.
_DEPENDENT = lazy_re(
    r"(?:it|that|they|this|those|these|you|your|so|such|but)\b|(?:i|we) \w+ (?:it|them|that)\b"
)
# An agent announces each step before it takes it, and asks for what the user then says.
_ANNOUNCEMENT = lazy_re(
    r"(?:(?:now|next|first|then|good|ok),? )*"
    r"(?:let me|let['’]s|i['’]ll|i will|i need|i should|i['’]m going|the user|please|here|now)\b"
)
_REASON = lazy_re(r"\b(?:because|since|instead|rather|so that|go with|use|switch)\b")
_IDENTIFIER = lazy_re(r"(?<![\w@.#$€£/:-])#?[^\W_]+(?:[_@./-][^\W_]+)*")
_CODE_WORD = lazy_re(r"\d|@|[A-Z]{5}")
_NO_IDENTIFIER = lazy_re(  # Years, dates, decimals and measures.
    r"(?:19|20)\d\d(?:-\d\d){0,2}|\d\d?[./-]\d\d?(?:[./-]\d{2,4})?|\d+\.\d+|\d{1,3}-?[a-z]{1,7}"
)
_SHAPES = str.maketrans(string.digits + string.ascii_letters, "0" * 10 + "a" * 26 + "A" * 26)
_TERM = lazy_re(r"[\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_NUMBER = lazy_re(r"\d+")
# What people say is harder to come by again than what a model or a tool answered.
_ROLES = {"user": 1.5, "assistant": 0.7, "system": 0.5, "tool": 0.25}
_FORMS = {Form.CALL: 0.3, Form.DATA: 0.15}
_FAULTS = 0.6
_SHORTEST_IDENTIFIER = 4


def terms(sentence: str) -> dict[str, float]:
    """Return a sentence's telling words, with names and codes counted double.

    All numbers are one word, so that lines which differ only in a counter are seen as repeats.
    """
    found = {}
    for place, word in enumerate(_TERM.findall(_NUMBER.sub("0", sentence))):
        term = word.lower()
        if term not in english.FILLER:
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


def identifiers(sentence: str) -> list[str]:
    """Return the ids, codes, addresses and long numbers that nobody could guess again."""
    if not _CODE_WORD.search(sentence):
        return []
    return [
        word
        for word in _IDENTIFIER.findall(sentence)
        if len(word) >= _SHORTEST_IDENTIFIER
        and _CODE_WORD.search(word)
        and not _NO_IDENTIFIER.fullmatch(word)
    ]


def shape(identifier: str) -> str:
    """Return what the ids of one series have in common, such as their digits' places."""
    return identifier.translate(_SHAPES)


def is_minor(quote: Quote) -> bool:
    """Tell whether a quote is a tool's call or output, which may only round a summary off."""
    is_tools = quote.form is not Form.PROSE or quote.speaker == "tool"
    return is_tools and not mentions_fault(quote.text)


def is_persons(quote: Quote) -> bool:
    return quote.form is Form.PROSE and quote.speaker not in ("assistant", "tool", "system", "")


def boost(quote: Quote) -> float:
    """Return a factor that favours figures, dates, decisions, results and first-hand words."""
    if quote.form is Form.CODE or (quote.form is Form.CALL and quote.text.endswith("()")):
        return 0.0
    if (quote.form is Form.DATA or quote.speaker == "tool") and mentions_fault(quote.text):
        return _FAULTS
    if quote.form is not Form.PROSE:  # Whoever gave it: tools go by their names.
        return _FORMS[quote.form]
    lowered, speaker = quote.text.lower(), quote.speaker
    if speaker == "assistant" and (_ANNOUNCEMENT.match(lowered) or lowered.endswith(":")):
        return 0.5 if _REASON.search(lowered) else 0.0
    done = _DONE.search(lowered)
    signs = (
        (_NUMBER.search(lowered), 1.4),
        (not english.TIME_WORDS.isdisjoint(_TERM.findall(lowered)), 1.5),
        (_OUTCOMES.search(lowered), 1.5),
        (_FIRST_PERSON.search(lowered), 1.4),
        (_DEED.search(lowered), 1.5),
        (_DEPENDENT.match(lowered) and not done, 0.5),
        (done, 2.0),
        (lowered.endswith(":"), 0.2),
        (lowered.startswith("[") and lowered.endswith("]"), 0.4),
        (lowered.endswith(("?", "？")), 0.6),
    )
    return _ROLES.get(speaker, 1.0) * math.prod(factor for sign, factor in signs if sign)


def without_padding(sentence: str) -> str:
    kept = [word for word in sentence.split() if word.lower().strip(",!") not in english.PADDING]
    return " ".join(kept) or sentence
