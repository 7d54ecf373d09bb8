"""Finding the lessons in a record: the passages that are worth knowing in a later session."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from lossless_memory.facts.lessons.results import Kind
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note
from lossless_memory.text import languages
from lossless_memory.text.classifier import Sentence, classifier, sentences
from lossless_memory.text.patterns import lazy_re

REVISES = 0.5
"""`Passage.revises` is exactly this for a mere report of a change, and more for a retraction."""

# The labels of each classifier that mark a lesson, and its kind.
_USERS_KINDS: Mapping[str, Kind] = {"rule": "rule", "plan": "decision", "change": "correction"}
_AGENTS_KINDS: Mapping[str, Kind] = {
    "finding": "finding",
    "decision": "decision",
    "correction": "correction",
    "built": "work",
}

_LEAST_CHANCE = 0.35
_FEWEST_WORDS, _IN_TOO_FEW_WORDS = 3, 0.45  # The classifier is too sure of a word or two.
_UNJUDGED = 0.4  # The worth of what the classifiers cannot judge, such as another language.
_BY_ITS_WORDS = 0.5  # The worth of a rule that is known only by a word such as "siempre".
_WITHOUT_REASON = 0.75  # The share of its worth that a decision then keeps.
_LEAD_IN_WORDS = 5  # As in "The key changes are:".
_LONGEST = 420  # Characters in a lesson.
_LONGEST_TYPED = 4_000  # Most of a longer prompt is pasted, so only its two ends are read.
_LONGEST_REPLY = 20_000
_NOT_PROSE = lazy_re(
    r"(?ms)^[ \t]*(?:```.*?(?:^[ \t]*```|\Z)|(?:>|#+ )[^\n]*|\*\*[^*\n]*[^*\n.!]\*\*:?$)"
)
_LIST_MARK = lazy_re(r"[ \t]*(?:[-*•]|\d+[.)]) ")
# How agents introduce a list of proposals, and announce a step, which may be only to look.
_PROPOSALS = lazy_re(r"(?i)\b(?:ideas|options|suggestions|next steps|plan)\b[^.]{0,60}:$")
_NEXT_STEP = lazy_re(
    r"(?i)(?:(?:ok|okay|good|great|right|so|but|and|also|now|next|first|then|finally)\W+)*"
    r"(?:let me|let['’]s|i['’]ll|i will|i['’]m going to|(?:i )?(?:also )?need to)\b"
    r"|(?:now|next|first|also|then),? (?!(?:it|they|that|this|both|we|you|\w+ed|\w+[^s\W]s)\b)[a-z]"
)
# A step that says what is to be done, unlike "Let me fix it" or "Let me check the logs first".
_REMEDY = lazy_re(
    r"(?i)(?:let me|i['’]ll|i will|i need to) (?!also|check|look|see|read|verify|confirm|search"
    r"|find|(?:re-?)?run|test|try|wait|explore|investigate|examine|start|continue|commit|push)"
    r"(?:\S+ ){3}\S"
)
_CHANGED = lazy_re(
    r"(?i)\b(?:fixed|resolved|removed|deleted|replaced|renamed|moved|reverted|switched|no longer)\b"
)
_REASON = lazy_re(r"(?i)\b(?:because|since|instead|rather than|so that|as it|otherwise)\b")
# "Always", "never", "from now on" and "in this project", in the languages of `languages`.
_RULE_ABROAD = lazy_re(
    r"(?i)\b(?:immer(?! noch| wieder)|stets|niemals|(?<!noch )nie|ab (?:jetzt|sofort)"
    r"|bitte keine?n?|in diesem (?:projekt|repo)\w*|wir (?:nutzen|verwenden|benutzen)"
    r"|siempre|nunca|jamás|a partir de a[hg]ora|(?:en |n)este (?:proye?cto|projeto|repo)\w*|usamos"
    r"|no uses|não use|toujours(?! pas)|jamais|désormais|dans ce (?:projet|dépôt|repo)|on utilise"
    r"|sempre|non \w+ mai|d['’]ora in poi|in questo (?:progetto|repo)\w*|usiamo|non usare"
    r"|altijd|nooit|voortaan|vanaf nu|in (?:dit project|deze repo)|we gebruiken"
    r"|всегда|никогда|отныне|в этом (?:проекте|репо)\w*|не используй\w*|мы используем)\b"
    r"|必ず|常に|絶対に|今後は|ないで(?!す)|禁止|このプロジェクトでは|このリポジトリでは"
    r"|始终|永远|一律|务必|必须|不要|以后|[本个]项目|항상|절대|반드시|앞으로"
)


class Passage(NamedTuple):
    """A lesson's place in `words_of(record)`, its kind, and the chances of two things.

    `worth` is that it is a lesson, and `revises` that it takes back something said earlier.
    """

    start: int
    end: int
    kind: Kind
    worth: float
    revises: float


def passages_in(said: Sequence[tuple[Record, str]]) -> list[list[Passage]]:
    """Return the lessons in each record, which comes with its `words_of`."""
    found: list[list[Passage]] = [[] for _ in said]
    for job, lessons_among in (("developers", _users_lessons), ("agents", _agents_lessons)):
        places = [n for n, (record, text) in enumerate(said) if text and _job_for(record) == job]
        texts = [(said[n][1], _spans(said[n][1], job)) for n in places]
        labelled = _labelled(job, texts) if texts else []
        for n, (text, _), judged in zip(places, texts, labelled, strict=True):
            stated = [each for each in judged if not each.text.endswith(("?", "？"))]
            is_known = languages.guess(text) == languages.ENGLISH
            passages = lessons_among(text, stated) if is_known else _all_of(stated, job)
            found[n] = _with_revisions(text, _joined(text, passages))
    for n, (record, text) in enumerate(said):
        if isinstance(record, Note):
            found[n] = [Passage(0, len(text), "note", 1.0, 0.0)]
        elif text and isinstance(record, Message) and record.author == "tool":
            worth = max([_UNJUDGED, *(each.worth for each in found[n])])
            revises = max([0.0, *(each.revises for each in found[n])])
            found[n] = [Passage(0, len(text), "refusal", worth, revises)]
    return found


def _job_for(record: Record) -> str | None:
    if not isinstance(record, Message):
        return None
    return "agents" if record.author == "assistant" else "developers"


def _labelled(job: str, texts: Sequence[tuple[str, list[tuple[int, int]]]]) -> list[list[Sentence]]:
    """Label each sentence among its neighbours and by itself, and take the mean."""
    in_context = classifier(job).classify_spans(texts)
    singles = [(text, [span]) for text, spans in texts for span in spans]
    alone = (sentence for [sentence] in classifier(job).classify_spans(singles))
    return [[_mean(each, next(alone)) for each in its_sentences] for its_sentences in in_context]


def _mean(one: Sentence, other: Sentence) -> Sentence:
    labels = {label: (chance + other.labels[label]) / 2 for label, chance in one.labels.items()}
    return one._replace(labels=labels)


def _spans(text: str, job: str) -> list[tuple[int, int]]:
    """Return the sentences to judge: no code, quotation or heading, nor a long text's middle."""
    prose = _NOT_PROSE.sub(lambda found: "\n" * len(found[0]), text)
    edge = (_LONGEST_REPLY if job == "agents" else _LONGEST_TYPED) // 2
    spans = []
    for start, end in sentences.split(prose):
        if end <= edge or start >= len(text) - edge:
            in_bold = text[start - 1 : start + 1] == "**"
            spans.append((start - in_bold, end))
    return spans


def _judged(sentence: Sentence, kinds: Mapping[str, Kind]) -> Passage:
    kind = kinds[max(kinds, key=sentence.chance)]
    revises = sentence.chance(*(label for label in kinds if kinds[label] == "correction"))
    return Passage(sentence.start, sentence.end, kind, sentence.chance(*kinds), revises)


def _all_of(stated: Sequence[Sentence], job: str) -> Iterator[Passage]:
    """Yield each sentence of a language that the classifiers do not know."""
    for sentence in stated:
        if job == "developers" and _RULE_ABROAD.search(sentence.text):
            yield Passage(sentence.start, sentence.end, "rule", _BY_ITS_WORDS, 0.0)
        else:
            yield Passage(sentence.start, sentence.end, "finding", _UNJUDGED, 0.0)


def _users_lessons(_text: str, stated: Sequence[Sentence]) -> Iterator[Passage]:
    for sentence in stated:
        passage = _judged(sentence, _USERS_KINDS)
        if _RULE_ABROAD.search(sentence.text):  # A short text is often taken for English.
            passage = passage._replace(kind="rule", worth=_BY_ITS_WORDS)
        if len(sentence.text.split()) < _FEWEST_WORDS:
            passage = passage._replace(worth=passage.worth * _IN_TOO_FEW_WORDS)
        if passage.worth >= _LEAST_CHANCE:
            yield passage


def _agents_lessons(text: str, stated: Sequence[Sentence]) -> Iterator[Passage]:
    """Yield an agent's lessons.

    A step that it announces counts only if it says why, or is the remedy for the lesson just
    before. Of "Let me check — the lock is never released", the part after the dash counts.
    A list that follows an announcement or an offer is a plan, and not yet work.
    """
    last_end, is_planning = None, False
    for sentence in stated:
        passage = _judged(sentence, _AGENTS_KINDS)
        if _PROPOSALS.search(sentence.text):
            is_planning = True
            continue
        if sentence.text.endswith(":") and len(sentence.text.split()) <= _LEAD_IN_WORDS:
            is_planning = is_planning or bool(_NEXT_STEP.match(sentence.text))
            continue
        if _NEXT_STEP.match(sentence.text):
            is_planning = True
            follows_lesson = last_end is not None and _on_one_line(text, last_end, sentence.start)
            is_remedy = follows_lesson and _REMEDY.match(sentence.text)
            step, dash, _ = sentence.text.partition(" — ")
            if dash and passage.worth >= _UNJUDGED:
                passage = passage._replace(start=sentence.start + len(step + dash), worth=_UNJUDGED)
            elif is_remedy or _REASON.search(sentence.text):
                passage = passage._replace(kind="decision", worth=_UNJUDGED)
            else:
                continue
        elif passage.worth < _LEAST_CHANCE:
            is_planning = is_planning or sentence.label == "offer"
            continue
        elif is_planning and passage.kind in ("work", "decision") and _is_item(text, sentence):
            continue
        elif passage.kind == "decision" and not _REASON.search(sentence.text):
            passage = passage._replace(worth=passage.worth * _WITHOUT_REASON)
        last_end = sentence.end
        yield passage


def _is_item(text: str, sentence: Sentence) -> bool:
    line_start = text.rfind("\n", 0, sentence.start) + 1
    return bool(_LIST_MARK.match(text, line_start))


def _on_one_line(text: str, end: int, start: int) -> bool:
    return not text[end:start].strip(" ")


def _joined(text: str, passages: Iterable[Passage]) -> list[Passage]:
    """Join the lessons that follow each other on a line, as one often explains the other."""
    joined: list[Passage] = []
    for passage in passages:
        last = joined[-1] if joined else None
        if last is None or not _fit_together(text, last, passage):
            joined.append(passage)
            continue
        surest = max(last, passage, key=lambda each: each.worth)
        revises = max(last.revises, passage.revises)
        joined[-1] = surest._replace(start=last.start, end=passage.end, revises=revises)
    return joined


def _with_revisions(text: str, passages: Sequence[Passage]) -> list[Passage]:
    """Mark as revising what reports a change, and all that follows "I was wrong" in a message."""
    so_far = accumulate((each.revises for each in passages), max)
    revising = []
    for passage, most in zip(passages, so_far, strict=True):
        reports_change = _CHANGED.search(text, passage.start, passage.end)
        revising.append(passage._replace(revises=max(most, REVISES) if reports_change else most))
    return revising


def _fit_together(text: str, first: Passage, second: Passage) -> bool:
    return _on_one_line(text, first.end, second.start) and second.end - first.start <= _LONGEST
