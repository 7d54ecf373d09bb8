"""The FastAPI app: its guard, its error responses and its documentation."""

import logging
import re
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lossless_memory import Memory, errors
from lossless_memory.interfaces.http import docs_page, routes, turn_routes
from lossless_memory.interfaces.http.auth import Policy
from lossless_memory.interfaces.http.schemas import Failure, respond
from lossless_memory.interfaces.http.statuses import status_of
from lossless_memory.interfaces.http.tokens import open_scope

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_MOST_PROBLEMS = 5
_SCOPE_PREFIX = re.compile(r"/scopes/(.+?)(?=/v1/)", re.DOTALL)
_NO_SCOPE = "There is no such scope. Name one of this token's, as in /scopes/NAME/v1/memories."

_logger = logging.getLogger("lossless_memory")


def build(memory: Memory, policy: Policy) -> FastAPI:
    app = FastAPI(
        title="lossless-memory",
        summary="Messages, contexts, notes and recall. A token that is bound to several scopes "
        "chooses one by putting /scopes/NAME before /v1.",
        version=version("lossless-memory"),
        docs_url=None,  # Both stock pages load scripts from other hosts.
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    routers = [routes.reading, turn_routes.reading]
    if not policy.read_only:
        routers += [routes.writing, turn_routes.writing]
    for router in routers:
        app.include_router(
            router,
            # The guard checks the token before a body is read. This only documents it.
            dependencies=[Depends(HTTPBearer(auto_error=False))] if policy.needs_token else [],
            responses={"4XX": {"model": Failure, "description": "The cause and its remedy"}},
        )
    app.get("/health")(health)
    app.get("/docs", include_in_schema=False)(docs)
    for kind in (errors.LosslessMemoryError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(_Guard, memory=memory, policy=policy)
    if policy.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=sorted(policy.origins),
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization"],
        )
    return app


async def health() -> dict[str, str]:
    """Say that the server is up. It needs no token."""
    return {"status": "ok"}


async def docs(request: Request) -> Response:
    headers = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
    return HTMLResponse(docs_page.page(request.app.openapi()), headers=headers)


class _Guard:
    """Checks each request against the policy, and gives its route the memory of its scope."""

    def __init__(self, app: ASGIApp, memory: Memory, policy: Policy) -> None:
        self._app, self._memory, self._policy = app, memory, policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        policy, headers, root = self._policy, Headers(scope=scope), scope.get("root_path", "")
        path = scope["path"].removeprefix(root)
        address = str((scope.get("server") or [""])[0])
        access = await run_in_threadpool(policy.access, headers) if policy.lookup else None
        if refusal := policy.refusal(scope["method"], path, headers, address, access):
            return await _failure(*refusal)(scope, receive, send)
        if (named := _SCOPE_PREFIX.match(path)) or path.startswith("/v1/"):
            try:
                memory = open_scope(self._memory, access, named[1] if named else None)
            except errors.InvalidInput as error:
                return await _failure(422, str(error))(scope, receive, send)
            if memory is None:
                return await _failure(404, _NO_SCOPE)(scope, receive, send)
            state = {**scope.get("state", {}), "memory": memory}
            scope = {**scope, "state": state, "path": root + path[named.end() if named else 0 :]}
        return await self._app(scope, self._limited(receive), send)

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


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, errors.LosslessMemoryError):
        status = status_of(error)
        if status == 500:
            _logger.error("A request failed: %s", error)
        return _failure(status, str(error))
    if isinstance(error, RequestValidationError):
        return _failure(422, _problems(error))
    if not isinstance(error, HTTPException):  # Starlette raises it again, for the server's log.
        return _failure(500, f"The server failed with {type(error).__name__}. See its log.")
    message = f"{error.detail.removesuffix('.')}. /docs lists what this server offers."
    return respond(Failure(error=message), error.status_code, error.headers)


def _problems(error: RequestValidationError) -> str:
    if isinstance(error.body, bytes):
        return "The body was not sent as JSON. Send `Content-Type: application/json`."
    problems = (
        f"{'.'.join(map(str, each['loc'])):.100}: {each['msg']}."
        for each in error.errors()[:_MOST_PROBLEMS]
    )
    return " ".join([*problems, "/docs describes each request."])


def _failure(status: int, message: str) -> Response:
    return respond(Failure(error=message), status, _HEADERS.get(status))
