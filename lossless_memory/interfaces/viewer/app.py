"""The viewer's routes: each guards a request, runs a page or an action, and renders the outcome."""

import logging
import secrets
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl

import attrs
import jinja2
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from lossless_memory import LosslessMemoryError, Memory
from lossless_memory.adapter import well_formed
from lossless_memory.interfaces.http.auth import Policy, Refusal
from lossless_memory.interfaces.http.statuses import status_of
from lossless_memory.interfaces.viewer import display
from lossless_memory.interfaces.viewer.actions import ACTIONS
from lossless_memory.interfaces.viewer.guard import COOKIE, HEADERS, Guard
from lossless_memory.interfaces.viewer.once import Once
from lossless_memory.interfaces.viewer.pages import PAGES
from lossless_memory.interfaces.viewer.visit import Visit

_FILES = {"/style.css": "text/css", "/icon.svg": "image/svg+xml"}
_WITH_PICKER = ("/context", "/search")

_logger = logging.getLogger("lossless_memory")


def build(memory: Memory, scope: str, policy: Policy, reads: tuple[str, ...] = ()) -> Starlette:
    """Return the ASGI app, which opens on `scope`. Each scope also `reads` those."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(display.FILTERS)
    viewer = _Viewer(memory, scope, reads, Guard(policy), Once(), templates)
    return Starlette(routes=[Route("/{path:path}", viewer.answer, methods=["GET", "POST"])])


@attrs.frozen
class _Viewer:
    memory: Memory
    scope: str
    reads: tuple[str, ...]
    guard: Guard
    once: Once
    templates: jinja2.Environment

    async def answer(self, request: Request) -> Response:
        try:
            response = await self._route(request)
        except Exception as error:  # A fault of ours, or of a user's own store or retriever.
            _logger.exception("The viewer failed.")
            cause = f"The viewer failed with {type(error).__name__}. Its terminal has the details."
            response = self._refuse(Refusal(500, cause))
        response.headers.update(HEADERS)
        return response

    async def _route(self, request: Request) -> Response:
        path, fields = request.scope["path"], dict(request.query_params)
        visit = Visit(self.memory, self.scope, path, fields, self.reads)
        refusal = self.guard.refusal(request)
        if refusal:
            return self._refuse(refusal)
        if request.method == "POST":
            body = await self._body(request)
            if body is None:
                return self._refuse(self.guard.policy.too_large)
            posted = attrs.evolve(visit, fields=dict(parse_qsl(body, keep_blank_values=True)))
            return await run_in_threadpool(self._act, posted)
        if "token" in visit.fields and self.guard.policy.token:
            response = RedirectResponse(visit.link("/"), 303)
            response.set_cookie(COOKIE, self.guard.policy.token, httponly=True, samesite="lax")
            return response
        if visit.path in _FILES:
            content = files(__package__).joinpath("static", visit.path[1:]).read_bytes()
            return Response(content, media_type=_FILES[visit.path])
        return await run_in_threadpool(self._show, visit)

    async def _body(self, request: Request) -> str | None:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self.guard.policy.max_body_bytes:
                return None
        return body.decode(errors="replace")

    def _show(self, visit: Visit) -> Response:
        """Render a page. After an error it still shows its form, with what was typed."""
        if visit.path not in PAGES:
            return self._render("base", visit, 404, error="There is no such page.")
        page = PAGES[visit.path]
        shown: dict[str, Any] = {"choices": []}
        try:
            if visit.path in _WITH_PICKER:
                shown["choices"] = visit.memory.conversations(by_activity=True)
            return self._render(page.__name__, visit, 200, **shown, **page(visit))
        except LosslessMemoryError as error:
            return self._render(page.__name__, visit, status_of(error), **shown, error=str(error))

    def _act(self, visit: Visit) -> Response:
        """Run an action and go to its result. After an error, offer to send the form again."""
        if visit.path not in ACTIONS:
            return self._render("base", visit, 404, error="There is no such action.")
        if not self.guard.sent_by_us(visit.fields.get("form_key", "")):
            stale = "Nothing was done: this form is from another site, or from before a restart."
            # Only our own page gets its form back, or another site could fill one in for the user.
            return self._render("base", visit, 403, error=stale, typed=visit.text("text"))
        try:
            return RedirectResponse(self.once.run(ACTIONS[visit.path], visit), 303)
        except LosslessMemoryError as error:
            return self._render("retry", visit, status_of(error), error=str(error))

    def _refuse(self, refusal: Refusal) -> Response:
        # Not a full page: that holds the scope's name and the form key.
        page = self.templates.get_template("refused.html").render(error=refusal.message)
        return HTMLResponse(well_formed(page), refusal.status)

    def _render(self, name: str, visit: Visit, status: int, /, **shown: Any) -> Response:
        page = self.templates.get_template(f"{name}.html").render(
            {"error": None, **shown},
            visit=visit,
            form_key=self.guard.form_key,
            once=secrets.token_urlsafe(8),
            writable=not self.guard.policy.read_only,
        )
        return HTMLResponse(well_formed(page).replace("\0", "\ufffd"), status)
