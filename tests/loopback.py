"""A loopback server that speaks the OpenAI and Anthropic wire formats, from a script.

    with Loopback("Hello.", Fail(429), Say(calls=[("search", {"q": "x"})])) as server:
        client = openai.OpenAI(base_url=server.openai_url, api_key="test")

Each request takes the next step, and the last step repeats. A step is a string, a `Say`, a `Fail`,
a `Raw`, or a function from the request's JSON body to one of those.
"""

import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import attrs

_ids = itertools.count(1)


@attrs.frozen
class Say:
    """A reply. `calls` are (tool name, arguments), and `finish` is in the provider's own words."""

    text: str = ""
    calls: tuple = ()
    finish: str | None = None
    model: str | None = None
    thinking: str | None = None
    delay: float = 0


@attrs.frozen
class Fail:
    status: int
    message: str = "It went wrong."
    headers: dict = attrs.field(factory=dict)
    code: str = "error"


@attrs.frozen
class Raw:
    """A 200 with any body, as from a server that is not a model's."""

    body: str
    content_type: str = "application/json"


@attrs.frozen
class Request:
    path: str
    headers: dict
    body: dict


class Loopback:
    def __init__(self, *steps):
        self.steps = list(steps) or ["OK."]
        self.requests = []
        self.stopped = threading.Event()
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.loopback = self
        self.anthropic_url = f"http://127.0.0.1:{self._server.server_port}"
        self.openai_url = f"{self.anthropic_url}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self._server.shutdown()
        self._server.server_close()

    def model(self, provider="openai", **settings):
        """Return an entry for the config's `llm.chain` that points at this server."""
        url = getattr(self, f"{provider}_url")
        return {"provider": provider, "model": "m", "base_url": url, "api_key": "test"} | settings

    def next_step(self, request):
        with self._lock:
            self.requests.append(request)
            step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
        step = step(request.body) if callable(step) else step
        return Say(step) if isinstance(step, str) else step


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        path = self.path.partition("?")[0]
        formats = {"/v1/chat/completions": _OPENAI, "/v1/messages": _ANTHROPIC}
        if path not in formats:
            return self._fail(Fail(404, f"No route for {path}."))
        step = self.server.loopback.next_step(Request(path, headers, body))
        if isinstance(step, Fail):
            return self._fail(step)
        if isinstance(step, Raw):
            return self._send(200, step.body, {"content-type": step.content_type})
        if self.server.loopback.stopped.wait(step.delay):
            return None
        whole, stream = formats[path]
        reply = whole(step, body)
        if body.get("stream"):
            return self._send(200, "".join(stream(reply)), {"content-type": "text/event-stream"})
        return self._send(200, json.dumps(reply), {})

    def _fail(self, step):
        error = {"type": step.code, "code": step.code, "message": step.message}
        self._send(step.status, json.dumps({"type": "error", "error": error}), step.headers)

    def _send(self, status, text, headers):
        data = text.encode()
        usual = {"content-type": "application/json", "content-length": len(data)}
        try:
            self.send_response(status)
            for name, value in (usual | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)
        except ConnectionError:  # The client timed out, as the test meant it to.
            pass

    def log_message(self, *_):
        pass


def _usage(step, body):
    return len(json.dumps(body["messages"]).split()), len(step.text.split())


def _halves(text):
    return filter(None, (text[: len(text) // 2], text[len(text) // 2 :]))


def _openai(step, body):
    message = {"role": "assistant", "content": step.text or (None if step.calls else "")}
    if step.thinking:
        message["reasoning_content"] = step.thinking
    for name, arguments in step.calls:
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{next(_ids)}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call)
    finish = step.finish or ("tool_calls" if step.calls else "stop")
    read, wrote = _usage(step, body)
    return {
        "id": f"chatcmpl-{next(_ids)}",
        "object": "chat.completion",
        "created": 0,
        "model": step.model or body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": read, "completion_tokens": wrote, "total_tokens": read + wrote},
    }


def _openai_stream(reply):
    def chunk(delta, finish=None, usage=None):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        fields = {"object": "chat.completion.chunk", "choices": choices, "usage": usage}
        return f"data: {json.dumps(reply | fields)}\n\n"

    choice = reply["choices"][0]
    yield chunk({"role": "assistant"})
    for piece in _halves(choice["message"]["content"] or ""):
        yield chunk({"content": piece})
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        yield chunk({"tool_calls": [opening]})
        for piece in _halves(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, choice["finish_reason"], reply["usage"])
    yield "data: [DONE]\n\n"


def _anthropic(step, body):
    blocks = [{"type": "text", "text": step.text}] if step.text else []
    if step.thinking:
        blocks.insert(0, {"type": "thinking", "thinking": step.thinking, "signature": "signed"})
    for name, arguments in step.calls:
        call = {"id": f"toolu_{next(_ids)}", "name": name, "input": arguments}
        blocks.append({"type": "tool_use", **call})
    read, wrote = _usage(step, body)
    return {
        "id": f"msg_{next(_ids)}",
        "type": "message",
        "role": "assistant",
        "model": step.model or body["model"],
        "content": blocks,
        "stop_reason": step.finish or ("tool_use" if step.calls else "end_turn"),
        "stop_sequence": None,
        "usage": {"input_tokens": read, "output_tokens": wrote},
    }


def _anthropic_stream(reply):
    def event(kind, **fields):
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"

    yield event("message_start", message=reply | {"content": [], "stop_reason": None})
    for index, block in enumerate(reply["content"]):
        if (kind := block["type"]) == "tool_use":
            blank, pieces = {"input": {}}, _halves(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        else:
            blank = {kind: ""}
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in _halves(block[kind])]
        yield event("content_block_start", index=index, content_block=block | blank)
        yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield event("content_block_stop", index=index)
    ending = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
    yield event("message_delta", delta=ending, usage=reply["usage"])
    yield event("message_stop")


_OPENAI = _openai, _openai_stream
_ANTHROPIC = _anthropic, _anthropic_stream
