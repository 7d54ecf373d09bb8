"""Streaming a JSON or JSON Lines file as entries that know which line they are on."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs

from lossless_memory.errors import InvalidInput
from lossless_memory.messages.content import Json
from lossless_memory.messages.normalize_keys import lower_keys
from lossless_memory.text import textfiles
from lossless_memory.text.patterns import lazy_re

_LARGE_OBJECT = 2**24

_NEXT_VALUE = lazy_re(r"[^\s\ufeff]")  # Files that were joined have byte order marks inside.
_NEXT_MEMBER = lazy_re(r"[^\s,:]")
_TWO_LINES = lazy_re(r"(\{[^\n]*)\n\s*([^\n]+)")
_UNFINISHED_TOKEN = lazy_re(r"[\w.+\\-]*\s*")
_MESSAGES = lazy_re(r'"messages"\s*:\s*\[(?=\s*\{[^{}]{0,4096}?"role"\s*:)', re.IGNORECASE)

_decode = json.JSONDecoder().raw_decode


@attrs.frozen
class Entry:
    """A JSON value and where it is. The items of one top-level list share a `group`."""

    value: Any
    path: Path
    line: int
    group: object = None
    _text: str = attrs.field(default="", repr=False)
    _start: int = 0

    @property
    def where(self) -> str:
        return f"{self.path}, line {self.line}"

    @cached_property
    def fields(self) -> Json:
        """An object's fields, to look up in lower case. Any other value has none."""
        return lower_keys(self.value)

    def members(self) -> Iterator["Entry"]:
        """Yield an array's items, or an object's keys and values in turn."""
        text, line = self._text, self.line
        counted, end = self._start, self._start + 1
        while True:
            found = _NEXT_MEMBER.search(text, end)
            if not found or found[0] in "]}":
                return
            start = found.start()
            line, counted = line + text.count("\n", counted, start), start
            value, end = _decode(text, start)
            yield Entry(value, self.path, line, None, text, start)

    def items(self, name: str) -> Iterator["Entry"]:
        """Yield the items of the list under a key that the object has, in whichever case."""
        if not isinstance(self.fields[name], list):
            raise InvalidInput(f'{self.where}: "{name}" must be a list, as in "{name}": [...].')
        members = self.members()
        found = {key.value: value for key, value in zip(members, members, strict=True)}
        array: Entry = lower_keys(found)[name]
        return array.members()


def read_entries(chunks: Iterator[str], path: Path) -> Iterator[Entry]:
    """Yield a file's top-level values, or the items of those that are lists.

    Only one entry is held at a time, so a huge `{"messages": [...]}` is opened like a list too.
    """
    scanner = _Scanner(chunks, path)
    first = scanner.peek()
    if first not in "[{":
        raise InvalidInput(
            f"{scanner.where} is not JSON: it has {scanner.opening()}. Delete any text around the "
            'JSON, or convert the file to lines of {"role": "user", "content": "..."}.'
        )
    while first:
        yield from scanner.items(object()) if first == "[" else scanner.value()
        first = scanner.peek()


class _TooLong(Exception):
    """A value goes on past the most that was to be read."""


class _Scanner:
    """A position in a window of the file's text, which grows to hold the value that is next."""

    def __init__(self, chunks: Iterator[str], path: Path) -> None:
        self._chunks, self._path = chunks, path
        self._text, self._at, self._line = "", 0, 1
        self._column = 0  # Of the window's start.

    @property
    def where(self) -> str:
        return f"{self._path}, line {self._line},"

    def opening(self, at: int | None = None) -> str:
        start = self._at if at is None else at
        return repr(self._text[start : start + 20].partition("\n")[0] or "\n")

    def peek(self) -> str:
        """Move to the next character that is not blank, and return it. At the end, return ""."""
        while not (found := _NEXT_VALUE.search(self._text, self._at)):
            if not self._grow():
                return ""
        self._move(found.start())
        return found[0]

    def value(self) -> Iterator[Entry]:
        """Yield the next value. Of a huge request, yield what surrounds its messages and them."""
        try:
            yield self._read(None, most=_LARGE_OBJECT)
            return
        except _TooLong:
            messages = _MESSAGES.search(self._text, self._at)
        head = self._text[self._at : messages.end()] + "]}" if messages else ""
        if messages is None or not _is_object(head):  # The list is no field of this very object.
            yield self._read(None)
            return
        group = object()
        yield Entry(json.loads(head), self._path, self._line, group, head)
        self._move(messages.end() - 1)
        yield from self.items(group)
        self._text = f'{{"messages": []{self._text[self._at :]}'  # The fields that follow.
        self._at = 0
        yield self._read(group)

    def items(self, group: object) -> Iterator[Entry]:
        self._move(self._at + 1)
        following = self.peek()
        while following != "]":
            yield self._read(group)
            following = self.peek()
            if following == ",":
                comma = self.where
                self._move(self._at + 1)
                if self.peek() == "]":
                    raise _trailing_comma(comma, "]")
            elif following != "]":
                raise self._explain(json.JSONDecodeError("Expecting ','", self._text, self._at))
        self._move(self._at + 1)

    def _read(self, group: object, most: int | None = None) -> Entry:
        while True:
            try:
                value, end = _decode(self._text, self._at)
                break
            except json.JSONDecodeError as error:
                if _ends_early(error) and most and len(self._text) - self._at > most:
                    raise _TooLong from None
                if not (_ends_early(error) and self._grow()):
                    raise self._explain(error) from error
            except (ValueError, RecursionError) as error:
                raise InvalidInput(
                    f"{self.where} is nested too deeply or has a number of thousands of digits. "
                    "Correct or delete that line."
                ) from error
        entry = Entry(value, self._path, self._line, group, self._text, self._at)
        self._move(end)
        return entry

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _grow(self) -> bool:
        """Double what is left of the window. Return False at the end of the file."""
        more, wanted = [], len(self._text) - self._at
        for chunk in filter(None, self._chunks):
            more.append(chunk)
            wanted -= len(chunk)
            if wanted < 0:
                break
        if more:
            self._column = self._column_of(self._at) - 1
            self._text, self._at = "".join([self._text[self._at :], *more]), 0
        return bool(more)

    def _column_of(self, at: int) -> int:
        newline = self._text.rfind("\n", 0, at)
        return at - newline + (self._column if newline < 0 else 0)

    def _explain(self, error: json.JSONDecodeError) -> InvalidInput:
        """Say what is wrong with the value at this position."""
        text, start = self._text, self._at

        def line_of(at: int) -> str:
            return f"{self._path}, line {self._line + text.count(chr(10), start, at)},"

        # The parser reads on past an unfinished line of JSON Lines, and would blame a later one.
        lines = _TWO_LINES.match(text, start)
        if lines and error.pos >= lines.end(1) and _is_object(lines[2]):
            return InvalidInput(
                f"{self.where} is not valid JSON: it ends before its quotes and brackets are "
                "closed. Complete or delete that line."
            )
        if _ends_early(error) and not text[start : start + 1].isalpha():
            return textfiles.cut_off(line_of(len(text.rstrip())))
        found = text[error.pos : error.pos + 1]
        before = text[: error.pos].rstrip()
        if found in ("]", "}") and before.endswith(","):
            return _trailing_comma(line_of(len(before)), found)
        return InvalidInput(
            f"{line_of(error.pos)} is not valid JSON: {error.msg.removesuffix(' at').lower()} at "
            f"column {self._column_of(error.pos)}, found {self.opening(error.pos)}. Correct or "
            "delete that line."
        )


def _ends_early(error: json.JSONDecodeError) -> bool:
    unterminated = error.msg.startswith("Unterminated string")
    return unterminated or bool(_UNFINISHED_TOKEN.fullmatch(error.doc, error.pos))


def _trailing_comma(where: str, bracket: str) -> InvalidInput:
    return InvalidInput(f"{where} is not valid JSON: a comma comes before {bracket!r}. Remove it.")


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False
