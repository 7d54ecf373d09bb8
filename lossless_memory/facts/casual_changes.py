"""Whether a change that the classifier has found, in any wording, is a change of one note.

The classifier gives "binned the kayak" and "the kayak shop closed" the same label. So the words
must name no subject but the note's, and the model's new note must agree with them.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cache, partial
from itertools import takewhile

from lossless_memory.facts import endings
from lossless_memory.facts.endings import terms
from lossless_memory.text import english
from lossless_memory.text.patterns import lazy_re

_POSSIBLE, _LIKELY = 0.25, 0.5
_LEAST_LIKENESS = 0.25
_TOKEN = lazy_re(r"\d+(?:[.,:/-]\d+)*|[^\W\d_]+(?:['’][a-z]+)?")
_PARTS = lazy_re(r"[,;] | (?:and|but) | with (?=an? )")
_AGENT = lazy_re(r"^(?:the |my )?\w+ \w+ (?=my |our |the )")  # "Doc upped my dose."
_FOR_A_WHILE = lazy_re(r"\b(?:tonight|today|this (?:morning|week|time)|for (?:now|a \w+)|until)\b")
_FOR_GOOD = lazy_re(
    r"\b(?:no longer|(?:is|does) not|stopped|quit|left|sold|died|gave (?:up|away)|cancell?ed|rid of"
    r"|(?:broke|split) up|laid off(?: from)?|retired(?: from)?|returned|ended|closed)\b"
    r"(?! (?:to|for|from) )"
)
_CALLED_OFF = lazy_re(
    r"\b(?:cancel|scrap|postpon|abandon|withdr|f[ae]ll\w* through|(?:pull|back)ed out|against"
    r"|changed \w+ mind)"
)
_HAS_ONE = lazy_re(r"(?:\blives? in|\bworks? (?:at|for)|(?:'s|\bmy|\bour) (?:\w+ ){1,3}is)\b")
_HOME = lazy_re(r"\blives? in\b")
_MOVED = lazy_re(r"\b(?:has )?(?:moved|relocated) to\b")
_JOB = lazy_re(r"\b(?:works?|jobs?)\b")
_ISO_DAY = lazy_re(r"\d{4}-\d\d-\d\d")
_WHEN = f"""{" ".join(english.TIME_WORDS)} jan feb mar apr may jun jul aug sep oct nov dec
    day morning evening night summer winter th st nd rd til"""
_NO_SUBJECT = """rid made make let lapse away cut split cancel call put mind go going come move
    start happening turns end dating sadly tbh nah welp unfortunately instead big news update
    altogether completely officially properly whole thing every everything plan cant wont isnt
    arent thats"""
_CLASSES = "trip subscription account membership"  # "The Oslo trip" names no more than "Oslo".

_terms_of = cache(terms)  # For the lists above, and never for a user's words.


def has_new_value(note: str, clauses: Sequence[str], new: str, *, last: bool) -> bool:
    """Tell whether `new` is the note with another value, which the user gave for this subject."""
    old, value = _swapped(note, new)
    frame, said = terms(note) & terms(new), " ".join(clauses)
    # A model turns "next Friday" into a date, which then has none of the user's words.
    given = terms(value) | (_terms_of(_WHEN) if _ISO_DAY.search(value) else frozenset())
    giving = [clause for clause in clauses if terms(clause) & given - terms(note)]
    if not frame or not giving:
        return False
    both = f"{note} {value}"
    is_given_alone = any(_only_about(both, _AGENT.sub("", each)) for each in giving)
    if _kind_of(old) == "figure":  # "Dentist got pushed to the 23rd."
        return is_given_alone and (last or _names(frame, said))
    if _most("health", note) >= _LIKELY and not terms("take") <= frame:
        return False  # One medicine gives way to another, but no condition does.
    dropping = [each for each in clauses if _names(terms(old), each) and _is_change(each)]
    if any(_only_about(both, each) for each in dropping):  # "Ditched Spanish, doing Japanese."
        return True
    if _kind_of(value) != "name" or not endings.relatives(note) <= terms(said):
        return False
    if _HOME.search(note):
        return is_given_alone and endings.both_places(old, value)
    if endings.may_be_several(note):
        return False
    if _HAS_ONE.search(note.lower()):  # "Priya left, Tom has taken over."
        is_told = _names(frame | terms(f"{old} job" if _JOB.search(note) else old), said)
        return is_told and (is_given_alone or _is_change(said))
    moving = (each for each in giving if f" to {value.lower()}" in each and _is_change(each))
    return any(_names(frame | terms(old), each) for each in moving)  # "Moved the app to Fly."


def is_over(note: str, clauses: Sequence[str], new: str, *, plan: bool) -> bool:
    """Tell whether a clause names the note's subject, and says of it only that it has ended."""
    if not (_agrees_it_is_off(note, new or clauses[-1]) if plan else _denies_all_of(note, new)):
        return False
    lasting = (clause for clause in clauses if not _FOR_A_WHILE.search(clause))
    naming = (clause for clause in lasting if _names(terms(note), clause))
    return any(_only_about(note, each) and _is_change(each) for each in naming)


def it_is_over(plan: str, clauses: Sequence[str], new: str) -> bool:
    """Tell whether a sentence opens with an end that has no subject: "welp, not happening"."""
    if new and not _agrees_it_is_off(plan, new):
        return False
    opening = takewhile(partial(_only_about, plan), clauses)
    return any(_says_off(clause) and _is_change(clause) for clause in opening)


def mentions(text: str, note: str) -> bool:
    """Tell whether a text has at least half of the words that give a note's subject."""
    subject = _subject(note) - _terms_of("booked")
    return bool(subject) and 2 * len(subject & terms(text)) >= len(subject)


def may_reword(note: str, said: str) -> bool:
    """Tell whether a note that has none of a message's words may still say what it does."""
    if _most("foreign", said) >= _LIKELY:
        return True  # It may be a translation, which the word vectors cannot judge.
    return endings.likeness(note.replace("The user", ""), said) >= _LEAST_LIKENESS


def _swapped(note: str, new: str) -> tuple[str, str]:
    """Return the old value and the new one, or two empty texts if the note would lose more."""
    note, new = (_MOVED.sub("lives in", text) for text in (note, new))
    old_words, new_words = (list(filter(terms, _TOKEN.findall(text))) for text in (note, new))
    matcher = SequenceMatcher(None, list(map(terms, old_words)), list(map(terms, new_words)))
    olds, values = [], []
    for action, start, end, new_start, new_end in matcher.get_opcodes():
        if action in ("replace", "delete"):
            old, value = " ".join(old_words[start:end]), " ".join(new_words[new_start:new_end])
            is_like = (_kind_of(old) == "figure") == (_kind_of(value) == "figure")
            if not value or not is_like or old not in note:  # "Porto with Rex" is two things.
                return "", ""
            olds.append(old)
            values.append(value)
    return " ".join(olds), " ".join(values)


def _kind_of(value: str) -> str:
    """Return "figure" for a number or a date, "name" for capitalised words, or else "word"."""
    if all(word[0].isdigit() or terms(word) <= _terms_of(_WHEN) for word in value.split()):
        return "figure"
    return "word" if any(map(str.islower, value.split())) else "name"


def _agrees_it_is_off(plan: str, new: str) -> bool:
    return _says_off(new) and (_names(terms(plan), new) or _only_about(plan, new.lower()))


def _says_off(text: str) -> bool:
    return endings.is_negative(text) or bool(_CALLED_OFF.search(text.lower()))


def _denies_all_of(note: str, new: str) -> bool:
    """Tell "no longer has a kayak" from "no longer eats nuts", which leaves the allergy."""
    if endings.is_negative(note) or not _FOR_GOOD.search(new):
        return False
    left_out = _subject(note) - terms(new) - _terms_of(_CLASSES)
    parts = _PARTS.split(note)
    return not left_out and (len(parts) == 1 or not all(endings.lost(x, new) for x in parts))


def _names(known: frozenset[int], text: str) -> bool:
    return bool(known & _subject(text))


def _subject(text: str) -> frozenset[int]:
    vague = _terms_of(f"{_WHEN} {_NO_SUBJECT} {endings.LIGHT_VERBS}")
    return terms(re.sub(r"\d+", " ", text)) - vague


def _only_about(subject: str, clause: str) -> bool:
    """Tell whether each other word of a clause is a figure, small talk, or a verb of change."""
    known = terms(f"{subject} job" if _JOB.search(subject) else subject)
    known |= _terms_of(" ".join([_WHEN, _NO_SUBJECT, _CLASSES, *english.SMALL_TALK]))
    others = (word for word in _TOKEN.findall(clause) if not terms(word) <= known)
    return all(word[0].isdigit() or _is_verb_of_change(word) for word in others)


def _is_verb_of_change(word: str) -> bool:
    from lossless_memory.text.classifier.vectors import word_vectors

    # The classifier can only guess at a name that it has to spell out in pieces.
    is_known = len(word_vectors().ids(word)) == 1
    return word.endswith("ed") or (is_known and _is_change(f"{word} it"))


def _is_change(text: str) -> bool:
    return _most("change", text) >= _POSSIBLE


def _most(label: str, text: str) -> float:
    from lossless_memory.facts.statements.reading import read_texts

    return read_texts([text])[0].most(label)
