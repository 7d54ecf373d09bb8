"""Where lancedb has no wheel, the package installs without it and runs on DuckDB."""

import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.manual.pages import ROOT


@pytest.mark.parametrize(
    ("platform", "machine", "has_wheel"),
    [
        ("darwin", "x86_64", False),
        ("win32", "ARM64", False),
        ("darwin", "arm64", True),
        ("win32", "AMD64", True),
        ("linux", "x86_64", True),
        ("linux", "aarch64", True),
    ],
)
def test_lancedb_is_required_only_where_it_has_a_wheel(platform, machine, has_wheel):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    here = {"sys_platform": platform, "platform_machine": machine}
    requirements = map(Requirement, project["dependencies"])
    required = {each.name for each in requirements if not each.marker or each.marker.evaluate(here)}
    assert ("lancedb" in required, "pyarrow" in required) == (has_wheel, has_wheel)


def test_duckdb_runs_without_lancedb_and_a_lancedb_url_says_why_not(tmp_path):
    script = """if True:
        import sys
        sys.modules.update(lancedb=None, pyarrow=None, pandas=None)
        from lossless_memory import Memory, MissingExtra
        with Memory.open("a.duckdb", embedder=None) as memory:
            memory.forget(memory.remember("Likes tea").id)
            memory.conversation("c").append({"role": "user", "content": "I fly kites."})
            print(memory.recall("kites")[0].text, memory.doctor().ok)
        try:
            Memory.open("lancedb://b", embedder=None)
        except MissingExtra as error:
            print(error)
    """
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert said.startswith("I fly kites. True\n")
    assert "Use a DuckDB or Postgres store" in said
