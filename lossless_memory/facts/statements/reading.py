"""What the classifier makes of a user's message: which sentences last, and how much they weigh."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from lossless_memory.facts.statements.own_words import OwnWords, Span, own_words
from lossless_memory.journal.records.conversation import Message
from lossless_memory.text.classifier import Sentence, classifier, sentences
from lossless_memory.text.patterns import lazy_re

JOB = "statements"
IMPORTANCE = {
    "health": 1.0,
    "rule": 0.9,
    "limit": 0.8,
    "change": 0.8,
    "home": 0.75,
    "people": 0.75,
    "work": 0.75,
    "self": 0.7,
    "owns": 0.65,
    "taste": 0.65,
    "plan": 0.6,
    "foreign": 0.5,  # The classifier cannot read it, so it may be anything.
}
"""The labels that last, with how much it costs to miss one."""

LIKELY = 0.5
"""A sentence with this chance of lasting is a statement."""

POSSIBLE = 0.15
"""One with this chance is worth sending, where there is room to spare."""

DOUBT = 0.4
"""What is left of that chance inside a role-play, or in the middle of a long text."""

_SURE = 0.85  # Above it, differences are noise, and the newer statement should win.
_ALMOST_LIKELY = 0.49
_RIVAL = 0.4  # A label counts if it has this share of the likeliest one's chance.
_WORTH_QUOTING = 0.25
_ASIDE_SHARE = 0.2  # What a word on health counts for, where it may be someone else's.
_ABOUT_SELF = tuple(label for label in IMPORTANCE if label not in ("rule", "change", "foreign"))
_MOST_ASIDES = 3  # Tried in one sentence.
_NOT_OWN = ("other", "play", "scene")
_SHORT_MESSAGE = 280  # Characters. Its sentences lean on each other, so it is quoted whole.
_LONG_MESSAGE = 1_500  # Most of such a text was pasted. What is typed is at its ends.
_ENDS = 2  # Sentences.
_READ_FIRST, _READ_LAST = 4_000, 1_000  # Characters.

_LATIN_WORD = lazy_re(r"[a-zA-Z]+")
_OTHER_LETTER = lazy_re(r"[^\W\d_\x00-\u024f\u1e00-\u1eff]")

# Where a statement may give way to another, or to a question. The classifier has the last word.
_JOINT = lazy_re(
    r"(?:,? (?:and|but)|;) (?=(?:I|im|my|we|always|never)\b)"
    r"|(?:[,;]| [-–—]|,? so|, (?:and|but)) (?=(?:what|where|which|how|any|can|could|should)\b)",
    re.IGNORECASE,
)
# Where the writer may turn to themselves, in a sentence that began with something else.
_ASIDE = lazy_re(
    r"(?:[,;]| [-–—]|,? (?:and|but|as|since|because|cos|cause|bc)) (?=(?:I|im|ive|my|we|our)\b)"
    r"|,? but |(?<=\w) (?=(?:I|im|ive)\b)",
    re.IGNORECASE,
)
_FIRST_PERSON = lazy_re(
    r"\b(?:(?<!do )(?<!can )(?<!ould )(?:I|we)|im|ive|my|mine|our|ours)\b", re.IGNORECASE
)


class Statement(NamedTuple):
    """A sentence or clause, by its place in `Message.text`, with its likeliest lasting label."""

    start: int
    end: int
    topic: str


class Reading:
    """One message's sentences, with each one's chance of mattering later."""

    def __init__(self, message: Message, own: OwnWords, found: list[Sentence]) -> None:
        self.text, self.conversation = message.text, message.conversation
        self.speaker = own.speaker
        self.sentences = [_as_foreign(each) if _other_script(each.text) else each for each in found]
        self.typed = sum(end - start for start, end in own.spans)
        self.chances = [lasting(sentence) for sentence in self.sentences]
        if self.typed > _LONG_MESSAGE:
            for n in range(_ENDS, len(found) - _ENDS):
                self.chances[n] *= DOUBT

    @property
    def chance(self) -> float:
        return max(self.chances, default=0.0)

    def most(self, label: str) -> float:
        """Return the highest chance that any one sentence has of a label."""
        return max([sentence.labels[label] for sentence in self.sentences], default=0.0)

    def weights(self) -> tuple[float, float]:
        """Return the best sentence's chance times its importance, with plans and without them."""
        now = durable = 0.0
        for sentence, chance in zip(self.sentences, self.chances, strict=True):
            sure = min(chance / _SURE, 1)
            for label in _likeliest(sentence):
                now = max(now, sure * IMPORTANCE[label])
                if label != "plan":
                    durable = max(durable, sure * IMPORTANCE[label])
        return now, durable

    @functools.cached_property
    def statements(self) -> list[Statement]:
        """Each likely statement by itself, without the question that it leads up to."""
        found = []
        for n, sentence in enumerate(self.sentences):
            if self.chances[n] >= LIKELY and sentence.text[-1] != ":":
                first, *rest = _clauses(self.text, sentence)
                if self._leans_on_question(n):
                    first = first._replace(start=self.sentences[n - 1].start)
                found += [first, *rest]
        return found

    def _leans_on_question(self, n: int) -> bool:
        """Tell whether only the question before a sentence can say who or what it is about."""
        if n == 0 or self.chances[n - 1] >= LIKELY:
            return False
        question, sentence = self.sentences[n - 1 : n + 1]
        follows = question.label == "ask" and self.text[question.end : sentence.start] == " "
        is_about_other = topic(sentence) in ("people", "owns")
        return follows and is_about_other and not _FIRST_PERSON.search(sentence.text)

    @property
    def parts(self) -> list[Statement]:
        """The statements, with the other sentences that may be one or say whose words they are."""
        others = [
            Statement(each.start, each.end, topic(each))
            for each, chance in zip(self.sentences, self.chances, strict=True)
            if chance >= _WORTH_QUOTING or each.chance(*_NOT_OWN) >= LIKELY
            if not any(each.start < end and start < each.end for start, end, _ in self.statements)
        ]
        return sorted(self.statements + others)

    def best(self, *labels: str) -> Statement:
        """Return the sentence that is likeliest to have one of these labels."""
        sentence = max(self.sentences, key=lambda each: each.chance(*labels))
        return Statement(sentence.start, sentence.end, topic(sentence))

    @functools.cached_property
    def quotes(self) -> list[Statement]:
        """What a model should read of the message: all of a short one, or what lasts of others."""
        if self.typed <= _SHORT_MESSAGE or not self.sentences:
            return self.whole
        least = min(_WORTH_QUOTING, self.chance)
        kept = [chance >= least for chance in self.chances]
        for n in range(max(n for n, keep in enumerate(kept) if keep)):
            # The words that introduce a pasted text or a supposition say whose the rest is.
            if self.sentences[n].chance(*_NOT_OWN) >= LIKELY:
                kept[n] = True
                break
        kept[0] |= self.typed > _LONG_MESSAGE
        return self._joined(kept)

    @functools.cached_property
    def whole(self) -> list[Statement]:
        """All that was typed, but for instructions that were for one conversation."""
        return self._joined([True] * len(self.sentences))

    def _joined(self, kept: Sequence[bool]) -> list[Statement]:
        """Join the kept sentences where they touch. Orders for one conversation are left out."""
        found: list[Statement] = []
        about = self.best(*IMPORTANCE).topic if self.sentences else ""
        for sentence, keep in zip(self.sentences, kept, strict=True):
            if not keep or sentence.chance("once") > max(lasting(sentence), POSSIBLE):
                continue
            start = sentence.start
            if found and not self.text[found[-1].end : start].strip("*•#- \t\r\n"):
                start = found.pop().start
            found.append(Statement(start, sentence.end, about))
        return found


def read(messages: Iterable[Message]) -> list[Reading]:
    """Read messages in one go. One that is not the user's has no sentences."""
    owned = [(message, own_words(message)) for message in messages]
    spans = [(each.text, _sentence_spans(each.text, own.spans)) for each, own in owned]
    found = classifier(JOB).classify_spans(spans) if spans else []
    _find_asides([text for text, _ in spans], found)
    return [Reading(message, own, each) for (message, own), each in zip(owned, found, strict=True)]


def read_texts(texts: Iterable[str]) -> list[Reading]:
    """Read texts as if a user had typed each."""
    return read(Message(conversation="", raw={"role": "user", "content": each}) for each in texts)


def lasting(sentence: Sentence) -> float:
    """Return the chance that a sentence matters later. A hint of health counts double."""
    chance = min(sentence.chance(*IMPORTANCE, "health"), 1.0)
    if not any(map(str.isalpha, sentence.text)):
        return 0.0
    return _ALMOST_LIKELY if chance >= LIKELY and _is_bare_question(sentence) else chance


def _is_bare_question(sentence: Sentence) -> bool:
    """Tell whether a sentence is a question that tells of neither health nor its writer."""
    is_question = sentence.label == "ask" and topic(sentence) != "health"
    return is_question and not _FIRST_PERSON.search(sentence.text)


def topic(sentence: Sentence) -> str:
    return max(IMPORTANCE, key=sentence.labels.__getitem__)


def _find_asides(texts: list[str], found: list[list[Sentence]]) -> None:
    """Read the ends of unlikely sentences by themselves, since a start can drown out the rest."""
    doubted = [
        (text, said, sentence, joint)
        for text, said in zip(texts, found, strict=True)
        for sentence in said
        if lasting(sentence) < LIKELY
        for joint in islice(_ASIDE.finditer(text, sentence.start, sentence.end), _MOST_ASIDES)
    ]
    spans = [(text, [(joint.end(), sentence.end)]) for text, _, sentence, joint in doubted]
    asides = classifier(JOB).classify_spans(spans) if spans else []
    for (_, said, sentence, joint), [aside] in zip(doubted, asides, strict=True):
        if sentence in said and aside.chance(*_ABOUT_SELF) >= _SURE:
            n = said.index(sentence)
            said[n : n + 1] = _with_aside(sentence, joint.start(), aside)


def _with_aside(sentence: Sentence, cut: int, aside: Sentence) -> list[Sentence]:
    """Part a statement from an order for one conversation. Elsewhere, allow for a word on health.

    That may be in someone else's voice, so it stays inside the sentence that says whose it is.
    """
    if sentence.label == "once":
        return [sentence._replace(text=sentence.text[: cut - sentence.start], end=cut), aside]
    if aside.label != "health":
        return [sentence]
    labels = {
        label: chance + _ASIDE_SHARE * (aside.labels[label] - chance)
        for label, chance in sentence.labels.items()
    }
    return [sentence._replace(labels=labels)]


def _other_script(text: str) -> bool:
    """Tell whether most letters are not Latin. To the classifier they look just like emoji."""
    if text.isascii():
        return False
    return len(_OTHER_LETTER.findall(text)) > 2 + len(_LATIN_WORD.findall(text))


def _as_foreign(sentence: Sentence) -> Sentence:
    return sentence._replace(labels=dict.fromkeys(sentence.labels, 0.0) | {"foreign": 1.0})


def _likeliest(sentence: Sentence) -> list[str]:
    """Return a sentence's likeliest lasting label, with those that come near to it."""
    least = _RIVAL * sentence.labels[topic(sentence)]
    return [label for label in IMPORTANCE if sentence.labels[label] >= least]


def _sentence_spans(text: str, typed: list[Span]) -> list[Span]:
    if not typed:
        return []
    head_end, tail_start = typed[0][0] + _READ_FIRST, typed[-1][1] - _READ_LAST
    if head_end < tail_start:
        head = [(start, min(end, head_end)) for start, end in typed if start < head_end]
        tail = [(max(start, tail_start), end) for start, end in typed if end > tail_start]
        typed = head + tail
    return [(at + a, at + b) for at, end in typed for a, b in sentences.split(text[at:end])]


def _clauses(text: str, sentence: Sentence) -> Iterator[Statement]:
    """Split a sentence where another statement begins, so that each can be retired by itself."""
    joints = [joint.span() for joint in _JOINT.finditer(text, sentence.start, sentence.end)]
    edges = [sentence.start, *(edge for joint in joints for edge in joint), sentence.end]
    spans = list(pairwise(edges))[::2]
    clauses = classifier(JOB).classify_spans([(text, spans)])[0] if joints else [sentence]
    while len(clauses) > 1 and _only_asks(clauses[-1]):
        clauses.pop()
    if all(lasting(clause) >= LIKELY for clause in clauses):
        yield from (Statement(clause.start, clause.end, topic(clause)) for clause in clauses)
    else:
        yield Statement(sentence.start, sentence.end, topic(sentence))


def _only_asks(clause: Sentence) -> bool:
    return clause.label == "ask" and lasting(clause) < _WORTH_QUOTING
