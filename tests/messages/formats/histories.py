"""Conversations as each SDK writes them."""

import base64
import itertools
import json
from typing import NamedTuple

from anthropic import types as anthropic
from google.genai import types as genai
from hypothesis import strategies as st
from langchain_core import messages as langchain
from openai.types import responses
from openai.types.chat import ChatCompletionMessage
from pydantic_ai import messages as pydantic_ai

from tests.support import assistant, result, system, user

PNG = b"\x89PNG\r\n\x1a\n\xfb\xff\xfe" * 3
BASE64 = base64.b64encode(PNG).decode()
IMAGE = f"data:image/png;base64,{BASE64}"
PROMPT = "Answer in metres."


class Exchange(NamedTuple):
    """A question, rounds of calls that are each `(id, query, output)`, and the answer."""

    question: str
    answer: str
    rounds: tuple = ()
    image: bool = False
    thinks: bool = False
    searches: bool = False
    """Whether the provider runs a tool of its own."""
    interrupted: bool = False
    """Whether the last round of calls got no results."""

    def steps(self):
        for n, calls in enumerate(self.rounds, 1):
            yield calls, () if self.interrupted and n == len(self.rounds) else calls


def as_openai(exchanges):
    yield system(PROMPT)
    for each in exchanges:
        image = {"type": "image_url", "image_url": {"url": IMAGE}}
        yield user(
            [{"type": "text", "text": each.question}, image] if each.image else each.question
        )
        thought = {"reasoning_content": "Let me see."} if each.thinks else {}
        for calls, answered in each.steps():
            made = [
                {
                    "id": id,
                    "type": "function",
                    "function": {"name": "find", "arguments": json.dumps({"q": query})},
                }
                for id, query, _ in calls
            ]
            yield ChatCompletionMessage(role="assistant", content=None, tool_calls=made, **thought)
            yield from (result(id, output) for id, _, output in answered)
        yield assistant(each.answer, **thought)


def as_anthropic(exchanges):
    yield system(PROMPT)
    source = {"type": "base64", "media_type": "image/png", "data": BASE64}
    for n, each in enumerate(exchanges):
        image = [{"type": "image", "source": source}] if each.image else []
        yield user([{"type": "text", "text": each.question}, *image])
        thought = anthropic.ThinkingBlock(type="thinking", thinking="Let me see.", signature="c2ln")
        opening = [thought] if each.thinks else []
        found = []
        if each.searches:
            search = {"type": "server_tool_use", "id": f"srv_{n}", "name": "web_search"}
            opening.append(search | {"input": {"query": each.question}})
            found = [{"type": "web_search_tool_result", "tool_use_id": f"srv_{n}", "content": []}]
        for calls, answered in each.steps():
            uses = [
                anthropic.ToolUseBlock(type="tool_use", id=id, name="find", input={"q": query})
                for id, query, _ in calls
            ]
            yield assistant([*opening, *uses])
            opening = []
            outputs = [
                {
                    "type": "tool_result",
                    "tool_use_id": id,
                    "content": [{"type": "text", "text": text}, *image],
                }
                for id, _, text in answered
            ]
            yield from [user(outputs)] if outputs else []
        yield assistant([*opening, *found, {"type": "text", "text": each.answer}])


def as_responses(exchanges):
    """The item that the reasoning `rs_N` led to has the id `led_N`."""
    numbers = itertools.count()

    def reasoning(thinks):
        n = next(numbers)
        item = responses.ResponseReasoningItem(
            type="reasoning", id=f"rs_{n}", summary=[], encrypted_content="c2VhbGVk"
        )
        return ([item], f"led_{n}") if thinks else ([], f"item_{n}")

    yield {"role": "developer", "content": PROMPT}
    for each in exchanges:
        image = [{"type": "input_image", "image_url": IMAGE, "detail": "low"}] if each.image else []
        yield user([{"type": "input_text", "text": each.question}, *image])
        for calls, answered in each.steps():
            thought, item = reasoning(each.thinks)
            yield from thought
            for id, query, _ in calls:
                yield responses.ResponseFunctionToolCall(
                    type="function_call",
                    id=item,
                    call_id=id,
                    name="find",
                    arguments=json.dumps({"q": query}),
                )
                item = f"item_{next(numbers)}"
            for id, _, text in answered:
                output = [{"type": "input_text", "text": text}, *image] if image else text
                yield {"type": "function_call_output", "call_id": id, "output": output}
        thought, item = reasoning(each.thinks)
        yield from thought
        if each.searches:
            action = {"type": "search", "query": each.question}
            yield {"type": "web_search_call", "id": item, "status": "completed", "action": action}
            item = f"item_{next(numbers)}"
        text = responses.ResponseOutputText(type="output_text", text=each.answer, annotations=[])
        yield responses.ResponseOutputMessage(
            type="message", id=item, role="assistant", status="completed", content=[text]
        )


def as_gemini(exchanges):
    part = genai.Part
    yield system(PROMPT)
    for each in exchanges:
        image = [part.from_bytes(data=PNG, mime_type="image/png")] if each.image else []
        yield genai.UserContent([part(text=each.question), *image])
        thought = [part(text="Let me see.", thought=True)] if each.thinks else []
        for calls, answered in each.steps():
            made = [part.from_function_call(name="find", args={"q": q}) for _, q, _ in calls]
            made[0].thought_signature = b"\xfb\xffsigned"
            yield genai.ModelContent([*thought, *made])
            outputs = [
                part.from_function_response(name="find", response={"result": text})
                for *_, text in answered
            ]
            yield from [genai.Content(role="user", parts=outputs)] if outputs else []
        code = [part.from_executable_code(code="1 + 1", language="PYTHON")] if each.searches else []
        yield genai.ModelContent([*thought, *code, part(text=each.answer)])


def as_langchain(exchanges):
    yield langchain.SystemMessage(PROMPT)
    for n, each in enumerate(exchanges):
        image = {"type": "image", "base64": BASE64, "mime_type": "image/png"}
        blocks = [{"type": "text", "text": each.question}, image]
        yield langchain.HumanMessage(blocks if each.image else each.question)
        thought = [{"type": "reasoning", "reasoning": "Let me see."}] if each.thinks else []
        for calls, answered in each.steps():
            made = [{"id": id, "name": "find", "args": {"q": query}} for id, query, _ in calls]
            yield langchain.AIMessage(thought or "", tool_calls=made)
            yield from (langchain.ToolMessage(text, tool_call_id=id) for id, _, text in answered)
        yield langchain.AIMessage([*thought, {"type": "text", "text": each.answer}], id=f"msg_{n}")


def as_pydantic_ai(exchanges):
    prompt = [pydantic_ai.SystemPromptPart(PROMPT)]
    for n, each in enumerate(exchanges):
        image = pydantic_ai.BinaryImage(PNG, media_type="image/png")
        asked = pydantic_ai.UserPromptPart([each.question, image] if each.image else each.question)
        yield pydantic_ai.ModelRequest([*prompt, asked])
        prompt = []
        parts = [pydantic_ai.ThinkingPart("Let me see.", signature="c2ln")] if each.thinks else []
        for calls, answered in each.steps():
            made = [pydantic_ai.ToolCallPart("find", {"q": query}, id) for id, query, _ in calls]
            yield pydantic_ai.ModelResponse([*parts, *made])
            outputs = [pydantic_ai.ToolReturnPart("find", text, id) for id, _, text in answered]
            yield from [pydantic_ai.ModelRequest(outputs)] if outputs else []
        if each.searches:
            parts.append(pydantic_ai.NativeToolCallPart("web_search", {"q": "it"}, f"srv_{n}"))
            parts.append(pydantic_ai.NativeToolReturnPart("web_search", "A page.", f"srv_{n}"))
        yield pydantic_ai.ModelResponse([*parts, pydantic_ai.TextPart(each.answer)])


WRITERS = {
    "openai": as_openai,
    "anthropic": as_anthropic,
    "responses": as_responses,
    "gemini": as_gemini,
    "langchain": as_langchain,
    "pydantic_ai": as_pydantic_ai,
}


def written(format, *exchanges):
    return list(WRITERS[format](exchanges))


texts = st.builds(
    lambda n, times: f"Crate {n} left the depot in Porto. " * times + "Is it here?",
    st.integers(0, 999),
    st.sampled_from([1, 1, 6, 150]),
)
ids = st.sampled_from(["c1", "c2", "functions.find:0", "x" * 83])
calls = st.lists(st.tuples(ids, texts, texts), min_size=1, max_size=2, unique_by=lambda c: c[0])
flags = st.booleans()
rarely = st.sampled_from([False, False, True])
exchanges = st.builds(
    Exchange, texts, texts, st.lists(calls, max_size=2), rarely, flags, flags, rarely
)
