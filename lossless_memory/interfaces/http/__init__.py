"""An HTTP API: an ASGI app to mount, and a server. It needs the extra "http"."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from lossless_memory import Memory
from lossless_memory.adapter import validation
from lossless_memory.errors import InvalidInput, require
from lossless_memory.interfaces.http import listening
from lossless_memory.interfaces.http.auth import Policy, is_loopback
from lossless_memory.interfaces.http.tokens import Access, Tokens

if TYPE_CHECKING:
    from fastapi import FastAPI

__all__ = ["Access", "create_app", "serve"]

_MAX_BODY_BYTES = 1024 * 1024


def create_app(
    memory: Memory,
    *,
    token: str | None = None,
    tokens: Tokens | None = None,
    hosts: str | Iterable[str] = (),
    origins: str | Iterable[str] = (),
    read_only: bool = False,
    max_body_bytes: int = _MAX_BODY_BYTES,
) -> "FastAPI":
    """Return the ASGI app. Without a bearer `token` it answers on loopback addresses alone.

    `token` opens the scope of `memory`. `tokens` offers many scopes: it maps each token to its
    scopes or its `Access`, or is a function that does. `hosts` are further names that clients may
    reach it by, and `origins` the web pages that may call it, such as "http://localhost:3000".
    """
    require("fastapi", extra="http")
    from lossless_memory.interfaces.http.app import build

    if not isinstance(memory, Memory):
        raise InvalidInput("The HTTP app takes a Memory. Pass what Memory.open returns.")
    return build(memory, Policy.of(token, hosts, origins, max_body_bytes, read_only, tokens))


def serve(
    memory: Memory,
    *,
    host: str = "127.0.0.1",
    port: int = 8765,
    token: str | None = None,
    tokens: Tokens | None = None,
    hosts: str | Iterable[str] = (),
    origins: str | Iterable[str] = (),
    read_only: bool = False,
    max_body_bytes: int = _MAX_BODY_BYTES,
    ready: Callable[[str], object] | None = None,
) -> None:
    """Serve `create_app`'s app until interrupted. `ready` is given its URL once it listens.

    Any `host` but a loopback address needs a `token`. Port 0 picks a free one.
    """
    host = validation.name(host, "host").strip("[]")
    if token is None and tokens is None and not is_loopback(host):
        raise InvalidInput(
            f"Other machines could reach this memory at {host!r}, so it needs a bearer token. "
            "Give one (--token, or LOSSLESS_MEMORY_TOKEN), or serve on 127.0.0.1."
        )
    app = create_app(
        memory,
        token=token,
        tokens=tokens,
        hosts=(*validation.strings(hosts, "hosts"), listening.in_url(host)),
        origins=origins,
        read_only=read_only,
        max_body_bytes=max_body_bytes,
    )
    listening.run(app, host, port, ready)
