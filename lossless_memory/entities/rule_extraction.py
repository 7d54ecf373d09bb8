"""Finding speakers, proper names, identifiers and paths in text, without a model."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.messages import content
from lossless_memory.text import english
from lossless_memory.text.patterns import lazy_re
from lossless_memory.text.words import normalize

MAX_NAME_CHARS = 200
_MAX_SCANNED = 100_000
_LOOK_BACK = 200

_CAPITAL = f"[{''.join(filter(str.isupper, map(chr, range(0x590))))}]"
_LETTER = r"[A-Za-z0-9À-ÖØ-öø-֏Ḁ-ỿ]"
# Capitals and digits, as in a flight's number, but not a quantity such as 256GB.
_SERIAL = r"(?=[A-Z]*+\d)(?!\d++[A-Z]{0,3}\b)[A-Z\d]{5,}+(?![a-z])"
_REST = (
    rf"(?:(?<=[OD])['’](?={_CAPITAL}))?{_LETTER}*+(?:-{_CAPITAL}{_LETTER}*+)?+(?![_/]|-\d|\.[a-z])"
)
_JOINT = r" (?:(?:of|of the|de|da|del|van|von|der) )?"
# It starts with a set of characters, which lets the engine skip to the next capital.
_CAPITALISED = lazy_re(
    rf"{_CAPITAL}(?<!{_LETTER}.)(?<![_'’/\\.@-].)(?<!(?={_SERIAL}).){_REST}"
    rf"(?:{_JOINT}(?!{_SERIAL}){_CAPITAL}{_REST}){{0,5}}"
)
_CODE = lazy_re(
    rf"""
    (?<![\w./\\@#~+-])
    (?: (?P<path> [a-z]++://[^<>"'`()\[\]\\]++
        | (?:~|\.\.?)?/[\w.@-]++(?:/[\w.@-]++)++ | (?:~|\.\.?)/[\w.@-]++
        | [A-Z]:(?:\\++[\w.-]++)++
        | (?:[\w.-]++/)*+ [\w-]{{2,}}+(?:\.[\w-]+)*?
          \.(?:[ch]|py|[jt]sx?|go|rs|rb|sh|cpp|java|sql|md|txt|csv|jsonl?|toml|ya?ml|ini|cfg|log
              |html|css|xml|pdf|png|jpe?g|docx|xlsx|ipynb|zip|com|org|io)(?![\w(@]|\.\w) )
      | [\w.+-]++@[\w-]++(?:\.[\w-]++)++ | @\w{{2,}}+(?!\(|\.\w) | \#\d{{2,}}+
      | v\d++(?:\.\d++)++ | [A-Z]{{2,}}+-\d++ | [a-z]++(?:-[a-z]++)*+-\d\w*+
      | [A-Za-z][A-Za-z\d]++(?:_[A-Za-z\d]++)++ | [a-z]++[A-Z][A-Za-z\d]++ | {_SERIAL}
      | (?<=`)[a-z_][\w.-]++(?=`) )
    """,
    re.VERBOSE | re.ASCII,
)
_MID_SENTENCE = lazy_re(r"(?:[^\W_][,;]? (?:[\"“(]|\*+)?|\b(?:Dr|Mr|Mrs|Ms)\. |[\u3040-\u9fff])\Z")
_AS_SUBJECT = lazy_re(
    r"['’]s \w|, (?:my|our|who|can|could|please)\b| and [A-Z]"
    rf"| (?:{'|'.join(sorted(english.AFTER_SUBJECT))}|[a-z]{{2,}}(?:s \w+|ed))\b"
)
# The start of a line, up to a point within a Markdown heading or a leading bold label.
_IN_TITLE = lazy_re(r"[ \t]*+(?:#++ .*|(?:[-*+|] |\d++\. )?\*\*[^*]*+)")
_LIST_MARK = lazy_re(r"[ \t]*+(?:[-*+]|\d++\.) ")
_LOWER_CASE = lazy_re(r"(?<!\S)[a-zß-öø-ÿа-я]++(?=[.,;:!?]*+(?!\S))")


class Evidence(IntEnum):
    """How much a word's capitals say."""

    NONE = 0
    """It starts a sentence or stands in a title, as any word might."""
    SOME = 1
    """It is written or placed like a name, unless it proves to be an ordinary word."""
    SURE = 2


class Mention(NamedTuple):
    """A name as it was written, or a word that may be one."""

    name: str
    type: str
    evidence: Evidence = Evidence.SURE


def key_of(name: str) -> str:
    """Return what the spellings of one name share: case, accents and spacing don't count."""
    if not name.isascii():
        letters = normalize("NFKD", content.well_formed(name))
        name = "".join(char for char in letters if not "\u0300" <= char <= "\u036f")
    return " ".join(name.casefold().split())


def names_of(record: Record) -> dict[str, Mention]:
    """Return, by key, the record's speaker and what its text names, each at its surest."""
    found: dict[str, Mention] = {}
    if speaker := _speaker(record):
        found[key_of(speaker)] = Mention(speaker, "speaker")
    for each in names_in(record.text[:_MAX_SCANNED]):
        key = key_of(each.name)
        if key not in found or found[key].evidence < each.evidence:
            found[key] = each
    found.pop("", None)
    return found


def lower_case_words(record: Record) -> set[str]:
    return set(_LOWER_CASE.findall(record.text, 0, _MAX_SCANNED))


def spoken(record: Record) -> str:
    """Return the record's text, after its speaker if it is a message."""
    return f"{record.speaker}: {record.text}" if isinstance(record, Message) else record.text


def is_common(word: str) -> bool:
    """Tell whether a word is too ordinary to be a name, whatever its case."""
    return len(word) < 2 or word.lower() in english.COMMON


def names_in(text: str) -> Iterator[Mention]:
    """Return the proper names in a text, then its identifiers and paths."""
    for match in _CAPITALISED.finditer(text):
        if len(match[0]) <= MAX_NAME_CHARS and not is_common(match[0]):
            yield from _proper_names(text, *match.span())
    for word in text.split():
        if not (word.isalpha() and word.islower()):
            yield from _codes_in(word)


def _speaker(record: Record) -> str:
    # The `name` of a tool's result is the tool's.
    if isinstance(record, Message) and record.author in ("user", "assistant"):
        return record.speaker[:MAX_NAME_CHARS] if record.speaker != record.author else ""
    return ""


def _codes_in(word: str) -> Iterator[Mention]:
    bare = word.rstrip(".,;:!?")
    if bare.isalpha() and bare[1:].islower():
        return
    for match in _CODE.finditer(word):
        name = match[0].rstrip(".,;:!?")
        is_field = word.startswith(('":', "':"), match.end())  # JSON's keys are in every record.
        if len(name) <= MAX_NAME_CHARS and not is_field:
            yield Mention(name, "path" if match["path"] else "identifier")


def _proper_names(text: str, start: int, end: int) -> Iterator[Mention]:
    """Read a run of capitalised words, less the common words at its ends."""
    words = text[start:end].split(" ")
    while words and (words[-1].islower() or is_common(words[-1])):
        end -= len(words.pop()) + 1
    if words and words[0].lower() in english.LEADING_VERBS and not _mid_sentence(text, start):
        start += len(words.pop(0)) + 1
    while words and (words[0].islower() or is_common(words[0])) and words[0] not in english.OPENERS:
        start += len(words.pop(0)) + 1
    if not words or text.startswith(("'t", "’t"), end):
        return
    evidence = _evidence(text, start, end)
    yield Mention(text[start:end], "name", evidence)
    if len(words) > 1 and evidence < Evidence.SURE:  # "Brief Carla" may be about Carla.
        yield Mention(" ".join(words[1:]), "name", Evidence.NONE)


def _evidence(text: str, start: int, end: int) -> Evidence:
    name, line = text[start:end], text[max(0, start - _LOOK_BACK) : start].rpartition("\n")[2]
    if _IN_TITLE.fullmatch(line) or (text.startswith(":", end) and _LIST_MARK.match(line)):
        return Evidence.NONE
    if name.isupper():  # An acronym, or shouting.
        return Evidence.SOME
    if _mid_sentence(text, start):
        return Evidence.SURE
    subject = bool(_AS_SUBJECT.match(text, end)) and not name.endswith(("ing", "ly"))
    return Evidence(subject + (not name[1:].islower()))


def _mid_sentence(text: str, start: int) -> bool:
    return bool(_MID_SENTENCE.search(text, max(0, start - 5), start))
