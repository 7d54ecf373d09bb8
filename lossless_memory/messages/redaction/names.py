"""Secrets that are known by the name before them, in code, settings, commands and prose."""

import re
from collections.abc import Iterator

from lossless_memory.messages.redaction.values import (
    MARKER_START,
    Secret,
    Strength,
    Value,
    strength,
    value_at,
)
from lossless_memory.text.patterns import lazy_re

_LONGEST_NAME = 80

# Every name of a secret has one of these in it, and only there does the scan look closer.
_HINTS = "pass|pw|psk|secret|token|key|cred|auth|sess|kennwort|contrase"
_HINT = lazy_re(_HINTS, re.IGNORECASE)
_HINTED_END = lazy_re(rf"(?:{_HINTS})[\w-]*+")
_NAME_BACKWARDS = lazy_re(r"[\w.-]*+", re.ASCII)
_WORD_BREAK = lazy_re(r"[-. ]|(?<=[a-z\d])(?=[A-Z])")
_VARIANT = lazy_re(r"(?:_?\d+|_(?:prod|dev|test|stag|live|old|new|value|b64|base64|hex)[a-z]*)$")

# Names in snake case, by the least strength that a value needs under each. The first match counts.
_NAMES = {
    Strength.WORD: lazy_re(
        r"""(?:pass_?(?:word|wd|wort|phrase)|kennwort|contrase.a|secret(?:_?key(?:_base)?)?
        | (?:db|pg|sql|redis|smtp|mail|ftp|ssh|user|admin|root|auth|proxy|wifi|store|key|require)
            _?(?:pass|pwd?)
        | (?:api|access|private|auth|account|master|signing|encryption|service_role)_?key
        | (?:api|access|auth|refresh|bot|session)_?token)$""",
        re.VERBOSE,
    ),
    Strength.PASSWORD: lazy_re(r"(?:^|_)(?:pass(?:code|words)?|pwd?|psk|cred(?:ential)?s?)$"),
    Strength.KEY: lazy_re(
        r"""(?:token|secrets|(?:^|_)auth|authorization|sess(?:ion)?id|api_?keys|api_?tokens
        | (?:app|client|consumer|license|subscription|shared|hmac|aes|jwt|ssh|admin|service|deploy
            |write|server|secure|crypto|cipher)_?key(?:_data)?)$""",
        re.VERBOSE,
    ),
}
_HARMLESS = lazy_re(
    r"""(?:page|next|continuation|cursor|sync|progress|idempotency)_?token$
    | (?:^|_)(?:has|is|use|no|show|hide|forgot|reset|change|existing)_(?:password|secret)$
    | (?:publi|cache|primary|foreign|sort|partition|idempotency|object|storage)\w*_key$""",
    re.VERBOSE,
)

_QUOTE = r"""(?:\\{0,3}["'`])"""
_GAP = r"(?:\s|\\[nrt]|\d{1,6}[→\t])"  # A tool may number a file's lines.
# What stands between a name and its value. Each way of writing it is a named group.
_LINK = lazy_re(
    rf"""
    (?P<pair> {_QUOTE}?[,{{]? {_GAP}{{1,40}}+ \{{? {_GAP}{{0,40}}+
        {_QUOTE}?(?:\w{{0,12}}[vV]alue|default|content){_QUOTE}? \ {{0,40}}+[:=]\ *+ )
    | (?P<typed> (?:\??:\ ?[\w&][\w\[\]<>|.?' ]{{0,40}}\ |:\ ?\w{{1,20}}(?=\=["'])|\ +string\ +)
        =\ *+(?=[bru]?["'`\\]) )
    | (?P<assigned> {_QUOTE}?(?:\[\d*\]|\]|\*\*)? [ \t]{{0,60}}+
        (?::=|=>|<-|\?=|:-|=(?![=~])|:(?!:)|：) (?:\*\*)? [ \t]*+
        (?:[|>][-+]?{_GAP}{{1,40}}+)? (?:(?i:basic|bearer|token|bot|apikey)\ (?=\S))? )
    | (?P<element> {_QUOTE}?>(?=[^\s<]{{1,200}}+</) )
    | (?P<argument> (?:{_QUOTE},|\(|{_QUOTE}?[\])]?\ (?:\|\||\?\?|or|={{2,3}}))\ *+(?=[bru@]?{_QUOTE}) )
    | (?P<spaced> {_QUOTE}?(?:\ (?:is|was|to|for\ [\w.@-]{{1,40}}\ is):?(?:\ now)?|\ +\|)?[ \t]++ )
    """,
    re.VERBOSE,
)
_IDENTIFIER = lazy_re(r"[&*@:!]?[A-Za-z_]\w*+(?:(?:\??\.|::|->)[A-Za-z_]\w*+)*+[!?:]?")
_EXPRESSION = lazy_re(r"[(\[!&*]*+[A-Za-z_][\w.:?>-]*+[(\[<]|[(\[]|[-=>|]+$")


def find(text: str) -> Iterator[Secret]:
    """Yield each value that follows a secret's name."""
    lowered = text.encode("ascii", "replace").lower().decode().replace("?", "_")
    position = 0
    while hint := _HINTED_END.search(lowered, position):
        position = hint.end()
        start = _start_of_name(text, hint.start(), position)
        needed = needed_under(text[start:position])
        if needed is None or text.endswith(MARKER_START, 0, start):
            continue
        link = _LINK.match(text, position)
        value = value_at(text, link.end()) if link else None
        if link and value and _is_secret(text, start, link, value, needed):
            yield value.secret
            position = value.secret.stop


def is_secret_under(name: str, value: str) -> bool:
    """Tell whether the whole value of a field with this name is a secret."""
    needed = needed_under(name[-_LONGEST_NAME:]) if _HINT.search(name) else None
    return needed is not None and strength(value) >= needed and not _is_label(value)


def needed_under(name: str) -> Strength | None:
    """Return the strength that makes a value under this name a secret, or None if none does."""
    snake = _VARIANT.sub("", _WORD_BREAK.sub("_", name).lower())
    if _HARMLESS.search(snake):
        return None
    for needed, names in _NAMES.items():
        if names.search(snake):
            return needed
    return Strength.KEY if name.isupper() and snake.endswith("_key") else None


def _start_of_name(text: str, hint: int, stop: int) -> int:
    """Return where the name that has a hint in it starts. "API key" is one name."""
    before = text[max(stop - _LONGEST_NAME, 0) : stop]
    name = _NAME_BACKWARDS.match(before[::-1])
    start = min(stop - len(name[0] if name else ""), hint)
    if text[start - 1 : start + 1] in ("\\n", "\\t"):
        return start + 1
    for qualifier in ("api ", "secret ", "access ", "private ", "license "):
        if text[max(start - len(qualifier), 0) : start].lower() == qualifier:
            return start - len(qualifier)
    return max(start, stop - _LONGEST_NAME)


def _is_secret(text: str, start: int, link: re.Match[str], value: Value, needed: Strength) -> bool:
    name = text[start : link.start()]
    if link.lastgroup in ("argument", "spaced", "element") and not _is_exact(name, link, value):
        needed = max(needed, Strength.PASSWORD)
    if strength(value.text) < needed or _is_label(value.text):
        return False
    if value.is_quoted or link.lastgroup in ("pair", "element"):
        return True
    if link.lastgroup == "spaced":
        return not value.text.startswith("-") and not _is_code(value.text)
    starts_line = start == 0 or text.endswith(("\n", "\\n", "?", "&", ";"), 0, start)
    if name.isupper():
        is_setting = not link[0].startswith(" ")
    else:
        is_setting = link[0] == "=" and (starts_line or name.startswith("-"))
    if is_setting:
        return not (_EXPRESSION.match(value.text) and value.text.endswith(("(", "[")))
    return not _is_code(value.text)


def _is_exact(name: str, link: re.Match[str], value: Value) -> bool:
    """Tell whether a value that has no `=` or `:` before it is still surely this name's."""
    if link.lastgroup == "element":
        return link[0] == ">"
    is_option = name.startswith("--") or name.isupper()
    return link.lastgroup == "spaced" and is_option and value.is_quoted and link[0].isspace()


def _is_code(bare: str) -> bool:
    """Tell whether a value without quotes is a variable, a type, a call or a word of prose."""
    if _EXPRESSION.match(bare):
        return not bare[-1].isalnum() or strength(re.split(r"[(\[<]", bare)[0]) <= Strength.WORD
    if not _IDENTIFIER.fullmatch(bare):
        return not any(map(str.isdigit, bare)) and strength(bare) <= Strength.WORD
    has_hint = bool(_HINT.search(bare)) and sum(map(str.isdigit, bare)) <= 1
    return strength(bare.strip("&*@:!?")) <= (Strength.PASSWORD if has_hint else Strength.WORD)


def _is_label(value: str) -> bool:
    """Tell whether a value speaks of a secret, as "Enter a password" does, or names its variable."""
    is_phrase = " " in value.strip() or (value.isupper() and "_" in value) or value.istitle()
    return is_phrase and bool(_HINT.search(value)) and strength(value) <= Strength.WORD
