"""Checking a model's proposal to retire a note against the words that it rests on.

A wrong "no" leaves two dated notes side by side, and a wrong "yes" loses a fact. So each check says
no unless the words are clear, which it can tell only in English. `endings` knows the plain wordings
of a change, and `casual_changes` checks any other that the classifier finds.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, combinations
from typing import TYPE_CHECKING

from lossless_memory.facts import casual_changes, endings
from lossless_memory.text import words
from lossless_memory.text.patterns import lazy_re

if TYPE_CHECKING:  # It loads numpy.
    from lossless_memory.text.classifier import Sentence

_LEAST_CHANGE = 0.3
_SURE, _LIKELY = 0.85, 0.5
_TURNS_OF_PLAY = 3
_MOST_CLAUSES = 30
_NOT_MEANT = ("scene", "play", "other")

_CHANGES = lazy_re(
    r"\b(?:no longer|any ?more|stopped|quit|left|sold|died|gave up|given up|moved|relocated|new|now"
    r"|fell through|not happening|swapped|replaced|switched|changed|went (?:up|down)|upgraded"
    r"|(?:down|cut|\w+ed(?: \w+){0,2}) to(?= (?:the )?\d)|cancell?ed|off)\b"
)
_ADDS = lazy_re(
    r"\b(?:also|too(?! \w)|as well|another|second|both|on top"
    r"|(?:i|i'?m|we|we'?re|is|are|but) still)\b"
)
_UNSURE = lazy_re(
    r"\b(?:if|might|may|maybe|would|could|should|almost|nearly|"
    r"did i|have i|thinking|wish|want|hope|will|yet"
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
_ALLERGY = lazy_re(r"allerg|intoleran", re.IGNORECASE)
_HAPPENED = lazy_re(
    r"(?:the )?\w+ (?!(?:book|plann|schedul|sign|register|arrang|reserv|decid|order|agre|ne)ed)"
    r"(?:was|had|went|got|\w+ed) "
)
_CLAUSE_ENDS = lazy_re(r"[,;:.!?]+(?:\s|$)| (?:and|but|so|because|-) ")
_GRAMMAR = frozenset(
    {"a", "an", "the", "i", "my", "me", "user", "user's", "is", "am", "are", "has", "have", "also"}
)


def ends(note: str, said: str, *, new: str = "", plan: bool = False, last: bool = False) -> bool:
    """Tell whether the words `said` show that `note` no longer holds as it stands.

    `new` is the note that would take its place, and must keep all that those words do not touch.
    A `plan` can be called off, and by a mere "it" if it is what was spoken of `last`.
    """
    if _ALLERGY.search(note) and not _ALLERGY.search(said):
        return False  # Giving up the food or the drug does not end it.
    for sentence in _sentences_of_change(said):
        parts = [part.strip() for part in _CLAUSE_ENDS.split(sentence) if part.strip()]
        if any(_plainly_ends(note, part, new, plan=plan, last=last) for part in parts):
            return True
        if new and not endings.about_the_same(note, new):
            continue
        clauses = [*parts, sentence]  # "Marco and I broke up" is not two clauses.
        if (
            casual_changes.has_new_value(note, clauses, new, last=last)
            or casual_changes.is_over(note, clauses, new, plan=plan)
            or (plan and last and casual_changes.it_is_over(note, parts, new))
        ):
            return True
    return False


def may_end_something(said: str) -> bool:
    """Tell whether any sentence speaks of a change, as a quick first test of many texts."""
    return any(_sentences_of_change(said))


def is_plan(note: str, *, filed_so: bool) -> bool:
    """Tell whether a note can be called off. What has happened cannot, however it is filed."""
    if _HAPPENED.match(words.fold(note)):
        return False
    return filed_so or any(each.chance("plan") > _LIKELY for each in _sentences(note))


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


def _sentences_of_change(said: str) -> Iterator[str]:
    """Yield in lower case each sentence that states a change, and means it."""
    for sentence in _sentences(said):
        text = words.fold(sentence.text)
        if _ADDS.search(text) or _UNSURE.search(text) or sentence.chance(*_NOT_MEANT) > _SURE:
            continue
        if sentence.chance("change") >= _LEAST_CHANGE or _CHANGES.search(text):
            yield text


def _plainly_ends(note: str, clause: str, new: str, *, plan: bool, last: bool) -> bool:
    if plan and (endings.calls_off(note, clause) or (last and endings.calls_it_off(clause))):
        return True
    return endings.stops(note, clause, new) or endings.swaps(note, clause, new)


def _shows(cue: re.Pattern[str], text: str) -> bool:
    """Tell whether a sentence has the cue, in a sense that the classifier bears out."""
    if not cue.search(words.fold(text)):
        return False
    cued = (each for each in _sentences(text) if cue.search(words.fold(each.text)))
    return any(each.chance(*_NOT_MEANT, "end") >= _LIKELY for each in cued)


def _drawn_on(said: str, note: str) -> list["Sentence"]:
    return [each for each in _sentences(said) if endings.terms(each.text) & endings.terms(note)]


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
