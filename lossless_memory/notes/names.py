"""Finding speakers, proper names, identifiers and paths in text, without a model."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from lossless_memory import content
from lossless_memory.records.base import Record
from lossless_memory.records.conversation import Message

MAX_NAME_CHARS = 200
_MAX_SCANNED = 100_000

_CAPITAL = f"[{''.join(filter(str.isupper, map(chr, range(0x590))))}]"
_LETTER = r"[A-Za-z0-9À-ÖØ-öø-֏Ḁ-ỿ]"
_REST = rf"(?:(?<=[OD])['’](?={_CAPITAL}))?{_LETTER}*+(?:-{_CAPITAL}{_LETTER}*+)?+"
_JOINT = r" (?:(?:of|of the|de|da|del|van|von|der) )?"
# It starts with a set of characters, which lets the engine skip to the next capital.
_CAPITALISED = re.compile(
    rf"{_CAPITAL}(?<!{_LETTER}.)(?<![_'’/\\.@-].){_REST}(?![_/]|-\d|\.[a-z])"
    rf"(?:{_JOINT}{_CAPITAL}{_REST}(?![_/]|-\d|\.[a-z])){{0,5}}"
)
_CODE = re.compile(
    r"""
    (?<![\w./\\@#~+-])
    (?: (?P<path> [a-z]++://[^<>"'`()\[\]\\]++
        | (?:~|\.\.?)?/[\w.@-]++(?:/[\w.@-]++)++ | (?:~|\.\.?)/[\w.@-]++
        | [A-Z]:(?:\\++[\w.-]++)++
        | (?:[\w.-]++/)*+ [\w-]{2,}+(?:\.[\w-]+)*?
          \.(?:[ch]|py|[jt]sx?|go|rs|rb|sh|cpp|java|sql|md|txt|csv|jsonl?|toml|ya?ml|ini|cfg|log
              |html|css|xml|pdf|png|jpe?g|docx|xlsx|ipynb|zip|com|org|io)(?![\w(@]|\.\w) )
      | [\w.+-]++@[\w-]++(?:\.[\w-]++)++ | @\w{2,}+ | \#\d{2,}+
      | v\d++(?:\.\d++)++ | [A-Z]{2,}+-\d++ | [a-z]++(?:-[a-z]++)*+-\d\w*+
      | [A-Za-z][A-Za-z\d]*+(?:_[A-Za-z\d]++)++ | [a-z]++[A-Z][A-Za-z\d]++
      | (?<=`)[\w.-]{2,}+(?=`) )
    """,
    re.VERBOSE | re.ASCII,
)
_MID_SENTENCE = re.compile(r"(?:[^\W_][,;]? [\"“(]?|\b(?:Dr|Mr|Mrs|Ms)\. |[\u3040-\u9fff])\Z")
_AS_SUBJECT = re.compile(r"['’]s \w| (?:and [A-Z]|(?:is|was|has|had|said|[a-z]{2,}(?:s|ed))\b)")
_COMMON = frozenset(
    """
    a about absolutely actually add after again agreed ah all also although always am amazing an
    and another any anyone anything anyway appreciate are as at aw awesome aww be because been
    before being besides best both but by bye can check cheers congrats congratulations cool could
    create dear definitely did do does don done dr during each either enjoy error even every
    everyone everything exactly example few finally first for from get give glad go good got great
    guess had haha happy has have he hello her here hey hi his hmm hope how however i if in is it
    its just keep last let life like lol look looks lots love make many may maybe me meanwhile might
    more most mr mrs ms much must my need neither never new next nice no nobody none nope not note
    nothing now of oh ok okay omg on once one only oops or other our over people perhaps please plus
    really remember right same second see several she should since so some someone something
    sometimes sorry sounds start step still such super sure take tell thank thanks that the their
    them then there these they things think this those though time to today tomorrow tonight too
    totally true try two unless until use user very wait want was we well were what whatever when
    where whether which while who whoa why will with without woah woohoo would wow yay yeah yep yes
    yesterday yet you your yup pm false null
    monday tuesday wednesday thursday friday saturday sunday january february march april june july
    august september october november december
    """.split()  # noqa: SIM905 - a list would take a line for each word
)
_OPENERS = frozenset(("New", "Great", "Super", "First", "Will", "May", "April", "June"))


class Found(NamedTuple):
    """A name as it was written, and its type.

    The type is "" for a word that may owe its capital to the start of a sentence. That is a
    mention only if the name is known from elsewhere.
    """

    name: str
    type: str


def key_of(name: str) -> str:
    """Return what the spellings of one name share: case, accents and spacing don't count."""
    if not name.isascii():
        letters = unicodedata.normalize("NFKD", content.well_formed(name))
        name = "".join(char for char in letters if not "\u0300" <= char <= "\u036f")
    return " ".join(name.casefold().split())


def names_of(record: Record, most: int = _MAX_SCANNED) -> dict[str, Found]:
    """Return, by key, the record's speaker and what the first `most` characters name."""
    found: dict[str, Found] = {}
    if speaker := _speaker(record):
        found[key_of(speaker)] = Found(speaker, "speaker")
    for each in names_in(record.text[:most]):
        key = key_of(each.name)
        if key not in found or not found[key].type:
            found[key] = each
    found.pop("", None)
    return found


def spoken(record: Record) -> str:
    """Return the record's text, after its speaker if it is a message."""
    return f"{record.speaker}: {record.text}" if isinstance(record, Message) else record.text


def _speaker(record: Record) -> str:
    # The `name` of a tool's result is the tool's.
    if isinstance(record, Message) and record.role in ("user", "assistant"):
        return record.speaker[:MAX_NAME_CHARS] if record.speaker != record.role else ""
    return ""


def names_in(text: str) -> Iterator[Found]:
    """Return the proper names in a text, then its identifiers and paths."""
    for match in _CAPITALISED.finditer(text):
        run = match[0]
        worth_reading = len(run) <= MAX_NAME_CHARS and not is_common(run)
        if worth_reading and (found := _proper_name(text, *match.span())):
            yield found
    for word in text.split():
        bare = word.rstrip(".,;:!?")
        if not (bare.isalpha() and (bare.islower() or bare.istitle())):
            yield from _codes_in(bare)


def _codes_in(word: str) -> Iterator[Found]:
    for match in _CODE.finditer(word):
        if len(match[0]) <= MAX_NAME_CHARS:
            yield Found(match[0].rstrip(".,;:!?"), "path" if match["path"] else "identifier")


def _proper_name(text: str, start: int, end: int) -> Found | None:
    """Read a run of capitalised words, less the common words at its ends."""
    words = text[start:end].split(" ")
    while words and (words[-1].islower() or is_common(words[-1])):
        end -= len(words.pop()) + 1
    while words and (words[0].islower() or is_common(words[0])) and words[0] not in _OPENERS:
        start += len(words.pop(0)) + 1
    if not words or text.startswith(("'t", "’t"), end):
        return None
    name = text[start:end]
    sure = (
        _MID_SENTENCE.search(text, max(0, start - 5), start)
        or (not name[1:].islower() and not text.endswith(("*", "# "), 0, start))
        or (_AS_SUBJECT.match(text, end) and not name.endswith(("ing", "ly")))
    )
    return Found(name, "name" if sure else "")


def is_common(word: str) -> bool:
    """Tell whether a word is too ordinary to be a name, whatever its case."""
    return len(word) < 2 or word.lower() in _COMMON
