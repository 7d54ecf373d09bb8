"""Spans through the OpenTelemetry API. They carry counts, and never users' text or names."""

import functools
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeAlias

Attributes: TypeAlias = dict[str, str | float | None]

_PREFIX = "lossless_memory."


def span(name: str, **attributes: str | float | None) -> AbstractContextManager[Attributes]:
    """Trace a `with` block, which may add to the attributes that it is given.

    It does nothing unless the program has set a tracer provider, and it imports nothing itself.
    """
    trace = sys.modules.get("opentelemetry.trace")
    if not hasattr(trace, "get_tracer_provider"):  # Not imported, or not yet in full.
        return nullcontext(attributes)
    from opentelemetry.trace import ProxyTracerProvider, get_tracer_provider

    if isinstance(provider := get_tracer_provider(), ProxyTracerProvider):
        return nullcontext(attributes)
    return _traced(_tracer(provider), name, attributes)


@functools.lru_cache(maxsize=1)
def _tracer(provider: Any) -> Any:
    return provider.get_tracer("lossless_memory")


@contextmanager
def _traced(tracer: Any, name: str, attributes: Attributes) -> Iterator[Attributes]:
    from opentelemetry.trace import StatusCode

    # An error's message may quote a user, so only its type is recorded.
    with tracer.start_as_current_span(
        _PREFIX + name, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield attributes
        except Exception as error:
            current.set_status(StatusCode.ERROR)
            current.set_attribute("error.type", type(error).__name__)
            raise
        finally:
            known = {_PREFIX + key: value for key, value in attributes.items() if value is not None}
            current.set_attributes(known)
