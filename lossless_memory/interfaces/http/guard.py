"""What stands before every route: the policy, the choice of a scope, and the store's outages."""

import asyncio
import re

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lossless_memory import Memory, StoreError
from lossless_memory.adapter import limit_outage_wait
from lossless_memory.interfaces.http.auth import Policy
from lossless_memory.interfaces.http.failures import UNAVAILABLE, explain, failure
from lossless_memory.interfaces.http.readiness import OUTAGE_SECONDS, Readiness
from lossless_memory.interfaces.http.tokens import Access, open_scope

_API_PATH = re.compile(r"(?:/scopes/(?P<scope>.+?))??(?P<route>/v1/.*)", re.DOTALL)
_CONTEXT_PATH = re.compile(r"/v1/conversations/.*/context", re.DOTALL)
_NO_SCOPE = "There is no such scope. Name one of this token's, as in /scopes/NAME/v1/memories."


class Guard:
    """Checks each request against the policy, and gives its route the memory of its scope."""

    def __init__(self, app: ASGIApp, memory: Memory, policy: Policy, readiness: Readiness) -> None:
        self._app = app
        self._memory = memory
        self._policy = policy
        self._readiness = readiness

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # A request that takes long may be the first sign of a store that hangs.
        slow = asyncio.get_running_loop().call_later(OUTAGE_SECONDS, self._readiness.check)
        started = False

        async def noting_start(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        try:
            admitted = await self._admit(scope)
            if isinstance(admitted, Response):
                await admitted(scope, receive, send)
            else:
                with limit_outage_wait(OUTAGE_SECONDS):
                    await self._app(admitted, self._limited(receive), noting_start)
        except Exception as error:  # noqa: BLE001 - It is logged, and the client is told.
            if isinstance(error, StoreError):
                self._readiness.check()
            response = explain(error)
            if not started:  # Otherwise the server drops the connection, which the client sees.
                await response(scope, receive, send)
        finally:
            slow.cancel()

    async def _admit(self, scope: Scope) -> Scope | Response:
        """Return the request as its route gets it, or else the refusal."""
        headers, root = Headers(scope=scope), scope.get("root_path", "")
        path = scope["path"].removeprefix(root)
        api = _API_PATH.fullmatch(path)
        access = await self._access(headers)
        # The context route knows whether it is asked for a dry run, so it refuses for itself.
        writes = scope["method"] == "POST" and not (api and _CONTEXT_PATH.fullmatch(api["route"]))
        address = str((scope.get("server") or [""])[0])
        refusal = self._policy.refusal(path, headers, address, access, writes=writes)
        if refusal:
            return failure(*refusal)
        if api is None:
            return scope
        memory = open_scope(self._memory, access, api["scope"])
        if memory is None:
            return failure(404, _NO_SCOPE)
        if self._readiness.in_doubt and not await self._readiness.answers():
            return failure(503, UNAVAILABLE)
        state = {"memory": memory, "read_only": self._policy.is_read_only(access)}
        return {**scope, "state": {**scope.get("state", {}), **state}, "path": root + api["route"]}

    async def _access(self, headers: Headers) -> Access | None:
        if self._policy.lookup and self._policy.lookup.blocks:
            return await run_in_threadpool(self._policy.access, headers)
        return self._policy.access(headers)

    def _limited(self, receive: Receive) -> Receive:
        """Count a body as it comes. FastAPI's own limit would answer in plain text."""
        size = 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > self._policy.max_body_bytes:
                raise HTTPException(*self._policy.too_large)
            return message

        return limited
