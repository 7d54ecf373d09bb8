"""The tools that a host offers to its model."""

import logging
import re
from collections.abc import Iterable, Mapping
from typing import Any, get_args

from lossless_memory.adapter import CountTokens, Json, Scope, to_json, validation
from lossless_memory.errors import InvalidInput, LosslessMemoryError
from lossless_memory.tools.arguments import match
from lossless_memory.tools.builtin import entities, history, maintenance, notes, recall, synthesis
from lossless_memory.tools.paging import LEAST_TOKENS, Pager
from lossless_memory.tools.tool import Binding, Format, Tool

_MODULES = (recall, notes, history, synthesis, entities, maintenance)
_TOOLS: dict[str, Tool] = {tool.name: tool for module in _MODULES for tool in module.tools}
_STARTER = ("recall", "remember", "supersede", "lcm_grep", "lcm_describe", "lcm_expand")

_logger = logging.getLogger("lossless_memory")


class Toolset:
    """Agent tools on a memory's scopes, which no argument can leave. See `Memory.tools`."""

    def __init__(
        self,
        memory: Scope,
        scopes: Mapping[str, Scope],
        names: str | Iterable[str] | None,
        *,
        starter: bool,
        read_only: bool,
        forget: bool,
        conversation: str | None,
        budget: int,
        max_tokens: int,
        count_tokens: CountTokens,
    ) -> None:
        offered = _choose(names, starter=starter, read_only=read_only, forget=forget)
        cap = validation.integer(max_tokens, "max_tokens", least=LEAST_TOKENS)
        if conversation is not None:
            validation.name(conversation, "conversation")
        self._bound = Binding(
            memory=memory,
            scopes=scopes,
            pager=Pager(
                count_tokens,
                cap,
                offers_describe="lcm_describe" in offered,
                names_scopes=len(scopes) > 1,
            ),
            offered=offered,
            conversation=conversation,
            budget=validation.integer(budget, "budget"),
        )

    def __repr__(self) -> str:
        return f"<Toolset: {', '.join(self.names)}>"

    @property
    def names(self) -> tuple[str, ...]:
        return self._bound.offered

    def schemas(self, format: Format = "openai") -> list[dict[str, Any]]:
        """Return the definitions to send to a model: for "openai", "anthropic" or "mcp"."""
        validation.choice(format, "format", get_args(Format))
        return [_TOOLS[name].schema(format) for name in self.names]

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> dict[str, Any]:
        """Run a model's call, given its arguments as a mapping or as JSON text. It never raises.

        A failure has the key "error". `json.dumps(result, ensure_ascii=False)` fits `max_tokens`.
        """
        pager = self._bound.pager
        try:
            fitted = pager.shorten(self._run(name, arguments), pager.max_tokens)
            result: Json = to_json(fitted, for_model=True)
        except Exception as error:  # A host's own store or counter may raise anything.
            _logger.exception("The tool %s failed.", validation.brief(name))
            remedy = "Try again, and if it persists, tell the user to look at the host's log."
            return {"error": f"The tool failed with {type(error).__name__}. {remedy}"}
        return result

    def _run(self, name: object, arguments: object) -> Json:
        try:
            return self._find(name).run(self._bound, arguments)
        except LosslessMemoryError as error:
            return {"error": str(error)}

    def _find(self, name: object) -> Tool:
        # Models sometimes keep their host's prefix, as in "functions.recall".
        bare = re.split(r"\.|__", name)[-1] if isinstance(name, str) else name
        known = match(bare, _TOOLS)
        if known in tuple(_TOOLS) and known not in self.names:
            raise InvalidInput(f"{known} is switched off here. Use: {', '.join(self.names)}.")
        return _TOOLS[validation.choice(known, "tool", self.names)]


def _choose(names: object, *, starter: bool, read_only: bool, forget: bool) -> tuple[str, ...]:
    named = [validation.choice(name, "tool", _TOOLS) for name in validation.strings(names, "names")]
    if forget:
        named.append("forget")
    elif "forget" in named:
        raise InvalidInput("The tool forget erases records for good. Pass forget=True to allow it.")
    allowed = [name for name, each in _TOOLS.items() if each.effect == "reads" or not read_only]
    if writers := [name for name in named if name not in allowed]:
        raise InvalidInput(f"A read-only set cannot have {writers[0]}, which writes. Drop either.")
    if starter:
        named += _STARTER
    elif names is None:
        named += _TOOLS.keys() - {"forget"}
    chosen = tuple(name for name in allowed if name in named)
    if not chosen:
        raise InvalidInput("names is empty. Name some tools, or leave it out to get them all.")
    return chosen
