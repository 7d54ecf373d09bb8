import subprocess
import sys

import pytest

from lossless_memory import MissingExtra
from lossless_memory.interfaces import http, mcp

WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["mcp", "fastapi", "starlette", "uvicorn", "pydantic", "anyio"]))

from lossless_memory import Memory
from lossless_memory.interfaces.cli import main

with Memory.open("memory://") as memory:
    print(memory.tools().call("remember", {"content": "It works."})["type"])
main([*sys.argv[1:], "--url", "memory://"])
"""


@pytest.mark.parametrize(
    ("command", "extra"), [(["mcp"], "mcp"), (["serve", "--port", "0"], "http")]
)
def test_the_tools_need_no_extra_and_each_server_names_its_own(command, extra):
    run = [sys.executable, "-c", WITHOUT_EXTRAS, *command]
    done = subprocess.run(run, input="", capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (1, "fact\n")
    assert f".[{extra}]" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_factories_name_their_extras(memory, monkeypatch):
    for module in ("mcp", "fastapi"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtra, match="'mcp' extra"):
        mcp.create_server(memory.tools())
    with pytest.raises(MissingExtra, match="'http' extra"):
        http.create_app(memory)
