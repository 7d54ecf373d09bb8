"""The FastAPI app: its routes, what stands before them, and its documentation."""

from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from lossless_memory import Memory
from lossless_memory.interfaces.http import docs_page, failures, routes, turn_routes
from lossless_memory.interfaces.http.access_log import AccessLog
from lossless_memory.interfaces.http.auth import Policy
from lossless_memory.interfaces.http.guard import Guard
from lossless_memory.interfaces.http.readiness import Readiness
from lossless_memory.interfaces.http.schemas import Failure, Sign, respond

_REFUSED = {"model": Failure, "description": "The cause and its remedy"}


def build(memory: Memory, policy: Policy, *, access_log: bool) -> FastAPI:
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
    app.state.policy = policy
    app.state.readiness = Readiness(memory)
    # The router tries them in order, and a turn's routes are the ones that are called most.
    routers = [turn_routes.reading, routes.reading]
    if not policy.read_only:
        routers = [turn_routes.writing, *routers, routes.writing]
    for router in routers:
        app.include_router(
            router,
            # The guard checks the token before a body is read. This only documents it.
            dependencies=[Depends(HTTPBearer(auto_error=False))] if policy.needs_token else [],
            responses={"4XX": _REFUSED, "503": _REFUSED},
        )
    app.get("/health", response_model=Sign)(health)
    app.get("/ready", response_model=Sign, responses={"503": _REFUSED})(ready)
    app.get("/docs", include_in_schema=False)(docs)
    for kind in (RequestValidationError, HTTPException):  # The guard explains all other errors.
        app.add_exception_handler(kind, _explain)
    app.add_middleware(Guard, memory=memory, policy=policy, readiness=app.state.readiness)
    if policy.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=sorted(policy.origins),
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization"],
            expose_headers=["Retry-After"],
        )
    if access_log:
        paths = [*app.openapi()["paths"], "/scopes", "/docs", "/openapi.json"]
        app.add_middleware(AccessLog, routes=paths)
    return app


async def health() -> Response:
    """Say that the server is up, whatever the state of its store. It needs no token."""
    return respond(Sign(status="ok"))


async def ready(request: Request) -> Response:
    """Say within two seconds whether the store answers. It needs no token."""
    if await request.app.state.readiness.answers():
        return respond(Sign(status="ok"))
    return failures.failure(503, failures.UNAVAILABLE)


async def docs(request: Request) -> Response:
    headers = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
    return HTMLResponse(docs_page.page(request.app.openapi()), headers=headers)


async def _explain(_: Request, error: Exception) -> Response:
    return failures.explain(error)
