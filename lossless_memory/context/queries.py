"""What `context(query=True)` searches for: the open request, read with the turns before it."""

import re
from collections.abc import Iterable

from lossless_memory.context.relevance import is_small_talk, subject_words
from lossless_memory.history.index import History
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.messages import formats
from lossless_memory.messages.formats.neutral import Text, part_text
from lossless_memory.text import english

_LONGEST_FOLLOW_UP = 300  # Characters. A longer request names its own subject.
_SHORT_QUESTION = 50
_CONTINUES = re.compile(r"\s*(?:and|also|but|so|or|what about|how about)\b")
_MESSAGES_READ = 40  # A tool loop may lie between a request and the one before.
_TURNS_READ = 4
_WORDS_PER_TURN = 8
_WORDS = 14


def from_conversation(view: View, history: History) -> list[str]:
    """Return the open request. A follow-up comes again with the subject of the turns before."""
    position = history.open_request(view.record)
    if position is None:
        return []
    request = _said(view.record(history.live[position].seq))
    if is_small_talk(request) or not _is_follow_up(request):
        return [request]
    earlier = history.live[max(position - _MESSAGES_READ, 0) : position]
    subject = _subject(view.record(ref.seq) for ref in reversed(earlier))
    return [request, f"{request} {subject}"] if subject else [request]


def _is_follow_up(request: str) -> bool:
    if len(request) > _LONGEST_FOLLOW_UP:
        return False
    lowered = request.lower()
    is_short_question = len(request) <= _SHORT_QUESTION and request.rstrip().endswith(("?", "？"))
    refers_back = not english.BACK_REFERENCES.isdisjoint(re.findall(r"\w+", lowered))
    return is_short_question or refers_back or bool(_CONTINUES.match(lowered))


def _subject(newest_first: Iterable[Record]) -> str:
    """Return the telling words of the last few turns, with names before the others."""
    words: dict[str, None] = {}
    turns = 0
    for record in newest_first:
        if found := subject_words(_said(record)[: 2 * _LONGEST_FOLLOW_UP]):
            found.sort(key=str.islower)
            words |= dict.fromkeys(found[:_WORDS_PER_TURN])
            turns += 1
        if turns == _TURNS_READ or len(words) >= _WORDS:
            break
    return " ".join(words)


def _said(record: Record) -> str:
    """Return what the user or the assistant said, without thinking, calls and results."""
    if not isinstance(record, Message) or record.role not in ("user", "assistant"):
        return ""
    parts = formats.read(record.raw).parts
    return "\n".join(part_text(part) for part in parts if isinstance(part, Text))
