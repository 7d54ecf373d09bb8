"""A line for each request, without what users wrote or the names of scopes and conversations."""

import logging
import time
from collections.abc import Iterable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_logger = logging.getLogger("lossless_memory.http")


class AccessLog:
    """Logs a line for each request. Of its path, only the words of the `routes` are kept."""

    def __init__(self, app: ASGIApp, routes: Iterable[str]) -> None:
        self._app = app
        self._words = {word for route in routes for word in route.split("/")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        words = [word if word in self._words else "*" for word in scope["path"].split("/")]
        started, status = time.perf_counter(), "-"

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, noting_status)
        finally:
            milliseconds = 1_000 * (time.perf_counter() - started)
            path = "/".join(words)
            _logger.info("%s %.200s %s %.1f ms", scope["method"], path, status, milliseconds)
