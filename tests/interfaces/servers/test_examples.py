import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("agent_tools.py", "You said: The door code is 4711.\n"),
        ("mcp_client.py", "Ana lives in Lisbon.\n"),
        ("http_api.py", "Tea, never coffee.\n  replaces: Likes tea.\n  replaces: No coffee.\n"),
    ],
    ids=["tools", "mcp", "http"],
)
def test_the_example_runs(name, ending, tmp_path):
    command = [sys.executable, EXAMPLES / name]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.endswith(ending)
