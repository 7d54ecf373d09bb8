"""Checking a model's proposal to retire a note against the words that it rests on.

A wrong "no" leaves two dated notes side by side, and a wrong "yes" loses a fact. So each check says
no unless the words are plain, and in a language other than English it always does.
"""

import re
from collections.abc import Sequence
from itertools import chain, combinations, takewhile
from typing import TYPE_CHECKING

from lossless_memory.text import english, words
from lossless_memory.text.patterns import lazy_re

if TYPE_CHECKING:  # It loads numpy.
    from lossless_memory.text.classifier import Sentence

_LEAST_CHANGE = 0.3
_LEAST_PLACE_COSINE = 0.2
_SURE, _LIKELY, _POSSIBLE = 0.85, 0.5, 0.15
_TURNS_OF_PLAY = 3
_MOST_CLAUSES = 30
_NOT_MEANT = ("scene", "play", "other")

_WORD = lazy_re(r"\d+(?:[.,]\d+)*|[^\W\d_]+(?:'[a-z]+)?|[,;:.!?]")
_CALLED_OFF = r"(?:cancell?ed|called off|not happening|fell through|(?:is|are|'s|its) (?:all )?off)"
_PLAN_ENDS = lazy_re(rf"{_CALLED_OFF}\b(?! (?:to|on|for|work|sick)\b)")
_IT_ENDS = lazy_re(
    r"\b(?:it|that|they)(?:'?s| is| was| has| got| been| all| now)*"
    r" (?:off|cancell?ed|called off|not happening|fell through)\b(?! \w)"
    r"|\b(?:cancell?ed|scrapped|called off) (?:it|that)\b"
)
_ENDS = lazy_re(
    r"\b(?:no longer|not|never|(?:do|does|is|are|have|has)n'?t|stopped|quit|left|sold|died|ended"
    r"|gave up|given up|dropped|used to|former|cancell?ed|passed away)\b"
)
_CHANGES = lazy_re(
    r"\b(?:no longer|any ?more|stopped|quit|left|sold|died|gave up|given up|moved|relocated|new|now"
    r"|replaced|switched|changed|went (?:up|down)|cancell?ed|off)\b"
)
_ADDS = lazy_re(r"\b(?:also|too|as well|another|second|both|still|on top)\b")
_UNSURE = lazy_re(
    r"\b(?:if|might|may|maybe|would|could|should|almost|nearly|thinking|wish|want|hope|will|yet"
    r"|(?:not|never|\w+n'?t) (?:\w+ )?(?:stop|quit|left|sold|sell|mov|cancel|chang|giv|gave)\w*)\b"
)
_PLAY = lazy_re(
    r"\b(?:pretend|role.?play|rp|imagine|suppose|hypothetical|in character|let'?s (?:play|say)|game"
    r"|act as|(?:you are|you'?re|ur|i'?ll be) (?:an?|the|my)|story|scene|mock|practi[sc]e|kidding"
    r"|joking|made (?:that|it) up)|^\*.+\*"
)
_OTHER_VOICE = lazy_re(
    r"\b(?:wrote|writes|says|said|sent|texted|forwarded|pasted|quote|translate|proofread|rewrite"
    r"|draft|on behalf|as if|in (?:the )?first person|not (?:me|mine|about me)|typing this"
    r"|(?:for|from) (?:my|a) \w+|this is \w+'s)\b"
)
_MOVED_TO = lazy_re(r"\b(?:(?:moved|relocated)(?: house| back| from \w+)? to|lives? in) (\w+)")
_NEW_JOB = lazy_re(r"\b(?:new job|(?:switched|changed) jobs|now works? (?:at|for))\b")
_ATTRIBUTE = lazy_re(r"(?:\bmy|\bthe|'s) ((?:[\w-]+ ){1,3}?)(?:is|are|costs?) ")


def _listed(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LINKS = _listed("to in at with for of")
_OTHERS = _listed(
    """wife husband partner boyfriend girlfriend mother mum mom father dad parents sister brother
    son daughter kid kids child children baby aunt uncle cousin grandma grandpa friend boss
    colleague neighbour neighbor dog cat he she"""
)
_NO_SUBJECT = english.STOP_WORDS | _listed(
    """user's user im ive dont doesnt isnt now new old anymore longer never finally actually really
    ugh oh well ok named called got went stopped quit left sold died ended gave given dropped used
    passed away cancelled canceled off happening fell last ago yesterday today week month year"""
)
_LIGHT_VERBS = "drive work live take use own like love play eat drink keep"
_GRAMMAR = _listed("a an the i my me user user's is am are has have also")


def ends(note: str, said: str, *, new: str = "", just_said: bool = False) -> bool:
    """Tell whether the words `said` show that `note` no longer holds as it stands.

    `new` is the note that would take its place. It must keep all that those words do not touch.
    `just_said` tells that the note is a plan from the turn before, which "it" can refer to.
    """
    for sentence in _sentences(said):
        text = words.fold(sentence.text)
        if _ADDS.search(text) or _UNSURE.search(text):
            continue
        if sentence.chance(*_NOT_MEANT) > _SURE:
            continue
        if just_said and _IT_ENDS.search(text):
            return True
        if not _says_change(sentence) or not _same_subject(note, text, new):
            continue
        if _calls_off(note, text) or _names_the_end(note, text, new) or _swaps(note, text, new):
            return True
    return False


def says_ended(text: str) -> bool:
    """Tell whether a text has a word of denial or ending, such as "no longer" or "cancelled"."""
    folded = words.fold(text)
    return bool(_ENDS.search(folded) or _PLAN_ENDS.search(folded))


def may_end_something(said: str) -> bool:
    """Tell whether any sentence speaks of a change, as a quick first test of many texts."""
    return any(map(_says_change, _sentences(said)))


def merges(notes: Sequence[str], new: str) -> bool:
    """Tell whether `new` says just what the notes do, as in "has a dog and a cat".

    A word more within a clause is too many: "allergic to oat milk" loses "allergic to milk".
    """
    clauses = _clauses(new)
    wanted = [list(chain.from_iterable(_clauses(note))) for note in notes]
    known = set(chain.from_iterable(wanted))
    adds_nothing = known.issuperset(chain.from_iterable(clauses))
    if len(clauses) > _MOST_CLAUSES or not adds_nothing:
        return False
    return all(_states(clauses, note) for note in wanted)


def not_their_own(turns: Sequence[str]) -> set[int]:
    """Return the places of a user's turns that are near a sign of play, or of another's words."""
    places: set[int] = set()
    for place, text in enumerate(turns):
        if _shows(_PLAY, text):
            places.update(range(place - 1, place + _TURNS_OF_PLAY + 1))
        elif _shows(_OTHER_VOICE, text):
            places.update(range(place - 1, place + 2))
    return places.intersection(range(len(turns)))


def is_play(said: str, note: str) -> bool:
    """Tell whether all that a note draws on in `said` is plainly play."""
    drawn_on = _drawn_on(said, note)
    return bool(drawn_on) and all(each.chance("scene", "play") > _SURE for each in drawn_on)


def bears_on_safety(said: str, note: str) -> bool:
    """Tell whether a note draws on words about the user's health, or those around them."""
    return any(each.chance("health", "people") > _LIKELY for each in _drawn_on(said, note))


def _sentences(text: str) -> list["Sentence"]:
    from lossless_memory.facts.statements.reading import read_texts

    return read_texts([text])[0].sentences


def _says_change(sentence: "Sentence") -> bool:
    plainly = _CHANGES.search(words.fold(sentence.text))
    return bool(plainly) or sentence.chance("change") >= _LEAST_CHANGE


def _shows(cue: re.Pattern[str], text: str) -> bool:
    """Tell whether a sentence has the cue, in a sense that the classifier bears out."""
    if not cue.search(words.fold(text)):
        return False
    cued = (each for each in _sentences(text) if cue.search(words.fold(each.text)))
    return any(each.chance(*_NOT_MEANT, "end") >= _LIKELY for each in cued)


def _drawn_on(said: str, note: str) -> list["Sentence"]:
    return [each for each in _sentences(said) if _terms(each.text) & _terms(note)]


def _same_subject(note: str, said: str, new: str) -> bool:
    """Tell "I moved" from "my sister moved", and Ana's note from one about Bo."""
    opening, said_words = _words(note)[:3], _words(said)
    whose = {word.removesuffix("'s") for word in opening} & _OTHERS
    before_verb = takewhile(lambda word: word not in ("i", "i'm", "i've", "im", "we"), said_words)
    who = {word.removesuffix("'s") for word in before_verb} & _OTHERS
    if not _terms(" ".join(who)) <= _terms(note):
        return False
    if not _terms(" ".join(whose)) <= _terms(said):
        return False
    return not new or _subject_name(note) <= _terms(f"{said} {new}")


def _calls_off(note: str, said: str) -> bool:
    """Tell whether a plan is called off by name: "the Lisbon trip is off"."""
    return bool(_PLAN_ENDS.search(said)) and _names_nothing_else(note, said)


def _names_the_end(note: str, said: str, new: str) -> bool:
    """Tell whether all that the note would lose is said to have ended: "I sold the Fiat"."""
    if says_ended(note) or not _ENDS.search(said) or not _names_nothing_else(note, said):
        return False
    named = (_terms(note) & _terms(said)) - _terms(_LIGHT_VERBS)
    return bool(named) and _lost(note, said, new) <= _terms(_LIGHT_VERBS)


def _swaps(note: str, said: str, new: str) -> bool:
    """Tell whether something of which there is only one got another value, which `new` has."""
    folded = words.fold(note)
    if not (_terms(new) & _terms(said)) - _terms(note):
        return False
    home, moved = _MOVED_TO.search(folded), _MOVED_TO.search(said)
    job = re.search(r"\b(?:works?|job) (?:at|for) (\w+)", folded)
    attribute = _ATTRIBUTE.search(folded)
    if home and moved and _both_places(home[1], moved[1]):
        value = home[0]
    elif job and _NEW_JOB.search(said):
        value = job[0]
    elif attribute and _is_attribute(attribute[1], said):
        value = re.split(r"[,;]| and | but ", folded[attribute.end() :])[0]
    else:
        return False
    return _lost(note, said, new) <= _terms(value)


def _is_attribute(name: str, said: str) -> bool:
    """Tell whether the words speak of "my rent" as the note does. One can have several sisters."""
    mine = re.search(rf"(?:\bmy|\bour|\bthe|'s) (?:new |old )?{re.escape(name.strip())}\b", said)
    return bool(mine) and _OTHERS.isdisjoint(name.split())


def _both_places(one: str, other: str) -> bool:
    """Tell a move to Lisbon from a move to Linux."""
    import numpy as np

    from lossless_memory.text.classifier.vectors import word_vectors

    table = word_vectors()
    place, new = (table.of(np.array(table.ids(x))).sum(0) for x in (f"{one} city town", other))
    return bool(place @ new >= _LEAST_PLACE_COSINE * np.linalg.norm(place) * np.linalg.norm(new))


def _names_nothing_else(note: str, said: str) -> bool:
    """Tell whether the words name the note's subject, and no narrower one: "milk", "oat milk"."""
    known, phrases = _terms(note), [set[int]()]
    for word in _words(said):
        if terms := _terms(word):
            phrases[-1] |= terms
        elif word not in _LINKS and word not in ("the", "a", "my"):
            phrases.append(set())
    touching = [phrase - _terms(_LIGHT_VERBS) for phrase in phrases if phrase & known]
    return bool(touching) and all(phrase <= known for phrase in touching)


def _lost(note: str, said: str, new: str) -> frozenset[int]:
    """Return the note's terms that are neither spoken of, nor still asserted by `new`."""
    clauses = re.split(r"\b(?:but|still)\b|[.;] ", words.fold(new))
    asserted = " ".join(_ENDS.split(clause)[0] for clause in clauses)
    return _terms(note) - _terms(said) - _terms(asserted) - _subject_name(note)


def _subject_name(note: str) -> frozenset[int]:
    """Return the name that a note begins with, as in "Ana lives" or "Ana's rent"."""
    first = re.match(r"[A-Z][a-z]+(?=['’]s | (?:is|has|\w+s|\w+ed) )", note)
    return _terms(first[0]) if first else frozenset()


def _words(text: str) -> list[str]:
    return _WORD.findall(words.fold(text))


def _terms(text: str) -> frozenset[int]:
    """Return the stems of the words that say what a text is about."""
    stem = words.analyzer("english").term
    named = (word.removesuffix("'s") for word in _words(text) if word[0].isalnum())
    return frozenset(stem(word) for word in named if word not in _NO_SUBJECT)


def _clauses(text: str) -> list[list[str]]:
    """Return the words of each clause of a text, without those of mere grammar."""
    parts = re.split(r"\band\b|[,;.!](?:\s|$)", words.fold(text))
    tokens = (re.findall(r"[\w'+#]+|[<>=%$€£?-]", part) for part in parts)
    return [[token for token in part if token not in _GRAMMAR] for part in tokens]


def _states(clauses: Sequence[list[str]], note: list[str]) -> bool:
    """Tell whether a note is a run of whole clauses, which may share an earlier one's opening."""
    for first, last in combinations(range(len(clauses) + 1), 2):
        run = list(chain.from_iterable(clauses[first:last]))
        opening = note[: max(len(note) - len(run), 0)]
        is_shared = not opening or any(each[: len(opening)] == opening for each in clauses[:first])
        if run and is_shared and opening + run == note:
            return True
    return False
