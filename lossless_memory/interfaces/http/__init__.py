"""An HTTP API: an ASGI app to mount, and a server. It needs the extra "http"."""

import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from lossless_memory import Memory
from lossless_memory.adapter import validation
from lossless_memory.errors import InvalidInput, require
from lossless_memory.interfaces.http import listening, workers
from lossless_memory.interfaces.http.auth import Policy, is_loopback
from lossless_memory.interfaces.http.tokens import Access, Tokens

if TYPE_CHECKING:
    from fastapi import FastAPI

__all__ = ["Access", "create_app", "serve"]

_MAX_BODY_BYTES = 1024 * 1024
_MOST_WORKERS = 256

_Opener: TypeAlias = Callable[[], AbstractContextManager[Memory]]


def create_app(
    memory: Memory,
    *,
    token: str | None = None,
    tokens: Tokens | None = None,
    hosts: str | Iterable[str] = (),
    origins: str | Iterable[str] = (),
    read_only: bool = False,
    max_body_bytes: int = _MAX_BODY_BYTES,
    access_log: bool = False,
) -> "FastAPI":
    """Return the ASGI app. Without a bearer `token` it answers on loopback addresses alone.

    `token` opens the scope of `memory`. `tokens` offers many scopes: it maps each token to its
    scopes or its `Access`, or is a function that does, or the `Path` of a tokens file. `hosts` are
    further names that clients may reach it by, and `origins` the web pages that may call it.
    `access_log` gives the logger "lossless_memory.http" a line for each request.
    """
    require("fastapi", extra="http")
    from lossless_memory.interfaces.http.app import build

    if not isinstance(memory, Memory):
        raise InvalidInput("The HTTP app takes a Memory. Pass what Memory.open returns.")
    policy = Policy.of(token, hosts, origins, max_body_bytes, read_only, tokens)
    return build(memory, policy, access_log=access_log)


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
    access_log: bool = False,
    ready: Callable[[str], object] | None = None,
) -> None:
    """Serve `create_app`'s app until interrupted. `ready` is given its URL once it listens.

    Any `host` but a loopback address needs a `token`. Port 0 picks a free one.
    """
    host = _address(host)
    opened = _app_at(
        host,
        memory,
        token=token,
        tokens=tokens,
        hosts=hosts,
        origins=origins,
        read_only=read_only,
        max_body_bytes=max_body_bytes,
        access_log=access_log,
    )
    with opened as app, listening.listen(host, port, ready) as listener:
        listening.log_with_times()
        listening.run(app, listener)


def serve_in_workers(
    open_memory: _Opener,
    count: int,
    *,
    host: str,
    port: int,
    ready: Callable[[str], object] | None,
    **settings: Any,
) -> None:
    """Like `serve`, in `count` processes that each call `open_memory`. All of it must pickle."""
    validation.integer(count, "workers", most=_MOST_WORKERS)
    host = _address(host)
    with open_memory() as memory, _app_at(host, memory, **settings):
        pass  # A bad store or setting is reported once, before any worker starts.
    with listening.listen(host, port, ready) as listener:
        listening.log_with_times()
        workers.run(partial(_work, open_memory, host, settings), listener, count)


def _work(
    open_memory: _Opener, host: str, settings: dict[str, Any], listener: socket.socket
) -> None:
    listening.log_with_times()
    with open_memory() as memory, _app_at(host, memory, **settings) as app:
        listening.run(app, listener)


def _address(host: str) -> str:
    return validation.name(host, "host").strip("[]")


@contextmanager
def _app_at(
    host: str, memory: Memory, *, hosts: str | Iterable[str], **settings: Any
) -> Iterator["FastAPI"]:
    """Yield the app for the address that it will listen on, and stop its threads afterwards."""
    if settings["token"] is None and settings["tokens"] is None and not is_loopback(host):
        raise InvalidInput(
            f"Other machines could reach this memory at {host!r}, so it needs a bearer token. "
            "Give one (--token, or LOSSLESS_MEMORY_TOKEN), or serve on 127.0.0.1."
        )
    names = (*validation.strings(hosts, "hosts"), listening.in_url(host))
    app = create_app(memory, hosts=names, **settings)
    with closing(app.state.policy):
        yield app
