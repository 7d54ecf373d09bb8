"""The pages of `lossless-memory ui`: what an agent remembers, and why. It needs the extra "http".

Pages are rendered on the server and run no script. They reach the store through `Memory` alone.
"""

from collections.abc import Callable
from urllib.parse import urlencode

from lossless_memory import Memory
from lossless_memory.errors import require
from lossless_memory.interfaces.http import listening
from lossless_memory.interfaces.http.auth import Policy

_MAX_BODY_BYTES = 1024 * 1024


def serve(
    memory: Memory,
    *,
    port: int,
    token: str | None,
    read_only: bool,
    ready: Callable[[str], object],
    reads: tuple[str, ...] = (),
) -> None:
    """Serve on loopback until interrupted. `ready` is given the address to open."""
    for module in ("starlette", "jinja2"):
        require(module, extra="http")
    from lossless_memory.interfaces.viewer.app import build

    policy = Policy.of(token, (), (), _MAX_BODY_BYTES, read_only)
    query = f"/?{urlencode({'token': token})}" if token else ""
    app = build(memory, memory.status().scope, policy, reads)
    with listening.listen("127.0.0.1", port, lambda url: ready(url + query)) as listener:
        listening.run(app, listener)
