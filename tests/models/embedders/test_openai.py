import json
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from lossless_memory import Memory, ModelError
from lossless_memory.config import EmbedderConfig
from lossless_memory.models.embedders.factory import open_embedder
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


@contextmanager
def endpoint(refuse):
    """Yield an embedder whose endpoint refuses what `refuse(body)` has words for, and its log."""
    asked = []

    class Handler(Embeddings):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            asked.append((len(body["input"]), refusal := refuse(body)))
            vectors = Hashing().embed(body["input"]).astype("<f4")
            packed = body.get("encoding_format") == "base64"
            data = [{"embedding": b64encode(v).decode() if packed else v.tolist()} for v in vectors]
            self.send_response(400 if refusal else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(
                json.dumps({"detail": refusal} if refusal else {"data": data}).encode()
            )

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield open_embedder(EmbedderConfig(provider="openai", model="m", base_url=url)), asked
        finally:
            server.shutdown()


ORDERS = [f"order{n}" for n in range(40)]


@pytest.mark.parametrize(
    ("refuse", "refusals"),
    [
        (lambda body: len(body["input"]) > 12 and "batch size must not be larger than 12.", 1),
        (lambda body: len(body["input"]) > 12 and "Too large", 2),
        (lambda body: body["encoding_format"] == "float" and "encoding_format must be base64", 1),
    ],
)
def test_what_an_endpoint_refuses_is_learned_once(refuse, refusals):
    with endpoint(refuse) as (embedder, asked):
        for _ in range(2):
            assert np.allclose(embedder.embed(ORDERS), Hashing().embed(ORDERS))
    assert sum(bool(refusal) for _, refusal in asked) == refusals


def test_one_refused_text_does_not_shrink_later_batches():
    with endpoint(lambda body: "bad" in body["input"] and "Invalid input") as (embedder, asked):
        with pytest.raises(ModelError, match="status 400"):
            embedder.embed([*ORDERS, "bad"])
        embedder.embed(ORDERS)
    assert asked[-1] == (40, False)
