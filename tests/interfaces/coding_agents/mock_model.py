"""Run a coding agent against a mock model, where loopback is the only network.

`real_hosts.py` starts this under `unshare -rn`, with the agent's command as arguments. The model
calls the tool that CALL names, if any, and then says REPLY. Its requests are printed as JSON.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 8399  # The namespace is ours alone.
REPLY = os.environ["REPLY"]
CALL = json.loads(os.environ["CALL"])
requests = []


def anthropic(call):
    usage = {"input_tokens": 9, "output_tokens": 9}
    head = {"id": f"msg_{os.urandom(6).hex()}", "role": "assistant", "model": "mock", "content": []}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": REPLY}
    if call:
        block = {"type": "tool_use", "id": "toolu_mock", "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call["arguments"])}
    ending = {"stop_reason": "tool_use" if call else "end_turn"}
    yield {"type": "message_start", "message": {"type": "message", **head, "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def responses(call):
    text = [{"type": "output_text", "text": REPLY}]
    item = {"type": "message", "role": "assistant", "content": text}
    if call:
        item = {**call, "type": "function_call", "call_id": "call_mock"}
        item["arguments"] = json.dumps(call["arguments"])
    yield {"type": "response.created", "response": {"id": "resp_mock"}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": "resp_mock"}}


def gemini(call):
    part = {"text": REPLY}
    if call:
        part = {"functionCall": {"name": call["name"], "args": call["arguments"]}}
    yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        routes = {"messages": anthropic, "responses": responses, "streamGenerateContent": gemini}
        stream = routes.get(self.path.partition("?")[0].replace(":", "/").rpartition("/")[2])
        if stream is None:
            return self.send_error(404)
        requests.append(body)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in stream(CALL if len(requests) == 1 else None):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        return None

    def log_message(self, *_):
        pass


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "The network is not isolated."
    set_flags, up = 0x8914, 0x1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    done = subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=sys.stderr, timeout=280)
    print(json.dumps(requests))
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
