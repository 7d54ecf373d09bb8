"""Replacing keys, tokens and passwords with a marker.

A secret is known by its shape, its name, its place in a command or the account beside it, and never
by looking random alone: hashes and UUIDs look random too. `benchmarks/quality/redaction.py`
compares these rules with those of the scanners for source code.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from lossless_memory.messages.redaction import accounts, commands, names, shapes
from lossless_memory.messages.redaction.values import MARKER_START, Secret
from lossless_memory.text.patterns import lazy_re

_FINDERS = (shapes.find, names.find, commands.find, accounts.find)
"""Where two find the same span, the first one names its kind."""

_SHORTEST_TEXT = 8
# A provider refuses these if they are changed.
_BINARY_FIELDS = ("signature", "thoughtSignature", "thought_signature", "encrypted_content")
_BASE64 = lazy_re(r"(?:data:[\w/;=.+-]{1,120},)?[A-Za-z\d+/]{512,}+=*")
_NAME_FIELDS = ("name", "key", "Name", "Key", "ParameterKey")


def redact(value: Any) -> tuple[Any, int]:
    """Return a JSON value with a marker in place of each secret, and how many there were.

    Redacting the result again changes nothing.
    """
    redactor = _Redactor()
    return redactor.value(value), redactor.count


def find_secrets(text: str) -> list[Secret]:
    """Return the spans of a text's secrets, which may overlap."""
    return [secret for find in _FINDERS for secret in find(text)]


def with_markers(text: str, secrets: list[Secret]) -> str:
    return _Redactor().replace(text, secrets)


class _Redactor:
    def __init__(self) -> None:
        self.count = 0

    def value(self, value: Any, name: str = "") -> Any:
        """Redact a value. `name` is that of the field which holds it."""
        if isinstance(value, dict):
            return self._object(value)
        if isinstance(value, list):
            return self._list(value, name)
        if type(value) is int and value >= 1000 and name.lower().endswith("password"):
            return self._marker("secret")
        if not isinstance(value, str) or name in _BINARY_FIELDS:
            return value
        text = value if _BASE64.fullmatch(value) else self._string(value)
        return self._marker("secret") if names.is_secret_under(name, text) else text

    def _object(self, fields: Mapping[Any, Any]) -> dict[Any, Any]:
        redacted: dict[Any, Any] = {}
        for key, item in fields.items():
            new_key = self._text(key) if isinstance(key, str) else key
            while new_key != key and (new_key in redacted or new_key in fields):
                new_key = f"{new_key} {len(redacted)}"  # Two secrets get the same marker.
            redacted[new_key] = self.value(item, _name_of(str(new_key), fields))
        return redacted

    def _list(self, items: list[Any], name: str) -> list[Any]:
        """In a command's arguments, an option such as `--password` names the next item."""
        redacted, option = [], ""
        for item in items:
            is_option = isinstance(item, str) and item.startswith("--")
            redacted.append(self.value(item, "" if is_option else option or name))
            option = redacted[-1] if is_option and "=" not in item else ""
        return redacted

    def _string(self, text: str) -> str:
        if text.startswith(('{"', '[{"')):  # A tool's arguments or result, which must stay JSON.
            before = self.count
            with suppress(ValueError, RecursionError):
                redacted = self.value(json.loads(text))
                return text if self.count == before else json.dumps(redacted, ensure_ascii=False)
        return self._text(text)

    def _text(self, text: str) -> str:
        if len(text) < _SHORTEST_TEXT:
            return text
        secrets = find_secrets(text)
        if not secrets:
            return text
        # A marker may be shorter than its secret, and so bring a name and a value within reach.
        return self._text(self.replace(text, secrets))

    def replace(self, text: str, secrets: list[Secret]) -> str:
        pieces, done = [], 0
        for start, stop, kind in sorted(secrets, key=lambda secret: secret.start):
            if start >= done:
                pieces += [text[done:start], self._marker(kind)]
            done = max(done, stop)
        return "".join([*pieces, text[done:]])

    def _marker(self, kind: str) -> str:
        self.count += 1
        return f"{MARKER_START}{kind}]"


def _name_of(key: str, fields: Mapping[Any, Any]) -> str:
    """Return a field's name. In `{"name": "DB_PASSWORD", "value": ...}`, another field holds it."""
    if key not in ("value", "Value", "ParameterValue"):
        return key
    given = (fields[each] for each in _NAME_FIELDS if isinstance(fields.get(each), str))
    return next(given, key)
