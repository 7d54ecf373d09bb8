"""JSON and JSON Lines files, as values that know which line they are on."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from lossless_memory import textfiles
from lossless_memory.errors import InvalidInput

# Files that were joined with `cat` have byte order marks in the middle.
_NEXT_VALUE = re.compile(r"[^\s\ufeff]")
_NEXT_MEMBER = re.compile(r"[^\s,:]")
_TWO_LINES = re.compile(r"(\{[^\n]*)\n\s*([^\n]+)")

_decode = json.JSONDecoder().raw_decode


@attrs.frozen
class Located:
    """A JSON value, and where it is in its file."""

    value: Any
    path: Path
    line: int
    _text: str = attrs.field(repr=False)
    _start: int

    @property
    def where(self) -> str:
        return f"{self.path}, line {self.line}"

    def members(self) -> Iterator["Located"]:
        """Yield an array's items, or an object's keys and values in turn."""
        text, line = self._text, self.line
        counted, end = self._start, self._start + 1
        while (at := _NEXT_MEMBER.search(text, end)) and text[start := at.start()] not in "]}":
            line, counted = line + text.count("\n", counted, start), start
            value, end = _decode(text, start)
            yield Located(value, self.path, line, text, start)

    def field(self, name: str) -> "Located":
        """Return an object's value under a key that it has, in whichever letter case."""
        members = self.members()
        fields = {key.value: value for key, value in zip(members, members, strict=True)}
        return fields.get(name) or next(v for key, v in fields.items() if key.lower() == name)


def read_values(path: Path) -> Iterator[Located]:
    """Yield a file's top-level values, be it one document or one on each line."""
    text = textfiles.read_text(path)
    line, counted, end = 1, 0, 0
    while found := _NEXT_VALUE.search(text, end):
        start = found.start()
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = _decode(text, start)
        except json.JSONDecodeError as error:
            raise _explain(error, path, line, start) from error
        except (ValueError, RecursionError) as error:
            raise InvalidInput(
                f"{path}, line {line}, is nested too deeply or has a number of thousands of "
                "digits. Correct or delete that line."
            ) from error
        yield Located(value, path, line, text, start)


def _explain(error: json.JSONDecodeError, path: Path, line: int, start: int) -> InvalidInput:
    """Say what is wrong with the value that starts on `line`."""
    text, rest = error.doc, error.doc[error.pos :].rstrip()
    if text.lstrip()[0] not in "[{":
        return InvalidInput(
            f"{path}, line {line}, is not JSON: it has {_opening(text[start:])}. Delete any text "
            'around the JSON, or convert the file to lines of {"role": "user", "content": "..."}.'
        )
    # The parser reads on past an unfinished line of JSON Lines, and would blame a later one.
    lines = _TWO_LINES.match(text, start)
    if lines and error.pos >= lines.end(1) and _is_object(lines[2]):
        return InvalidInput(
            f"{path}, line {line}, is not valid JSON: it ends before its quotes and brackets are "
            "closed. Complete or delete that line."
        )
    in_token = text[start] in "[{" and re.fullmatch(r"[\w.+\\-]*", rest)
    if in_token or error.msg.startswith("Unterminated string"):
        last = text.rstrip().count("\n") + 1
        return textfiles.cut_off(f"{path}, line {last},")
    if rest.startswith(("]", "}")) and (before := text[: error.pos].rstrip()).endswith(","):
        last = before.count("\n") + 1
        return InvalidInput(
            f"{path}, line {last}, is not valid JSON: a comma comes before {rest[0]!r}. Remove it."
        )
    return InvalidInput(
        f"{path}, line {error.lineno}, is not valid JSON: {error.msg.removesuffix(' at').lower()} "
        f"at column {error.colno}, found {_opening(rest)}. Correct or delete that line."
    )


def _opening(text: str) -> str:
    return repr(text[:20].partition("\n")[0] or "\n")


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
