"""Secrets that a program takes at a known place, with no name to tell what they are."""

import re
from collections.abc import Iterator

from lossless_memory.messages.redaction.values import Secret, Strength, strength, value_at
from lossless_memory.text.patterns import lazy_re

_OPTIONS = r"(?:[^\n|;&]|(?<=\\)\n){0,300}?"  # The rest of one command, which may have more lines.
_NO_PORTS = r"(?![\d.]++:\d)"  # As in `docker run --name mongo -p 27017:27017`.
_USER = r"""[^\s:"']{1,100}+:"""
_FIRST_STRING = r"""\(\s*+\(?["'][^"'\n]{1,100}+["'],\s*+(?=["'])"""

# For each of these words, in lower case, what leads from it to the secret.
_LEADS = {
    "mysql mysqldump mysqladmin mariadb": rf"{_OPTIONS}\s-p{_NO_PORTS}",
    "curl": rf"""{_OPTIONS}\s(?:-[a-zA-Z]{{0,6}}[uU]\ ?|--(?:proxy-)?user[ =])["']?{_USER}""",
    "http https xh": rf"""(?=\ ){_OPTIONS}\s(?:-a|--auth)[ =]["']?{_USER}""",
    "smbclient": rf"""{_OPTIONS}\s-U\ ?["']?[^\s%]{{1,100}}+%""",
    "echo": rf"""\ ["']?{_USER}(?=\S{{1,200}}+\ \|\ (?:sudo\ )?chpasswd)""",
    "sshpass": r"\ +-p\ ?",
    "mongo mongosh mongodump mongorestore": rf"{_OPTIONS}\s-p\ ?+{_NO_PORTS}",
    "login": rf"(?=\ (?:[-$\\]|\S{{0,80}}[./:]\w|\S{{1,80}}+\ -)){_OPTIONS}\s-p\ |{_FIRST_STRING}",
    "redis-cli": rf"{_OPTIONS}\s-a\ ",
    "sqlcmd bcp ipmitool mosquitto_pub mosquitto_sub zip unzip": rf"{_OPTIONS}\s-P\ ?",
    "ldapsearch ldapadd ldapmodify": rf"{_OPTIONS}\s-w\ ",
    "htpasswd": r"\ -\w{0,4}b\w{0,4}\ \S++\ \S++\ ",
    "secret": rf"\ set\ {_OPTIONS}\s(?:-b|--body)[ =]",
    "convertto-securestring": r"""(?:\ -String)?\ (?=["'])""",
    "identified": r"""(?:(?<=D)|(?<=['"].{11}))(?i:(?:\ with\ \w++)?\ by\ )(?=['"])""",
    "auth basicauth httpbasicauth networkcredential": rf"\ ?[=:]?\ ?{_FIRST_STRING}",
}
_LEAD_BY_WORD = {
    word: lazy_re(lead, re.VERBOSE) for words, lead in _LEADS.items() for word in words.split()
}
_WORD = lazy_re(rf"\b(?:{'|'.join(_LEAD_BY_WORD)})\b")
_PIPED = lazy_re(r"(?:echo|printf) (?:-n )?(?=[^\n|]{1,300}+\|[^\n|]{1,200}?--password-stdin)")


def find(text: str) -> Iterator[Secret]:
    lowered = text.encode("ascii", "replace").lower().decode().replace("\\n", "  ")
    leads = [_LEAD_BY_WORD[word[0]].match(text, word.end()) for word in _WORD.finditer(lowered)]
    if "--password-stdin" in text:
        leads += _PIPED.finditer(text)
    for lead in filter(None, leads):
        value = value_at(text, lead.end())
        if value is None or (value.text.startswith("-") and not value.is_quoted):
            continue
        if strength(value.text) >= Strength.WORD:
            yield value.secret
