"""Run an ASGI app on a port, until interrupted."""

import socket
from collections.abc import Callable
from contextlib import suppress

from lossless_memory.adapter import validation
from lossless_memory.errors import InvalidInput, require


def run(app: object, host: str, port: int, ready: Callable[[str], object] | None) -> None:
    """`ready` is given the URL once the port is open. Port 0 picks a free one."""
    uvicorn = require("uvicorn", extra="http")
    # An access log would hold every query. Nor is a proxy's word for the client's address needed.
    config = uvicorn.Config(app, access_log=False, log_level="warning", proxy_headers=False)
    with _listen(host, port) as listener, suppress(KeyboardInterrupt):
        if ready:
            ready(f"http://{in_url(host)}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])


def in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _listen(host: str, port: int) -> socket.socket:
    address = host, validation.integer(port, "port", least=0, most=65_535)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise InvalidInput(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another port or host."
        ) from error
    # Connections inherit this. Without it, each response on a kept-alive one waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
