import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lossless_memory import Memory
from tests.recall.helpers import Hashing, say, texts


class Embeddings(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        data = [{"index": n, "embedding": v.tolist()} for n, v in enumerate(Hashing().embed(asked))]
        self.send_response(200 if self.headers["Authorization"] == "Bearer right" else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": data[::-1]}).encode())

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(("key", "outcome"), [("right", "ok"), ("s3cret", "error")])
def test_an_openai_compatible_endpoint_embeds(key, outcome):
    with HTTPServer(("127.0.0.1", 0), Embeddings) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        config = {"embedder": {"provider": "openai", "model": "m", "base_url": url, "api_key": key}}
        with Memory.open("memory://", config=config) as memory:
            say(memory, "ferry", "tram")
            found = memory.recall("tram", mode="semantic")
        server.shutdown()
    assert (texts(found)[0], found.attempted["vector"]) == ("tram", outcome)
    assert "s3cret" not in repr(found)
