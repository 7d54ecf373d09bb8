"""Who may call the HTTP API. Listening on loopback is not enough: any web page can call that."""

import hmac
import os
import re
from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import NamedTuple, Self

import attrs

from lossless_memory.adapter import validation
from lossless_memory.errors import InvalidInput
from lossless_memory.interfaces.http.token_file import TokenFile
from lossless_memory.interfaces.http.tokens import (
    Access,
    Lookup,
    TokenFunction,
    Tokens,
    TokenTable,
    check_token,
)

_HOST = re.compile(r"(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)
_ORIGIN = re.compile(r"[a-z][\w+.-]*://[^/*\s]+", re.ASCII)
_PUBLIC = ("/health", "/ready", "/docs", "/openapi.json")


class Refusal(NamedTuple):
    status: int
    message: str


@attrs.frozen
class Policy:
    token: str | None = attrs.field(repr=False)
    hosts: frozenset[str]
    origins: frozenset[str]
    max_body_bytes: int
    read_only: bool
    lookup: Lookup | None = attrs.field(default=None, repr=False)
    """Finds the access of a token that is bound to scopes, if the server has such tokens."""

    @property
    def needs_token(self) -> bool:
        return self.token is not None or self.lookup is not None

    @classmethod
    def of(
        cls,
        token: object,
        hosts: object,
        origins: object,
        max_body_bytes: object,
        read_only: bool,
        tokens: Tokens | None = None,
    ) -> Self:
        names = {host: _name_in(host) for host in validation.strings(hosts, "hosts")}
        pages = [
            origin.lower().removesuffix("/") for origin in validation.strings(origins, "origins")
        ]
        wrong = [host for host, name in names.items() if not name]
        wrong += [page for page in pages if not _ORIGIN.fullmatch(page)]
        if wrong:
            raise InvalidInput(
                f"{validation.brief(wrong[0])} cannot be allowed. "
                "Write a host as memory.example.com, "
                "and an origin as https://app.example.com, without wildcards."
            )
        most = validation.integer(max_body_bytes, "max_body_bytes")
        token = None if token is None else check_token(token)
        lookup = None if tokens is None else _lookup(tokens)
        return cls(token, frozenset(names.values()), frozenset(pages), most, read_only, lookup)

    def access(self, headers: Mapping[str, str]) -> Access | None:
        """Look up a request's token among those that are bound to scopes. It may block."""
        token = _bearer(headers)
        return self.lookup.find(token) if self.lookup and token else None

    def close(self) -> None:
        """Stop following the tokens file, if there is one."""
        if isinstance(self.lookup, TokenFile):
            self.lookup.close()

    def is_read_only(self, access: Access | None) -> bool:
        return self.read_only or (access is not None and access.read_only)

    def refusal(
        self,
        path: str,
        headers: Mapping[str, str],
        address: str,
        access: Access | None = None,
        *,
        writes: bool,
    ) -> Refusal | None:
        """Say why a request, which came in on the local `address`, may not go on."""
        host, origin = headers.get("host", "").lower(), headers.get("origin", "").lower()
        if not self.needs_token and _ip(address) and not is_loopback(address):
            return Refusal(403, "Without a token this API answers on loopback alone. Give it one.")
        if not self._answers_to(_name_in(host)):
            remedy = "Allow it with --allow-host, or hosts=."
            return Refusal(403, f"The Host {validation.brief(host)} is not this server's. {remedy}")
        if origin and origin not in (*self.origins, f"http://{host}", f"https://{host}"):
            remedy = "Allow it with --allow-origin, or origins=."
            return Refusal(
                403, f"The Origin {validation.brief(origin)} may not call here. {remedy}"
            )
        if path not in _PUBLIC and not (access or self._accepts(_bearer(headers))):
            return Refusal(
                401, "The token is missing or wrong. Send `Authorization: Bearer TOKEN`."
            )
        if writes and self.read_only:
            return Refusal(403, "This server is read-only. Start it without that setting to write.")
        if writes and self.is_read_only(access):
            return Refusal(403, "This token is read-only. Use one that may write.")
        length = headers.get("content-length", "")
        return self.too_large if length.isdecimal() and int(length) > self.max_body_bytes else None

    @property
    def too_large(self) -> Refusal:
        remedy = "Shorten it, or raise --max-body-bytes."
        return Refusal(413, f"The body is over {self.max_body_bytes:,} bytes. {remedy}")

    def _answers_to(self, name: str) -> bool:
        # A hostile page can point its own name at this machine, but cannot own an address.
        return is_loopback(name) or name in self.hosts or bool(self.needs_token and _ip(name))

    def _accepts(self, token: str) -> bool:
        if self.token is None:
            return not self.needs_token
        return hmac.compare_digest(token.encode(), self.token.encode())


def _lookup(tokens: Tokens) -> Lookup:
    if isinstance(tokens, os.PathLike):
        return TokenFile(Path(tokens))
    if callable(tokens):
        return TokenFunction(tokens)
    if isinstance(tokens, Mapping) and tokens:
        return TokenTable(tokens)
    raise InvalidInput(
        'tokens must be a mapping such as {"TOKEN": ["ana"]}, a function, or the Path of a file.'
    )


def _bearer(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def is_loopback(host: str) -> bool:
    """Tell from the spelling alone, since what a name resolves to can change."""
    address = _ip(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _ip(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    mapped = address.ipv4_mapped if isinstance(address, IPv6Address) else None
    return mapped or address


def _name_in(host: str) -> str:
    found = _HOST.fullmatch(host.lower())
    return (found[1] or found[2]) if found else ""
