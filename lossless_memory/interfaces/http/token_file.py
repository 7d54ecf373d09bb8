"""A TOML file of tokens, which is followed as it changes. No message ever quotes a token."""

import logging
import re
import threading
import tomllib
import weakref
from pathlib import Path
from typing import NamedTuple

import attrs

from lossless_memory import InvalidInput
from lossless_memory.adapter import read_text
from lossless_memory.interfaces.http.tokens import Access, check_token, digest

_POLL_SECONDS = 0.5
_KEYS = ("token", "sha256", *attrs.fields_dict(Access))

_logger = logging.getLogger("lossless_memory.http")


class _Content(NamedTuple):
    text: str = ""
    problem: str = ""


class TokenFile:
    """Looks tokens up in the last version of a file that could be read."""

    blocks = False

    def __init__(self, path: Path) -> None:
        self._path = path.expanduser().absolute()  # Not resolved: a link may be pointed elsewhere.
        self._seen = self._taken = self._read()
        self._known = _parse(self._taken, path)
        if not self._known:
            raise InvalidInput(f"{path} has no [[tokens]] table. Add one, with token and scopes.")
        self._closed = threading.Event()
        self._follower = threading.Thread(
            target=_follow, args=[weakref.ref(self), self._closed], name="tokens", daemon=True
        )
        self._follower.start()

    def close(self) -> None:
        """Stop following the file."""
        self._closed.set()
        self._follower.join()

    def find(self, token: str) -> Access | None:
        return self._known.get(digest(token))

    def refresh(self) -> None:
        """Take in a change that two calls in a row have seen, so never a half-written file.

        A broken or missing file is logged once, and changes nothing.
        """
        before, self._seen = self._seen, self._read()
        if self._seen != before or self._seen == self._taken:
            return
        self._taken = self._seen
        try:
            self._known = _parse(self._seen, self._path)
        except InvalidInput as error:
            _logger.error("The earlier tokens stay in force. %s", error)
        else:
            _logger.info("%s has changed. Tokens in force: %d.", self._path, len(self._known))

    def _read(self) -> _Content:
        try:
            return _Content(text=read_text(self._path))
        except InvalidInput as error:
            return _Content(problem=str(error))


def _follow(reference: weakref.ref[TokenFile], closed: threading.Event) -> None:
    """Refresh a file until it is closed, or no app refers to it."""
    while not closed.wait(_POLL_SECONDS):
        file = reference()
        if file is None:
            return
        file.refresh()
        del file


def _parse(content: _Content, path: Path) -> dict[str, Access]:
    """Return the access of each token, by the token's digest."""
    if content.problem:
        raise InvalidInput(content.problem)
    if not content.text.strip():
        raise InvalidInput(f"{path} is empty. To revoke every token, write `tokens = []` in it.")
    try:
        tables = tomllib.loads(content.text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        line = re.search(r"line \d+", str(error).rpartition("(")[2])
        where = line[0] if line else "its end"
        raise InvalidInput(f"{path} is not valid TOML at {where}. Correct it.") from None
    entries = tables.pop("tokens", [])
    if tables or not isinstance(entries, list):
        raise InvalidInput(f"{path} must hold [[tokens]] tables alone, each with token and scopes.")
    known: dict[str, Access] = {}
    for number, entry in enumerate(entries, 1):
        try:
            key, access = _entry(entry)
            if key in known:
                raise InvalidInput("An earlier entry has the same token. Give each its own.")
        except InvalidInput as error:
            raise InvalidInput(f"In entry {number} of {path}: {error}") from None
        known[key] = access
    return known


def _entry(entry: object) -> tuple[str, Access]:
    if not isinstance(entry, dict) or entry.keys() - _KEYS:
        raise InvalidInput(f"It may only have the keys {', '.join(_KEYS)}.")
    token, hashed = entry.pop("token", None), entry.pop("sha256", None)
    if (token is None) == (hashed is None):
        raise InvalidInput("It needs either a token, or a token's sha256.")
    if hashed is None:
        return digest(check_token(token)), Access(**entry)
    if not (isinstance(hashed, str) and re.fullmatch("[0-9a-fA-F]{64}", hashed)):
        raise InvalidInput("sha256 must be the 64 digits of `printf %s TOKEN | sha256sum`.")
    return hashed.lower(), Access(**entry)
