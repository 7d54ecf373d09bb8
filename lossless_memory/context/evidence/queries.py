"""What a context searches for: its query, read with the turns before if it is a follow-up."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import islice, takewhile
from typing import Literal, NamedTuple

from lossless_memory.history.index import History
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.messages import formats
from lossless_memory.messages.formats.neutral import Text, part_text
from lossless_memory.text import english, envelopes
from lossless_memory.text.patterns import lazy_re

Kind = Literal["chat", "remark", "follow", "own"]

_LONGEST_FOLLOW_UP = 200  # Characters. A longer request names its own subject.
_LIKELY_SMALL_TALK, _MAYBE_SMALL_TALK = 0.6, 0.25
_LIKELY_FOLLOW_UP = 0.5
_MESSAGES_READ = 40  # A tool loop may lie between a request and the one before.
_LONGEST_BURST, _BURST_PAUSE = 4, timedelta(minutes=10)
_CHARACTERS_READ = 600
_TURNS_READ = 4
_WORDS_PER_TURN = 8
_WORDS = 14
_WORD = lazy_re(r"[^\W_]+")
_NO_SUBJECT = english.FILLER | english.STOP_WORDS | english.SMALL_TALK | english.BESIDE_SMALL_TALK


class OpenRequest(NamedTuple):
    """The user's last message, with the `seq` of each message shortly before it, newest first.

    People send a question, and then "thanks!" or another. `unanswered` has what came just before.
    """

    id: str
    at: datetime
    text: str
    earlier: Sequence[int]
    unanswered: Mapping[str, str]
    """Each text by its message's id, oldest first."""


def open_request(view: View, history: History) -> OpenRequest | None:
    position = history.open_request(view.record)
    if position is None:
        return None
    message = view.record(history.live[position].seq)
    assert isinstance(message, Message)
    earlier = history.live[max(position - _MESSAGES_READ, 0) : position]
    seqs = [ref.seq for ref in reversed(earlier)]
    unanswered = _unanswered(message, map(view.record, seqs))
    return OpenRequest(message.id, message.at, _said(message), seqs, unanswered)


def _unanswered(last: Message, newest_first: Iterable[Record]) -> dict[str, str]:
    """Return what the speaker said just before, with no reply. A longer run is a log or a group."""

    def is_of_burst(record: Record) -> bool:
        is_same_speaker = isinstance(record, Message) and record.speaker == last.speaker
        return is_same_speaker and last.at - record.at <= _BURST_PAUSE

    burst = list(islice(takewhile(is_of_burst, newest_first), _LONGEST_BURST))
    if len(burst) == _LONGEST_BURST:
        return {}
    return {record.id: _said(record) for record in reversed(burst)}


def kind_of(text: str) -> Kind:
    """Tell small talk, a remark, a follow-up to the turns before, and a request on its own.

    The classifier now and then takes a short request for small talk. So where the text has a word
    that could name a subject, it counts only as a remark.
    """
    from lossless_memory.text.classifier import classifier  # It loads numpy.

    if len(text) > _LONGEST_FOLLOW_UP:
        return "own"
    words = set(_WORD.findall(text.lower()))
    if words <= english.SMALL_TALK:
        return "chat"
    [sentences] = classifier("requests").classify([text])
    chance = min((sentence.chance("chat") for sentence in sentences), default=1.0)
    if chance >= _LIKELY_SMALL_TALK:
        return "chat" if words <= _NO_SUBJECT else "remark"
    if chance >= _MAYBE_SMALL_TALK and "?" not in text and not words.isdisjoint(_NO_SUBJECT):
        return "remark"
    follows = any(sentence.chance("follow") >= _LIKELY_FOLLOW_UP for sentence in sentences)
    return "follow" if follows else "own"


def subject_words(text: str) -> list[str]:
    """Return the words that tell what a text is about, in order."""
    return [word for word in _WORD.findall(text) if word.lower() not in _NO_SUBJECT]


def subject(newest_first: Iterable[Record]) -> str:
    """Return the telling words of the last few turns, with names before the others."""
    words: dict[str, None] = {}
    turns = 0
    for record in newest_first:
        found = subject_words(_said(record)[:_CHARACTERS_READ])
        if found:
            found.sort(key=str.islower)
            words |= dict.fromkeys(found[:_WORDS_PER_TURN])
            turns += 1
        if turns == _TURNS_READ or len(words) >= _WORDS:
            break
    return " ".join(words)


def _said(record: Record) -> str:
    """Return what the user or the assistant said, without thinking, calls, results or envelope."""
    if not isinstance(record, Message) or record.role not in ("user", "assistant"):
        return ""
    parts = formats.read(record.raw).parts
    text = "\n".join(part_text(part) for part in parts if isinstance(part, Text))
    return envelopes.unwrap(text).text
