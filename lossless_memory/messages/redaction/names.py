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
    | (?:^|_)(?:start|end|stop|bos|eos|eof|pad|unk|sep|cls|mask|error|name|max|min)_token$
    | (?:^|_)(?:first|second|last|final|single|multi|forward|backward|render|tests)_pass$
    | (?:^|_)(?:has|is|use|no|show|hide|forgot|reset|change|existing)_(?:password|secret)$
    | (?:publi|cache|primary|foreign|sort|partition|idempotency|object|storage)\w*_key$""",
    re.VERBOSE,
)

_SCHEME = lazy_re(r"(?i:basic|bearer|token|bot|apikey)\ (?=\S)")
_QUOTE = r"""(?:\\{0,3}["'`])"""
_GAP = r"(?:\s|\\[nrt]|\d{1,6}[→\t])"  # A tool may number a file's lines.
_BLOCK = rf"(?:[|>][-+]?{_GAP}{{1,40}}+|!!str\ )"  # How YAML may introduce a string.
# A comment or another attribute, between a variable's name and its value.
_ASIDE = rf"(?:(?:\#|type\b|description\b|sensitive\b)[^\n]{{0,200}}+{_GAP}{{1,40}}+)"
# What stands between a name and its value. Each way of writing it is a named group.
_LINK = lazy_re(
    rf"""
    (?P<pair> {_QUOTE}?[,{{]? {_GAP}{{1,40}}+ \{{? {_GAP}{{0,40}}+ {_ASIDE}{{0,4}}+
        {_QUOTE}?(?:\w{{0,12}}[vV]alue|default|content){_QUOTE}? \ {{0,40}}+[:=]\ *+
        {_BLOCK}? )
    | (?P<typed> (?:\??:\ ?[\w&][\w\[\]<>|.?' ]{{0,40}}\ |:\ ?\w{{1,20}}(?=\=["'])|\ +string\ +)
        =\ *+(?=[bru]?["'`\\]) )
    | (?P<wrapped> (?:{_QUOTE}:|(?::\ ?[\w\[\]| ]{{1,40}}+)?\ *+=) \ *+
        (?:(?:Secret\w*+|Field)?\((?:default=)?|(?=\r?\n\ )) \s{{0,40}}+
        (?=["'][^\n"']++["'](?!:)) )
    | (?P<assigned> {_QUOTE}?(?:\[\d*\]|\]|\*\*)? [ \t]{{0,60}}+
        (?::=|=>|<-|\?=|:-|=(?![=~])|:(?!:)|：) (?:\*\*)? [ \t]*+
        {_BLOCK}? (?:{_SCHEME.pattern})? )
    | (?P<element> {_QUOTE}?>(?=[^\s<]{{1,200}}+</) )
    | (?P<argument> (?:{_QUOTE},|\(|{_QUOTE}?[\])]?\ (?:\|\||\?\?|or|={{2,3}}))
        \ *+(?=[bru@]?{_QUOTE}) )
    | (?P<spaced> {_QUOTE}?
        (?:(?:['’]s|\ (?:is|was|to|for(?:\ [\w.@-]{{1,40}}+){{1,3}}?(?:\ is|:))):?(?:\ now)?
        |\ +\|)?
        [ \t]++ (?:\\\n[ \t]*+)? )
    """,
    re.VERBOSE,
)
_IDENTIFIER = lazy_re(r"[&*@:!]?[A-Za-z_]\w*+(?:(?:\??\.|::|->)[A-Za-z_]\w*+)*+[!?:]?")
_NAME_OF_A_SECRET = lazy_re(r"(?:Key|Token|Auth|_key|_token|_secret|[pP]assword)s?\d?$")
_PLAIN_WORD = lazy_re(r"[a-z]{6,}+[!?]?")
_WORD_OF_A_MANUAL = lazy_re(r"option|argument|parameter|switch|instead|require|\w+(?:ed|s) [a-z]")
_NEXT_SETTING = lazy_re(r"--?[A-Za-z\d-]{1,24}+(?:=|$)|[A-Za-z_.-]++=")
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
    if needed is None or _is_label(value):
        return False
    scheme = _SCHEME.match(value)
    return strength(value[scheme.end() :] if scheme else value) >= needed


def needed_under(name: str) -> Strength | None:
    """Return the strength that makes a value under this name a secret, or None if none does."""
    snake = _VARIANT.sub("", _WORD_BREAK.sub("_", name).lower())
    if _HARMLESS.search(snake):
        return None
    if name.isupper() and snake.endswith("_token"):
        return Strength.WORD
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
    """Judge the value that `link` ties to the name at `start`."""
    name = text[start : link.start()]
    if needed == Strength.WORD and _is_word_of_a_command(text, start, link, value):
        return True
    if not _is_firm(name, link, value):
        needed = max(needed, Strength.PASSWORD)
    if strength(value.text) < needed or _is_label(value.text):
        return False
    if link.lastgroup == "spaced" and name in ("pass", "Pass"):  # The verb.
        return False
    if name == "PASS" and link[0] == ": ":  # A test's result.
        return False
    if value.is_quoted or link.lastgroup == "element":
        return True
    if link.lastgroup == "spaced" or link[0] == "= ":  # After `NAME= `, the value may be empty.
        return not _NEXT_SETTING.match(value.text) and not _is_code(value.text)
    if link.lastgroup == "pair" or _is_setting(text, start, link, value):
        return not (_EXPRESSION.match(value.text) and value.text.endswith(("(", "[")))
    return not _is_code(value.text)


def _is_firm(name: str, link: re.Match[str], value: Value) -> bool:
    """Tell whether a value surely belongs to the name, and does not merely come next."""
    if link.lastgroup == "element":
        return link[0] == ">"
    if link.lastgroup == "spaced":
        is_option = name.startswith("--") or name.isupper()
        return value.is_quoted and (link[0] == " is " or (is_option and link[0].isspace()))
    if link.lastgroup == "argument":  # The value of a variable, and not the next of their names.
        return name.isupper() and value.text.islower()
    return True


def _is_word_of_a_command(text: str, start: int, link: re.Match[str], value: Value) -> bool:
    """Tell whether a plain word is what a command sets, as in `tool --password swordfish`."""
    if link[0] not in (" ", "=") or not _is_plain(value) or strength(value.text) < Strength.WORD:
        return False
    if text.startswith("--", start) and not text.endswith(("the ", "The ", "`"), 0, start):
        return not _WORD_OF_A_MANUAL.match(text, value.start)
    return text.endswith(("ENV ", "setx ", "--set ", "--from-literal="), 0, start)


def _is_plain(value: Value) -> bool:
    return bool(_PLAIN_WORD.fullmatch(value.text)) and not _HINT.search(value.text)


def _is_setting(text: str, start: int, link: re.Match[str], value: Value) -> bool:
    """Tell a settings file, an option or a query, where a bare word is a value, from code."""
    name, sign, stop = text[start : link.start()], link[0], value.secret.stop
    if text.startswith((",", ")"), stop):
        return False
    if name.isupper() and sign.startswith(("=", ":")):
        return True
    starts_field = start == 0 or text.endswith(("\n", "\\n", "?", "&", ";"), 0, start)
    if sign == "=":
        return starts_field or name.startswith("-")
    # In YAML and INI, a plain word is all that is left of its line.
    ends_line = text[stop : stop + 1] in ("", "\r", "\n")
    return ends_line and _is_plain(value) and (starts_field or sign.startswith(":"))


def _is_code(bare: str) -> bool:
    """Tell whether a value without quotes is a variable, a type, a call or a word of prose."""
    head = _EXPRESSION.match(bare)
    name = head[0].rstrip("([<") if head else bare
    if not _IDENTIFIER.fullmatch(name):
        return bool(head) or (strength(bare) <= Strength.WORD and not any(map(str.isdigit, bare)))
    last = re.split(r"[.:>]", name.strip("&*@:!?"))[-1]
    is_call = head is not None and (last != name or "_" in name or strength(name) < Strength.KEY)
    return is_call or strength(last) <= Strength.WORD or bool(_NAME_OF_A_SECRET.search(last))


def _is_label(value: str) -> bool:
    """Tell whether a value speaks of a secret, as "Enter a password" and `DB_SECRET` do."""
    is_phrase = " " in value.strip() or (value.isupper() and "_" in value) or value.istitle()
    return is_phrase and bool(_HINT.search(value)) and strength(value) <= Strength.WORD
