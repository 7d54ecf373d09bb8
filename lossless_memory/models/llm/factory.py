"""Building the model chains from settings."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from types import FunctionType, MethodType
from typing import NamedTuple

import attrs

from lossless_memory.config import LlmConfig, ModelConfig
from lossless_memory.errors import InvalidInput, ModelError
from lossless_memory.models.llm.chain import Candidate, ModelChain
from lossless_memory.models.llm.circuit_breaker import HourlyLimit
from lossless_memory.models.llm.providers import PROVIDERS
from lossless_memory.protocols import LlmCall
from lossless_memory.text import validation

# An SDK's own time-out comes first and can be retried. Ours is for a reply that trickles in.
_GRACE_SECONDS = 5.0


class Chains(NamedTuple):
    """The chain for summaries, and that for all other jobs. They may be one and the same."""

    summary: ModelChain | None
    synthesis: ModelChain | None

    def required(self, job: str) -> ModelChain:
        """Return the chain for synthesis, or raise `ModelError` if no model is configured."""
        if self.synthesis is None:
            raise no_model(job)
        return self.synthesis

    def distinct(self) -> list[ModelChain]:
        return [chain for chain in dict.fromkeys(self) if chain]

    def check(self) -> list[str]:
        return list(dict.fromkeys(p for chain in self.distinct() for p in chain.check()))

    def reset(self) -> None:
        for chain in self.distinct():
            chain.reset()

    def close(self) -> None:
        for chain in self.distinct():
            chain.close()


def open_chains(config: LlmConfig, llm: LlmCall | Sequence[LlmCall] | None = None) -> Chains:
    """Set up every model or none, without calling any. `llm` goes ahead of `config.chain`."""
    given = [] if llm is None else list(llm) if isinstance(llm, list | tuple) else [llm]
    limit = HourlyLimit(config.max_calls_per_hour)
    with ExitStack() as opened:

        def chain(functions: Iterable[object], models: Iterable[ModelConfig]) -> ModelChain | None:
            candidates = [_function(function, config.timeout) for function in functions]
            for model in models:
                candidates.append(_provider(model))
                opened.callback(candidates[-1].close)
            return ModelChain(_with_unique_names(candidates), config, limit) if candidates else None

        summary = chain(given, config.chain)
        synthesis = chain([], config.synthesis_chain) or summary
        opened.pop_all()
    return Chains(summary, synthesis)


def no_model(job: str) -> ModelError:
    return ModelError(
        f"{job} needs a language model, and none is configured. Pass llm= to Memory.open, or add "
        'one to the config: [[llm.chain]] with provider = "openai" or "anthropic", and model.'
    )


def name_of(thing: object) -> str:
    """Return what a user's function or object is called in reports."""
    names = (getattr(thing, field, None) for field in ("name", "model", "__name__"))
    return next((name for name in names if isinstance(name, str) and name), type(thing).__name__)


def _function(call: object, timeout: float) -> Candidate:
    if not callable(call):
        raise InvalidInput(
            f"llm must be a function from a Prompt to a reply, or a list of them, not a "
            f"{type(call).__name__}. To use a provider's model, name it in the config's llm.chain."
        )
    return Candidate(
        name=name_of(call), call=call, timeout=timeout, identity=_checksum(_traits(call))
    )


def _traits(call: object) -> object:
    """Return what tells functions of one name apart, so that they share no cached answers.

    That is their code, and the strings that they hold, such as a model's name.
    """
    if wrapped := getattr(call, "wrapped_model", None):
        return _traits(wrapped)
    if isinstance(call, partial):
        return _traits(call.func), _strings([*call.args, *call.keywords.values()])
    if isinstance(call, MethodType):
        return _traits(call.__func__), name_of(call.__self__)
    if not isinstance(call, FunctionType):
        return name_of(call)
    held = [*call.__code__.co_consts, *(call.__defaults__ or ())]
    for cell in call.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            held.append(cell.cell_contents)
    return call.__code__.co_code, call.__code__.co_names, _strings(held)


def _strings(values: Iterable[object]) -> list[str]:
    return [value for value in values if isinstance(value, str)]


def _provider(config: ModelConfig) -> Candidate:
    kind = PROVIDERS[validation.choice(config.provider, "provider", PROVIDERS)]
    name = validation.text(config.model, "A model's name")
    call = kind(config)
    timeout, identity = config.timeout + _GRACE_SECONDS, _checksum((config.provider, call.base_url))
    return Candidate(name=name, call=call, timeout=timeout, identity=identity, close=call.close)


def _checksum(value: object) -> str:
    return f"@{zlib.crc32(ascii(value).encode()):08x}"


def _with_unique_names(candidates: Iterable[Candidate]) -> list[Candidate]:
    seen: Counter[str] = Counter()
    renamed = []
    for candidate in candidates:
        seen[candidate.name] += 1
        suffix = f"#{seen[candidate.name]}" if seen[candidate.name] > 1 else ""
        renamed.append(attrs.evolve(candidate, name=candidate.name + suffix))
    return renamed
