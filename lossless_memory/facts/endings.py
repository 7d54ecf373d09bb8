"""The English sentences that plainly end a fact, or give it another value.

Each function takes a note, one lower-case clause of the user's, and the note that would replace it.
"""

import re

from lossless_memory.text import english, words
from lossless_memory.text.patterns import lazy_re

_LEAST_PLACE_COSINE = 0.2
_WORD = lazy_re(r"\d+(?:[.,]\d+)*|[^\W\d_]+(?:'[a-z]+)?")
_OFF = r"(?:off|cancell?ed|called off|not happening|fell through)"
_BE = r"(?:'?s| is| are| was| has| got| been| all| now)*"
_IT_IS_OFF = lazy_re(rf"\b(?:it|that|they){_BE} {_OFF}$|\b(?:cancell?ed|scrapped) (?:it|that)$")
_IS_OFF = lazy_re(rf"(?P<what>.+?){_BE} {_OFF}(?: now)?$")
_CANCELLED = lazy_re(r"(?P<who>.*?)\b(?:cancell?ed|called off|scrapped) (?P<what>.+)")
_STOPPED = lazy_re(
    r"(?P<who>.*?)\b(?:no longer|stopped|quit|left|sold|gave up|given up|dropped|came off|rehomed"
    r"|(?:not|\w+n't|dont)(?=.* any ?(?:more|longer))) (?P<what>.+)"
)
_TAKEN_OFF = lazy_re(r"\b(?:took|taken) me off (?P<what>.+)")
_DIED = lazy_re(r"(?P<what>.+?) (?:died|passed away|has ended|ended)\b")
_SWITCHED = lazy_re(
    r"(?P<who>.*?)\b(?:(?:switched|changed|moved) from|replaced|swapped|traded) (?P<what>.+?)"
    r" (?:to|with|for) "
)
_ENDING = lazy_re(
    r"\b(?:no longer|not|never|\w+n't|stopped|quit|left|sold|died|ended|gave up|given up|dropped"
    r"|used to|former|cancell?ed|passed away|off)\b"
)
_HOME = lazy_re(r"\b(?:(?:moved|relocated)(?: house| back| from \w+)? to|lives? in) (\w+)")
_JOB = lazy_re(r"\b(?:works?|job) (?:at|for) \w+")
_NEW_JOB = lazy_re(
    r"\b(?:(?:started|got|began|have|has) (?:a|my) new job|(?:switched|changed) jobs"
    r"|now works? (?:at|for))\b"
)
_ATTRIBUTE = lazy_re(r"(?:\bmy|\bthe|'s) ((?:[\w-]+ ){1,3}?)(?:is|are|costs?) ")
_NAME_OR_NUMBER = lazy_re(r"(?<=\w )(?:[a-z]?[A-Z]\w+|\W?\d[\d,.]*)")

_FILLER = english.STOP_WORDS | frozenset(
    """user's user im ive dont now new old anymore longer finally actually really ugh oh well ok btw
    named called got last ago yesterday today week month year good""".split()  # noqa: SIM905
)
_SEVERAL = frozenset(
    """wife husband partner boyfriend girlfriend mother mum mom father dad parents sister brother
    son daughter kid kids child children baby aunt uncle cousin grandma grandpa friend colleague
    neighbour neighbor dog cat pet allergy condition medicine hobby""".split()  # noqa: SIM905
)
LIGHT_VERBS = "drive work live take use own like love play eat drink keep study train learn"


def is_negative(text: str) -> bool:
    """Tell whether a text has a word of denial or ending, such as "no longer" or "cancelled"."""
    return bool(_ENDING.search(words.fold(text)))


def calls_it_off(clause: str) -> bool:
    return bool(_IT_IS_OFF.search(clause))


def calls_off(plan: str, clause: str) -> bool:
    """Tell whether a plan is called off by name: "the Lisbon trip is off"."""
    found = _CANCELLED.match(clause) or _IS_OFF.match(clause)
    named = terms(found["what"]) if found else frozenset()
    return bool(named - terms(" ".join(english.TIME_WORDS))) and named <= terms(plan)


def stops(note: str, clause: str, new: str) -> bool:
    """Tell whether all that the note would lose is said to have ended: "I sold the Fiat"."""
    if is_negative(note):
        return False
    own = _STOPPED.match(clause) or _SWITCHED.match(clause)
    found = own or _TAKEN_OFF.search(clause) or _DIED.match(clause)
    if found is None or (own and not _same_subject(note, own["who"], new)):
        return False
    light = terms(LIGHT_VERBS)
    named = terms(found["what"]) - light
    # "Oat milk" is not "milk", and "left it at home" is not "left it".
    return bool(named) and named <= terms(note) and lost(note, new) - named <= light


def swaps(note: str, clause: str, new: str) -> bool:
    """Tell whether something of which there is only one got another value, which `new` has."""
    if not (terms(new) & terms(clause)) - terms(note):
        return False
    value = _old_home(note, clause, new) or _old_job(note, clause, new)
    value = value or _old_attribute(note, clause, new)
    return bool(value) and lost(note, new) - terms(clause) <= terms(value)


def terms(text: str) -> frozenset[int]:
    """Return the stems of the words that say what a text is about."""
    stem = words.analyzer("english").term
    named = (word.removesuffix("'s") for word in _WORD.findall(words.fold(text)))
    return frozenset(stem(word) for word in named if word not in _FILLER)


def _old_home(note: str, clause: str, new: str) -> str:
    home, moved = _HOME.search(words.fold(note)), _HOME.search(clause)
    if not home or not moved or not _same_subject(note, clause[: moved.start()], new):
        return ""
    is_a_move = not moved[0].startswith("live") or "now" in clause.split()
    return home[0] if is_a_move and both_places(home[1], moved[1]) else ""


def _old_job(note: str, clause: str, new: str) -> str:
    job, started = _JOB.search(words.fold(note)), _NEW_JOB.search(clause)
    if not job or not started or not _same_subject(note, clause[: started.start()], new):
        return ""
    return job[0]


def _old_attribute(note: str, clause: str, new: str) -> str:
    """Return the old value of "my rent" or "my dentist", if the clause gives it a new one."""
    folded = words.fold(note)
    attribute = _ATTRIBUTE.search(folded)
    if not attribute or not _SEVERAL.isdisjoint(_WORD.findall(folded[: attribute.end()])):
        return ""
    name = re.escape(attribute[1].strip())
    assigns = (
        rf"^\W*(?:\w+ )?(?:my|our|the) (?:new {name} (?:is|are)|{name} (?:(?:is|are) (?:.+ )?now"
        rf"|(?:went|has gone|is) (?:up|down) to|(?:has )?changed to))\b"
        rf"|\b(?:replaced|switched|changed) (?:my|our) {name} (?:with|to|for)\b"
    )
    # "My rent is due now" gives no rent: a value is a name or a number.
    values = terms(" ".join(_NAME_OR_NUMBER.findall(new))) & terms(clause)
    if not re.search(assigns, clause) or not (values or name.startswith("favo")):
        return ""
    return re.split(r"[,;]| and | but ", folded[attribute.end() :])[0]


def _same_subject(note: str, who: str, new: str) -> bool:
    """Tell "I moved" from "Tom moved", and a note on the user from one on their sister."""
    name = _subject_name(note)
    if re.search(r"\b(?:he|she|they|you)\b", who):
        return False
    return terms(who) - name == relatives(note) and (not new or name <= terms(f"{who} {new}"))


def about_the_same(note: str, new: str) -> bool:
    """Tell whether a new note is about whom the old one was about, or someone whom it named."""
    whom = relatives(new) | _subject_name(new)
    return whom <= terms(note) and relatives(note) | _subject_name(note) <= terms(new)


def may_be_several(note: str) -> bool:
    """Tell whether a note speaks of a child, a pet or the like, of which a new one is one more."""
    return bool(terms(note) & terms(" ".join(_SEVERAL)))


def relatives(note: str) -> frozenset[int]:
    """Return the relative or pet that a note opens with."""
    opening = (word.removesuffix("'s") for word in _WORD.findall(words.fold(note))[:3])
    return terms(" ".join(_SEVERAL.intersection(opening)))


def _subject_name(note: str) -> frozenset[int]:
    """Return the name that a note begins with, as in "Ana lives" or "Ana's rent"."""
    first = re.match(r"[A-Z][a-z]+(?=['’]s | (?:is|has|live|\w+s|\w+ed) )", note)
    return terms(first[0]) if first else frozenset()


def lost(note: str, new: str) -> frozenset[int]:
    """Return the note's terms that `new` does not assert. What follows a denial does not count."""
    clauses = re.split(r"\b(?:but|still)\b|[.;] ", words.fold(new))
    asserted = " ".join(_ENDING.split(clause)[0] for clause in clauses)
    return terms(note) - terms(asserted) - _subject_name(note)


def both_places(one: str, other: str) -> bool:
    """Tell a move to Lisbon from a move to Linux."""
    return likeness(f"{one} city town", other) >= _LEAST_PLACE_COSINE


def likeness(one: str, other: str) -> float:
    """Return the cosine of two texts' word vectors."""
    import numpy as np

    from lossless_memory.text.classifier.vectors import word_vectors

    table = word_vectors()
    first, second = (table.of(np.array(table.ids(_content(x)))).sum(0) for x in (one, other))
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second)))


def _content(text: str) -> str:
    return " ".join(word for word in _WORD.findall(words.fold(text)) if word not in _FILLER)
