"""Bearer tokens that are bound to scopes, for one server that all users share."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol, TypeAlias

import attrs

from lossless_memory import Memory
from lossless_memory.adapter import validation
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
Tokens: TypeAlias = Mapping[str, Grant] | Callable[[str], Grant | None] | os.PathLike[str]


class Lookup(Protocol):
    """Finds the access of a token. One that `blocks` is called on a worker thread."""

    blocks: bool

    def find(self, token: str) -> Access | None: ...


class TokenTable:
    blocks = False

    def __init__(self, tokens: Mapping[str, Grant]) -> None:
        self._known = {digest(check_token(token)): _access(tokens[token]) for token in tokens}

    def find(self, token: str) -> Access | None:
        return self._known.get(digest(token))


class TokenFunction:
    blocks = True

    def __init__(self, function: Callable[[str], Grant | None]) -> None:
        self._function = function

    def find(self, token: str) -> Access | None:
        grant = self._function(token)
        return _access(grant) if grant else None


def digest(token: str) -> str:
    """Tokens are looked up by this, so that the time of a look-up says nothing about any."""
    return hashlib.sha256(token.encode()).hexdigest()


def check_token(token: object) -> str:
    if isinstance(token, str) and re.fullmatch("[!-~]+", token):
        return token
    raise InvalidInput(
        "The token must be ASCII text without spaces, and not empty. Make one with "
        '`python -c "import secrets; print(secrets.token_urlsafe())"`.'
    )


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


def _access(grant: Grant) -> Access:
    return grant if isinstance(grant, Access) else Access(grant)
