"""Bearer tokens that are bound to scopes, for one server that all users share."""

import hashlib
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import attrs

from lossless_memory import Memory
from lossless_memory.adapter import textfiles, validation
from lossless_memory.errors import InvalidInput


def _scope_names(names: str | Iterable[str]) -> tuple[str, ...]:
    return validation.names(names, "a token's scopes")


@attrs.frozen
class Access:
    """What a token may do: use `scopes`, or `all_scopes`, each of which also `reads` these others.

    A request that names no scope gets the first of `scopes`.
    """

    scopes: tuple[str, ...] = attrs.field(default=(), converter=_scope_names)
    reads: tuple[str, ...] = attrs.field(default=(), converter=_scope_names, kw_only=True)
    all_scopes: bool = attrs.field(default=False, kw_only=True)
    read_only: bool = attrs.field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not (isinstance(self.all_scopes, bool) and isinstance(self.read_only, bool)):
            raise InvalidInput("all_scopes and read_only must be true or false.")
        if not (self.scopes or self.all_scopes):
            raise InvalidInput("A token needs some scopes. Name them, or set all_scopes.")


Grant: TypeAlias = Access | str | Iterable[str]
Tokens: TypeAlias = Mapping[str, Grant] | Callable[[str], Grant | None]
Lookup: TypeAlias = Callable[[str], Access | None]


def check_token(token: object) -> str:
    if isinstance(token, str) and re.fullmatch("[!-~]+", token):
        return token
    raise InvalidInput(
        "The token must be ASCII text without spaces, and not empty. Make one with "
        '`python -c "import secrets; print(secrets.token_urlsafe())"`.'
    )


def lookup_for(tokens: Tokens) -> Lookup:
    """Return a function from a token to its access, or to None if it has none."""
    if callable(tokens):
        return lambda token: _access(grant) if (grant := tokens(token)) else None
    if not isinstance(tokens, Mapping) or not tokens:
        raise InvalidInput('tokens must be a function, or a mapping such as {"TOKEN": ["ana"]}.')
    # Keyed by digest, so that the time of a look-up says nothing about any token.
    known = {_digest(check_token(token)): _access(grant) for token, grant in tokens.items()}
    return lambda token: known.get(_digest(token))


def open_scope(memory: Memory, access: Access | None, name: str | None) -> Memory | None:
    """Return the memory that a request is for, or None if its token has no such scope.

    Without `access`, the server offers `memory` alone.
    """
    if access is None:
        return memory if name is None else None
    name = next(iter(access.scopes), None) if name is None else name
    if name is None or not (access.all_scopes or name in access.scopes):
        return None
    return memory.scope(name, reads=access.reads)


def read_tokens(path: Path) -> dict[str, Access]:
    """Read a TOML file of `[[tokens]]` tables. Its errors never quote a token."""
    try:
        content = tomllib.loads(textfiles.read_text(path))
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"line \d+|end of document", str(error).rpartition("(")[2])
        raise InvalidInput(f"{path} is not valid TOML at {line and line[0]}. Correct it.") from None
    entries = content.pop("tokens", None)
    if content or not entries or not isinstance(entries, list):
        raise InvalidInput(f"{path} must hold [[tokens]] tables alone, each with token and scopes.")
    found: dict[str, Access] = {}
    keys = ("token", *attrs.fields_dict(Access))
    for number, entry in enumerate(entries, 1):
        try:
            if not isinstance(entry, dict) or entry.keys() - keys:
                raise InvalidInput(f"It may only have the keys {', '.join(keys)}.")
            token = check_token(entry.pop("token", None))
            if token in found:
                raise InvalidInput("An earlier entry has the same token. Give each its own.")
            found[token] = Access(**entry)
        except InvalidInput as error:
            raise InvalidInput(f"In entry {number} of {path}: {error}") from None
    return found


def _access(grant: Grant) -> Access:
    return grant if isinstance(grant, Access) else Access(grant)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
