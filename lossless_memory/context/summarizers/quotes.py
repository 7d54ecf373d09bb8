"""Split a transcript into the sentences that a summary may quote, and tell prose from the rest."""

import enum
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from lossless_memory.protocols import SummaryRequest
from lossless_memory.text.patterns import lazy_re

_STAMP = r"(?:\[(\d{4}-\d\d-\d\d)[ \d:]{0,9}\] )?"
_TURN = lazy_re(_STAMP + r"(?:([^\s:][^:]{0,79}):(?: |$))?")
_QUOTED_TURN = lazy_re(_STAMP + r"(?:((?:[\w.-]{1,40} ?){1,3}+): )?")  # Prose has colons too.
_SENTENCE_END = lazy_re(
    r"[.!?](?<!\b[A-Z]\.)(?<!\b[DM][rs]\.)(?<!\bMrs\.) |[。！？]"
    r"|[^\W\d] [-–] (?=(?:it|that|so|such|they)\b)"  # A remark that trails a fact.
)
_CLAUSE_END = lazy_re(r"(?<=[,;] )|(?<= - )|(?<=[，；、])")
_JSON_MARKS = lazy_re(r'\\[nt"]|[{}\[\]"]')
_HEADING = lazy_re(r"^#{1,6} (.*)")
_LOOSE_SPACE = lazy_re(r" (?=[,)]|:(?: |$))|(?<=\() ")
_MARKUP = lazy_re(r"^(?:[-*#>]+|\d+\.) |\*\*")
_INTERJECTION = lazy_re(r"(?:(?:Yeah|Yep|So|Oh|Wow|Well|Sure|BTW|Anyway|Actually), )+(?=\w)")
_LONGEST = 240  # Characters in one quotation.
_CHUNK = lazy_re(rf"\S.{{0,{_LONGEST}}}(?: |$)|\S{{1,{_LONGEST}}}")
_LEAST_EDGE = 700  # Characters that are read at each end of a reply. A longer summary reads more.
_DATED_FROM = 80  # Tokens. In a shorter summary, a date would crowd out what happened.

_CALL = lazy_re(r"([\w.:-]{1,80})\((\{.*)")
_LISTING = lazy_re(
    r"\d+[→\t]|</?[a-z][\w-]*[ >]|[+-]{3} |@@ |Outline: |(?:def|class|import|from|return) "
)
_INLINE_CODE = lazy_re(r"`[^`]*`|\bhttps?://\S+")
_CODE_MARKS = dict.fromkeys(map(ord, "{}[]=<>|\\^~→/_"))
_FAULT = lazy_re(r"error|fail|exception|fatal|denied", re.IGNORECASE)
_SHORT_ARGUMENT = 60  # Characters.
_ARGUMENTS = 3
_LONGEST_DATA = 90
_FIELDS_OF_DATA = 3


class Form(enum.Enum):
    PROSE = enum.auto()
    CALL = enum.auto()
    DATA = enum.auto()
    CODE = enum.auto()


class Quote(NamedTuple):
    turn: int
    day: str
    speaker: str
    text: str
    form: Form


def split(request: SummaryRequest) -> Iterator[Quote]:
    longest = min(_LONGEST, 3 * request.max_tokens)
    for number, (day, speaker, lines) in enumerate(_turns(request), 1):
        shown = day if request.max_tokens >= _DATED_FROM else ""
        for line, fenced in _worth_reading(lines, speaker, max(request.max_tokens, _LEAST_EDGE)):
            for text, form in _of_line(line, longest, fenced=fenced):
                yield Quote(number, shown, speaker, text, form)


def _turns(request: SummaryRequest) -> list[tuple[str, str, list[str]]]:
    """Return each turn's day, speaker and lines."""
    turns: list[tuple[str, str, list[str]]] = []
    day = ""
    for line in request.text.split("\n"):
        if not line:
            day = "" if request.depth else day
        elif turns and line.startswith("  "):
            turns[-1][2].append(line.strip())
        else:
            head = (_QUOTED_TURN if request.depth else _TURN).match(line)
            assert head is not None
            day = head[1] or day
            turns.append((day, head[2] or "", [line[head.end() :].strip()]))
    return turns


def _worth_reading(lines: list[str], speaker: str, edge: int) -> Iterator[tuple[str, bool]]:
    """Yield a turn's lines, and whether each is in a fence of code.

    The middle of a long reply is passed over, but for calls. Its opening and its end sum it up.
    """
    before, after, fenced = 0, sum(map(len, lines)), False
    for line in lines:
        after -= len(line)
        is_middle = speaker == "assistant" and min(before, after) > edge
        before += len(line)
        if line.startswith("```"):
            fenced = not fenced
        elif line and (not is_middle or _CALL.match(line)):
            yield line, fenced


def mentions_fault(text: str) -> bool:
    return bool(_FAULT.search(text))


def _of_line(line: str, longest: int, *, fenced: bool) -> Iterator[tuple[str, Form]]:
    if call := _CALL.match(line):
        yield _call(call[1], call[2][:-1]), Form.CALL
    elif '":' in line and not fenced:
        fields = _sentences(_JSON_MARKS.sub(" ", line), min(longest, _LONGEST_DATA))
        yield from ((text, Form.DATA) for text in fields)
    elif fenced or _LISTING.match(line):
        yield line[:longest], Form.CODE
    else:
        # A heading says as little as any other lead-in.
        line = _MARKUP.sub("", _HEADING.sub(r"\1:", line))
        yield from ((text, _form(text)) for text in _sentences(line, longest))


def _form(sentence: str) -> Form:
    if sentence.count(": ") >= _FIELDS_OF_DATA:
        return Form.DATA
    if sentence.endswith(")") and "(" in sentence.partition(" ")[0][1:]:
        return Form.CALL
    bare = _INLINE_CODE.sub("", sentence) if "`" in sentence or "://" in sentence else sentence
    marks = len(bare) - len(bare.translate(_CODE_MARKS))
    return Form.CODE if marks > 2 + len(bare) // 20 else Form.PROSE


def _call(name: str, arguments: str) -> str:
    """Return a tool call with its short arguments only, and the ends of its paths."""
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        return f"{name}()"
    values = (
        "/".join(str(value).split("/")[-2:]) if "path" in key else str(value)
        for key, value in parsed.items()
        if isinstance(value, str)
    )
    short = [value for value in values if 0 < len(value) <= _SHORT_ARGUMENT and "\n" not in value]
    return f"{name}({', '.join(short[:_ARGUMENTS])})"


def _sentences(line: str, longest: int) -> Iterator[str]:
    """Split a line into sentences, and the long ones among them into runs of clauses."""
    line = " ".join(line.split())
    if " :" in line or " ," in line or " )" in line or "( " in line:
        line = _LOOSE_SPACE.sub("", line)
    start = 0
    for stop in (*(end.end() for end in _SENTENCE_END.finditer(line)), len(line)):
        sentence, start = line[start:stop].strip().removeprefix("… "), stop
        if sentence.endswith((" -", " –")):
            sentence = sentence[:-2] + "."
        if opening := _INTERJECTION.match(sentence):
            sentence = sentence[opening.end() :]
        if len(sentence) > longest:
            yield from _runs_of_clauses(sentence, longest)
        elif sentence:
            yield sentence


def _runs_of_clauses(sentence: str, longest: int) -> Iterator[str]:
    run = ""
    for clause in _CLAUSE_END.split(sentence):
        if len(run) + len(clause) > longest:
            yield from map(str.strip, _CHUNK.findall(run))
            run = ""
        run += clause
    yield from map(str.strip, _CHUNK.findall(run))
