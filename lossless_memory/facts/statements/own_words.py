"""Finding the statements in a message, outside all that the user only quoted or pasted."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lossless_memory.facts.statements import rules
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.messages import content
from lossless_memory.messages.formats.neutral import Text
from lossless_memory.text.patterns import lazy_re

_LONGEST_TYPED = 1_500  # Characters. A longer text is taken to be pasted.
_LONGEST_STATEMENT = 300

# Tags, such as those around recalled text or a host's reminders. One left open runs to the end.
_TAGGED = lazy_re(r"<([a-zA-Z][\w:-]*+)[^<>]*+>.*?(?:</\1>|\Z)", re.DOTALL)
_QUOTED = lazy_re(
    r"""(```|~~~|\"\"\").*?(?:\1|\Z) | ^(?:>|\ {4}|\t)[^\n]*
    | "(?=[^"]*\ [^"]*\ )[^"]*(?:"|\Z) | [“«][^”»]*(?:[”»]|\Z) | (?<!\w)['‘]I\b.*?[.!]['’]""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
# From one of these on, the words are a document's, or those of a part that the user plays.
_DOCUMENT_STARTS = lazy_re(
    r"""^(?:\#+\ |-{3}|={3}|dear\ |(?:from|to|subject|title):|(?:hi|hello)\ (?!there)\w+,$)
    | ^(?![^\n]*\b(?:me|preferences|rules|remember)\b)[^\n]*:[ \t]*$
    | \b(?:said|says|wrote|writes|reads|texted|sent(?:\ me)?(?:\ this)?|told\ me)(?:\ me)?\ ?[:,\n]
    | \bthis[.?]?[ \t]*\n | \bfrom\ the\ (?:manual|docs|article|book|website)\b
    | \bwrite\ an?\ (?:story|bio|poem|script)\b
    | \b(?:pretend|imagine|suppose|role-?play|in\ character|act\ as|forwarded|pasted)\b
    | \b(?:translate|proofread|rewrite|rephrase|summari[sz]e|edit|correct|fix|improve|review|check
        |here(?:'s|’s|\ is)|this\ is)\b[^.!?\n]*(?::|\b(?:following|below)\b)
    | \b(?:this|the\ following|here(?:'s|’s|\ is)\ \w+)\ (?:\w+\ )?(?:e-?mail|letter|essay|text|post
        |article|message|review|story|poem|bio|paragraph|document|transcript)\b""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_DOCUMENT_ENDED = lazy_re(
    r"""\b(?:translate|proofread|rewrite|rephrase|summari[sz]e)\ (?:this|that|it|the\ above)\b
        (?:\ (?:into|to|in|for)\ \w+)?(?:,?\ please)?\W*\Z
    | ^(?:sincerely|(?:best|kind)\ regards|regards|best|yours\ \w+),$""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_SENTENCE = lazy_re(r"[^\s\0*•-](?:\b(?:Dr|Mrs?|Ms|St|e\.g)\.|[^.!?\n\0]|[.!?](?=\S))*+[.!?]?")
# Where a statement gives way to a request: "I'm vegan, so what should I cook?"
_REQUEST = lazy_re(
    r"(?:[,;:]| [-–—]| and| so)(?: so| and| but)? (?=(?:(?:can|could|would|do) you|(?:can|should) i"
    r"|what|where|how|any|is there|find|suggest|recommend|give me|help me|tell me"
    r"|(?:i'm|i’m|i am) (?:looking|planning|trying|wondering)|i (?:need|was wondering))\b)",
    re.IGNORECASE,
)
_AND = lazy_re(r"(?:,? (?:and|but)|;) (?=(?:I|my|always|never)\b)|, (?=I['’]m\b)")
_NEXT_CLAUSE = lazy_re(
    r"(?:(?:,? (?:and|but|so|because|since|as)|^(?:Since|Because|As)|;) |, (?=I['’]m\b))"
    r"(?=(?:I|my)\b)"
)
_CONDITION = lazy_re(r"\b(?:if|unless|whether|thinks?|thought|wish|claims?|said|says)\b", re.I)


class UserStatement(NamedTuple):
    """A sentence of a user's, word for word. `start` is its place in the message's text."""

    text: str
    topic: str
    start: int


def statements_in(record: Record) -> list[UserStatement]:
    """Return what a user's message says that will still hold later. Other records have none."""
    if not isinstance(record, Message) or record.author != "user":
        return []
    plain = record.raw.get("content")
    parts = [Text(plain)] if isinstance(plain, str) else content.parts(record.raw)
    texts = (part.text for part in parts if isinstance(part, Text))
    # Most texts have none, and that is quicker to see than what in them was pasted.
    likely = (text for text in map(_untagged, texts) if any(_statements(text)))
    return [statement for text in likely for statement in _statements(_unquoted(text))]


def _statements(text: str) -> Iterator[UserStatement]:
    for sentence in _SENTENCE.finditer(text):
        # A sentence that runs into a quotation would lose its meaning without it.
        if sentence[0].endswith((".", "!", "?")) or not text.startswith("\0", sentence.end()):
            yield from _in_sentence(sentence[0].rstrip(), sentence.start())


def _in_sentence(sentence: str, offset: int) -> Iterator[UserStatement]:
    """Split a sentence where a new statement begins, so that each can be replaced by itself."""
    found: list[UserStatement] = []
    stop = len(sentence)
    opens = rules.may_open(sentence, 0)
    joints = _AND if opens else _NEXT_CLAUSE  # A statement keeps its reason.
    for end, start in reversed([(0, 0), *(joint.span() for joint in joints.finditer(sentence))]):
        if (rules.may_open(sentence, start) if start else opens) and not _CONDITION.search(
            sentence, 0, start
        ):
            text = _REQUEST.split(sentence[start:stop], maxsplit=1)[0]
            topic = rules.topic_of(text)
            if topic and len(text) <= _LONGEST_STATEMENT and not (start and topic == "taste"):
                found.append(UserStatement(text, topic, offset + start))
            stop = end
    return reversed(found)


def _untagged(text: str) -> str:
    """Return a text with NULs in place of its tagged parts, or nothing if the rest is too long."""
    text = _TAGGED.sub(_blank, text)
    return text if len(text) - text.count("\0") <= _LONGEST_TYPED else ""


def _unquoted(text: str) -> str:
    """Return a text with NULs in place of all that the user may not have written themselves."""
    if _DOCUMENT_ENDED.search(text):
        return ""
    if document := _DOCUMENT_STARTS.search(text):
        text = text[: document.start()] + "\0"
    return _QUOTED.sub(_blank, text)


def _blank(found: re.Match[str]) -> str:
    return "\0" * len(found[0])
