import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from lossless_memory import InvalidInput, Memory, Reply
from tests.recall.helpers import Hashing
from tests.support import chatter, user


@pytest.fixture
def finished(monkeypatch):
    """Returns the spans so far. A process can set its provider only once, so this stands in."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


def test_a_turn_gives_nested_spans_with_counts_and_no_text(finished):
    def llm(prompt):
        return Reply("They ordered in private.", "tiny", input_tokens=7, output_tokens=5)

    with Memory.open("memory://", embedder=Hashing(), llm=llm) as root:
        chat = root.scope("private scope").conversation("private chat")
        chat.extend(chatter(40))
        chat.append(user("A private word."))
        context = chat.context(600, query="private order 1007")
    spans = {span.name.removeprefix("lossless_memory."): span for span in finished()}

    def attribute(span, name):
        return spans[span].attributes[f"lossless_memory.{name}"]

    assert set(spans) == {"append", "recall", "context", "compaction", "embedding", "model_call"}
    assert (attribute("append", "messages"), attribute("context", "tokens")) == (1, context.tokens)
    assert (attribute("model_call", "model"), attribute("model_call", "input_tokens")) == ("llm", 7)
    assert attribute("recall", "hits") > 0
    assert attribute("compaction", "summaries") > 0
    assert attribute("embedding", "texts") > 0
    for child, parent in [("recall", "context"), ("model_call", "compaction")]:
        assert spans[child].parent.span_id == spans[parent].context.span_id
    exported = "".join(span.to_json() for span in finished())
    assert "private" not in exported
    assert "depot" not in exported


def test_a_failure_shows_its_type_and_not_its_message(finished, memory):
    with pytest.raises(InvalidInput, match="private"):
        memory.recall("tea", since="private")
    [span] = finished()
    assert (span.status.is_ok, span.attributes["error.type"]) == (False, "InvalidInput")
    assert "private" not in span.to_json()


def test_the_library_never_imports_opentelemetry_itself():
    script = (
        "import sys, lossless_memory as lm; memory = lm.Memory.open('memory://', embedder=None);"
        "memory.conversation('c').append({'role': 'user', 'content': 'tea'}); memory.recall('tea');"
        "assert 'opentelemetry' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
