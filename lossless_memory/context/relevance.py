"""Search for a prompt, and keep only the hits that are worth a model's attention."""

from collections.abc import Callable, Container, Mapping
from typing import Any

import attrs

from lossless_memory.errors import InvalidInput
from lossless_memory.journal.records.conversation import Message
from lossless_memory.messages.formats.neutral import SYSTEM_ROLES
from lossless_memory.messages.tokens.estimate import estimate_tokens
from lossless_memory.protocols import CountTokens
from lossless_memory.recall.request import OPTIONS, read_request
from lossless_memory.recall.results import Hit, Recall
from lossless_memory.text import english, validation
from lossless_memory.text.patterns import lazy_re

# `python -m benchmarks.quality.relevance` shows what these cost and save.
_FLOOR = 0.12
_LIKELY = 0.22  # A hit below this is doubtful.
_CONVINCING = 0.5  # Unless a hit scores this much, all are.
_DOUBTFUL_TOKENS = 420
_LABEL_TOKENS = 20  # A hit's date and speaker.

_KINDS = ("message", "note", "source")
_ECHOES = frozenset({"abandoned", "instruction", "memory_tool"})
_WORD = lazy_re(r"[^\W_]+")
_PLEASANTRY = lazy_re(
    r"\b(?:how (?:are|have) (?:you|things)|how(?:.s| is) it going|what(?:.s| is) up"
    r"|got it|see you|will do|go on|go ahead|the best|never mind|makes sense)\b"
)
_REMARK = lazy_re(r"^(?:that|it|you)\b|\b(?:that|it|you)[.!]*$|^what.s \w+\W*$")
_NO_SUBJECT = english.FILLER | english.STOP_WORDS | english.SMALL_TALK
_LONGEST_SMALL_TALK = 200  # Characters.


@attrs.frozen
class Relevance:
    """Decides which hits a prompt gets. `options` are arguments of `recall`.

    Their `min_score` replaces the built-in floor. `k` and `budget` count the hits that are kept.
    """

    options: Mapping[str, Any] = attrs.field(factory=dict)
    count: CountTokens = estimate_tokens

    @classmethod
    def of(cls, options: object, count: CountTokens) -> "Relevance":
        """Check a caller's `recall=`, so that a mistake shows even if no search follows."""
        if options is None:
            return cls({}, count)
        if not isinstance(options, Mapping):
            raise InvalidInput(
                'recall must be a dict of the arguments of recall, such as {"k": 5}, '
                f"not {validation.brief(options)}."
            )
        for key in options:
            validation.choice(key, "key of recall", OPTIONS)
        given = {key: value for key, value in options.items() if value is not None}
        return cls(given | read_request("", **given).filters.given(), count)

    def search(self, recall: Callable[..., Recall], query: str, k: int) -> Recall:
        """Return up to `k` hits above the floor. Small talk is not searched for at all."""
        if "min_score" not in self.options and is_small_talk(query):
            return Recall(query=query)
        options = {"kinds": _KINDS, "min_score": _FLOOR, **self.options, "k": k, "budget": None}
        # The query is often a whole message, of any length.
        found = recall(query[: validation.MAX_QUERY_CHARS], **options)
        return attrs.evolve(found, hits=tuple(hit for hit in found if not _is_echo(hit)))

    def select(self, *searches: Recall, seen: Container[str] = ()) -> list[Hit]:
        """Return the hits to show, best first, without the records that the model has `seen`."""
        hits: dict[str, Hit] = {}
        for found in searches:
            new = [hit for hit in found if hit.id not in seen]
            if new and "min_score" not in self.options:
                convincing = new[0].score >= _CONVINCING and not _is_vague(found.query)
                likely = sum(hit.score >= _LIKELY for hit in new) if convincing else 0
                new[likely:] = self._within(new[likely:], _DOUBTFUL_TOKENS, _LABEL_TOKENS)
            hits |= {hit.id: hit for hit in new if hit.score >= hits.get(hit.id, hit).score}
        ranked = sorted(hits.values(), key=lambda hit: -hit.score)[: self.options.get("k")]
        return self._within(ranked, self.options["budget"]) if "budget" in self.options else ranked

    def _within(self, hits: list[Hit], tokens: int, label: int = 0) -> list[Hit]:
        kept = []
        for hit in hits:
            if (cost := self.count(hit.text) + label) <= tokens:
                kept.append(hit)
                tokens -= cost
        return kept


def is_small_talk(text: str) -> bool:
    """Tell whether a text only greets, thanks or agrees."""
    return _is_pleasantry(text, subjects=0)


def _is_vague(text: str) -> bool:
    """Tell whether a text says too little for its many matches to matter: "I see", "love it"."""
    if len(text) > _LONGEST_SMALL_TALK:
        return False
    allowed = 1 if _REMARK.search(text.lower()) else 0
    return len(subject_words(text)) <= allowed or _is_pleasantry(text, subjects=2)


def _is_pleasantry(text: str, *, subjects: int) -> bool:
    """Tell whether a text has words of small talk, asks nothing, and names few subjects."""
    if len(text) > _LONGEST_SMALL_TALK:
        return False
    words = set(_WORD.findall(_PLEASANTRY.sub("ok", text.lower())))
    if not words:
        return True
    if words.isdisjoint(english.SMALL_TALK) or not words.isdisjoint(english.QUESTION_WORDS):
        return False
    return len(words - english.BESIDE_SMALL_TALK - _NO_SUBJECT) <= subjects


def subject_words(text: str) -> list[str]:
    """Return the words that tell what a text is about, in order."""
    return [word for word in _WORD.findall(text) if word.lower() not in _NO_SUBJECT]


def _is_echo(hit: Hit) -> bool:
    is_prompt = isinstance(hit.record, Message) and hit.record.role in SYSTEM_ROLES
    return is_prompt or not _ECHOES.isdisjoint(hit.flags)
