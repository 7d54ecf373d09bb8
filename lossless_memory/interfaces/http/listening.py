"""Run an ASGI app on a port, until interrupted."""

import logging
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from lossless_memory.adapter import validation
from lossless_memory.errors import InvalidInput, require


@contextmanager
def listen(host: str, port: int, ready: Callable[[str], object] | None) -> Iterator[socket.socket]:
    """Open a port, and give `ready` its URL. Port 0 picks a free one."""
    require("uvicorn", extra="http")
    with _listener(host, port) as listener:
        if ready:
            ready(f"http://{in_url(host)}:{listener.getsockname()[1]}")
        yield listener


def run(app: object, listener: socket.socket) -> None:
    """Answer on an open port until interrupted."""
    uvicorn = require("uvicorn", extra="http")
    # Its access log would hold every query. Nor is a proxy's word for the client's address needed.
    config = uvicorn.Config(
        app, access_log=False, log_config=None, log_level="warning", proxy_headers=False
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def log_with_times() -> None:
    """Log to stderr, with times in UTC, unless the program has set up its own logging."""
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler])
    logging.getLogger("lossless_memory.http").setLevel(logging.INFO)
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)  # It warns of every failed attempt.


def in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _listener(host: str, port: int) -> socket.socket:
    address = host, validation.integer(port, "port", least=0, most=65_535)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise InvalidInput(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another port or host."
        ) from error
    # Connections inherit this. Without it, each response on a kept-alive one waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
