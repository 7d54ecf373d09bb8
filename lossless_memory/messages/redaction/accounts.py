"""Passwords that are known by the account beside them, in any command or sentence."""

import re
from collections.abc import Iterator

from lossless_memory.messages.redaction.values import Secret, Strength, strength, value_at
from lossless_memory.text.patterns import lazy_re

_NAME = r"""["']?[\w$][\w.@\\-]{0,60}+["']?"""
# Not where -u means something else, or goes with another program than the -p after it.
_BEFORE_OTHER_U = ("sudo", "python", "python3", "install", "push", "fetch", "mysql", "mysqldump")
_OTHER_U = "".join(rf"(?<!{word}\ -)" for word in _BEFORE_OTHER_U)
_USER_OPTION = rf"-(?<=\s-){_OTHER_U}(?:[uU]\ ?|-user(?:name)?[ =])(?!\d++\b){_NAME}(?!://)"
_OPTIONS = r"(?:\ ++-[^\s|;&]++(?:\ ++[^\s|;&-][^\s|;&]*+)?){0,12}?"

# What leads to a password, by the least strength that it needs there.
_LEADS = {
    # tool -u name -p SECRET, and tool -u name:SECRET
    lazy_re(
        rf"{_USER_OPTION}(?:[:,%]|{_OPTIONS}\ ++-[pP]\ (?![\d.]++:\d))", re.VERBOSE
    ): Strength.PASSWORD,
    # mysql -p SECRET, where a database's name belongs
    lazy_re(r"mysql(?:dump)? [^\n|;&]{0,200}? -p "): Strength.KEY,
    # creds are name / SECRET
    lazy_re(
        rf"""(?:[cC]red(?:ential)?s|[lL]og\ ?[io]n|[sS]ign\ ?in)
        (?::|\ (?:are|is|with|as|using))\ {_NAME}(?:\ /\ |[/:])""",
        re.VERBOSE,
    ): Strength.KEY,
    # tool add_user name SECRET, and tool login SECRET
    lazy_re(
        rf"""\ (?:(?:(?:add|create|change|set|reset)[-_]?(?:user|passw(?:or)?d)|(?<=net\ )user)
        \ (?!(?:with|from|in|on|to|for|and|returns|takes)\b){_NAME} | login)
        \ (?![a-z]\w*=\w)(?=["']?\w[^\s/.]*+(?:\s|$))""",
        re.VERBOSE,
    ): Strength.KEY,
}
# "SECRET as the password", where the name ends its phrase, unlike in "as the password hash".
_NAMED_AFTER = lazy_re(
    r""" \ (?:as|is|(?P<vague>for))\ (?:the|your|my|its)\ (?:\w{1,20}\ )?
    (?:pass(?:word|phrase|code)|pw|(?:api|API)\ key|secret(?!\ (?:to|of)\b))
    (?=[^\w -]|$|\ (?:and|at|but|for|if|in|of|on|so|then|there|to|when|with)\b)""",
    re.VERBOSE,
)
_USED = lazy_re(r"(?i)\b(?:us(?:e|ed|ing)|enter|type|try|put|with|and) \S+$")  # Not "ask Al for".
_LONGEST = 200


def find(text: str) -> Iterator[Secret]:
    starts = [
        (found.end(), needed) for lead, needed in _LEADS.items() for found in lead.finditer(text)
    ]
    for found in _NAMED_AFTER.finditer(text):
        before = text[max(found.start() - _LONGEST, 0) : found.start()]
        if found["vague"] and not _USED.search(before):
            continue
        word = re.split(r"\s", before)[-1]
        starts.append((found.start() - len(word), Strength.PASSWORD))
    for start, needed in starts:
        value = value_at(text, start)
        if value and strength(value.text) >= needed:
            yield value.secret
