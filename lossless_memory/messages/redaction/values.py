"""Read the value that stands where a secret might, and judge how much it looks like one."""

import enum
import re
from typing import NamedTuple

from lossless_memory.text.patterns import lazy_re

MARKER_START = "[REDACTED:"


class Secret(NamedTuple):
    """A span of text to replace. `kind` goes into the marker."""

    start: int
    stop: int
    kind: str = "secret"


class Strength(enum.IntEnum):
    """How much a value looks like a secret. The vaguer its name, the more it needs."""

    NONE = 0
    """A reference or a stand-in, such as `$TOKEN` or `<your key>`."""
    WORD = 1
    """Words or a number, such as `swordfish` or `412/415`."""
    PASSWORD = 2
    """Letters with digits or signs, such as `hunter2`."""
    KEY = 3
    """Nothing that a person would choose as a name."""


class Value(NamedTuple):
    text: str
    start: int
    is_quoted: bool

    @property
    def secret(self) -> Secret:
        return Secret(self.start, self.start + len(self.text))


_VALUE = lazy_re(
    r"""(?:[bru@]|br)? (?P<quote>\"{3}|'{3}|\\{0,3}["'`])
        (?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n])){0,4000}+) (?P=quote)
    | “(?P<typeset>[^\n“”]{1,200}+)”
    | (?P<bare>(?:[^\s"'`\\]|\\(?![nrt"\\]))++)""",
    re.VERBOSE,
)
# What follows a bare value in a query, a connection string, a call or markup.
_NEXT_FIELD = lazy_re(
    r"[&;,](?=[A-Za-z_][\w.-]{0,40}+=)|,(?=[a-z][A-Za-z]{2,40}+:)|</|/>|\)[.\]][\w(]"
)
_STAND_IN = lazy_re(
    r"""\$[({] | \$[A-Z_][A-Z\d_]*$ | \$[A-Za-z_][A-Za-z_.:>-]*\d?(?:$|\[) | \$\d$
    | [#%]?\{+(?:[\w\s.\[\]()|:$'-]*+(?:\}|$))
    | <.*>$ | <[A-Za-z_-]*$ | \[[A-Za-z_ ]*\]?$ | %\(?\w*\)?[sv]$ | %\w+%$
    | (?:~|\.{1,2})/ | /[a-z]{2,}/ | [A-Z]:\\ | [a-z]{2,10}:// | [\^~]?\d+\.\d+\.\d+
    | \d{4}-\d\d-\d\dT\d\d:
    | .{0,2}$ | [\W_]*$ | .{0,12}(?:\.{3}|…|\*{3}|[xX]{4})[xX*.]*$
    | (?i:true|false|null|none|nil|undefined|string|str|include|omit|same-origin|required|optional
        |number|boolean|unknown|yes|off|todo|redacted|hidden|missing|invalid|incorrect)\W*$
    | (?i:(?:sha|aes|rsa|[hre]s)-?(?:1|128|256|384|512|2048|4096)(?:-gcm|-cbc)?|base(?:32|64)
        |argon2(?:i|d|id)?|pbkdf2|1password|keepass2|varchar\(\d+\)?)$
    | (?i:(?:your|enter|insert|replace|paste)[a-z_ -]*(?:key|token|secret|password|here|me))$""",
    re.VERBOSE,
)
# A word, or several in camel case.
_WORD = r"[a-z]{0,24}+(?:[A-Z]{1,5}+[a-z]{2,24}+|To|Of|In|By|Id|Is)*+[A-Z]{0,24}+"
_WORDS = lazy_re(rf"(?:{_WORD}\d*+(?:[-_./:, ]++|$))*+", re.ASCII)
_LETTERS_THEN_DIGITS = lazy_re(r"[A-Za-z]{3,}+[_-]?\d++")
_LETTER = lazy_re(r"[A-Za-z]")
_ODD_CHARACTER = lazy_re(r"[\d!@#$%^&*+=]|[a-z][A-Z][a-z]?[A-Z]")
_NO_PART_OF_A_KEY = lazy_re(r"[^\x21-\x7e]|<[\w/]+>|\(\)")
_SHORTEST_PASSWORD, _SHORTEST_KEY, _LONGEST_NUMBERED_WORD = 6, 8, 15


def value_at(text: str, position: int) -> Value | None:
    """Return the quoted string or the bare word that starts here, less the punctuation after it."""
    found = _VALUE.match(text, position)
    if not found:
        return None
    if found["bare"] is None:
        group = "quoted" if found["quote"] else "typeset"
        return Value(found[group], found.start(group), is_quoted=True)
    bare = _NEXT_FIELD.split(found["bare"], maxsplit=1)[0]
    if not bare.endswith("..."):
        bare = bare.rstrip(",;.)]}")
    return Value(bare, position, is_quoted=False)


def strength(value: str) -> Strength:
    if MARKER_START in value or _STAND_IN.match(value):
        return Strength.NONE
    if len(value) < _SHORTEST_PASSWORD or _NO_PART_OF_A_KEY.search(value):
        return Strength.WORD
    if _LETTERS_THEN_DIGITS.fullmatch(value):
        return Strength.KEY if len(value) > _LONGEST_NUMBERED_WORD else Strength.PASSWORD
    if _WORDS.fullmatch(value) or not (_LETTER.search(value) and _ODD_CHARACTER.search(value)):
        return Strength.WORD
    return Strength.KEY if len(value) >= _SHORTEST_KEY else Strength.PASSWORD
