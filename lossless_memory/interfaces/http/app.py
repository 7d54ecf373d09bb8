"""The FastAPI app: its guard, its error responses and its documentation."""

import logging
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lossless_memory import Memory, errors
from lossless_memory.interfaces.http import docs_page, routes
from lossless_memory.interfaces.http.auth import Policy
from lossless_memory.interfaces.http.schemas import Failure, respond

_STATUSES = {
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.InvalidInput: 422,
    errors.StoreBusy: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_MOST_PROBLEMS = 5

_logger = logging.getLogger("lossless_memory")


def build(memory: Memory, policy: Policy) -> FastAPI:
    app = FastAPI(
        title="lossless-memory",
        summary="Notes, recall and provenance for one scope of a store.",
        version=version("lossless-memory"),
        docs_url=None,  # Both stock pages load scripts from other hosts.
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.memory = memory
    for router in (routes.reading,) if policy.read_only else (routes.reading, routes.writing):
        app.include_router(
            router,
            # The guard checks the token before a body is read. This only documents it.
            dependencies=[Depends(HTTPBearer(auto_error=False))] if policy.token else [],
            responses={"4XX": {"model": Failure, "description": "The cause and its remedy"}},
        )
    app.get("/health")(health)
    app.get("/docs", include_in_schema=False)(docs)
    for kind in (errors.LosslessMemoryError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(_Guard, policy=policy)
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
    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self._app, self._policy = app, policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        address = str((scope.get("server") or [""])[0])
        refusal = self._policy.refusal(scope["method"], path, Headers(scope=scope), address)
        handler = _failure(*refusal) if refusal else self._app
        return await handler(scope, self._limited(receive), send)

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
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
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
