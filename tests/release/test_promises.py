"""Programs that were written against the last release keep working.

`VERSION.tar.xz` holds that release's manual, examples and surface.txt, and is never changed.
tests/stores/test_format.py opens the stores that each release wrote.
"""

import re
import tarfile
from pathlib import Path

import pytest

from tests.manual import surface
from tests.manual.pages import run, run_python_blocks

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
# The changelog gives the step for each: (method, the argument as it was, as it is).
CHANGED_DEFAULTS = [("synthesize", 'timezone="UTC"', "timezone=None")]
NEEDS_ITS_HOST = "examples/hermes_agent.py"


def members(pattern):
    for archive in ARCHIVES:
        with tarfile.open(archive) as opened:
            for name in opened.getnames():
                no_code = (
                    name.endswith(".md") and b"```python" not in opened.extractfile(name).read()
                )
                if re.fullmatch(pattern, name) and not no_code and name != NEEDS_ITS_HOST:
                    yield pytest.param(archive, name, id=f"{archive.name[:-7]}/{name}")


def unpacked(archive, folder):
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")
    return folder


def offered(text):
    """Map each class, call, command, setting and tool to its fields, arguments or options."""
    found, section, owner = {}, "", ""
    for line in filter(None, text.splitlines()):
        name, *rest = re.split(r"[(), ]+", line.removeprefix("class ").strip())
        if line.startswith("#"):
            section = line
        elif not line.startswith(" "):
            found[section, (owner := name), ""] = rest
        elif "(" in line:
            found[section, owner, name] = rest
        else:
            found[section, owner, "fields"] = [name, *rest]
    return found


@pytest.mark.parametrize(("archive", "name"), list(members("surface.txt")))
def test_all_that_a_release_offered_is_still_there_in_order(archive, name, tmp_path):
    now = offered(surface.render())
    for key, then in offered((unpacked(archive, tmp_path) / name).read_text()).items():
        for method, old, new in CHANGED_DEFAULTS:
            if key[2] == method:
                then[then.index(old)] = new
        kept = [word for word in now[key] if word and word in then]
        expected = list(filter(None, then))
        assert sorted(kept) == sorted(expected) if key[2] == "fields" else kept == expected, key


@pytest.mark.slow
@pytest.mark.parametrize(("archive", "name"), list(members(r".*\.(md|py)")))
def test_a_releases_program_runs(archive, name, tmp_path, tmp_path_factory):
    program = unpacked(archive, tmp_path_factory.mktemp("release")) / name
    if program.suffix == ".py":
        assert run(program, tmp_path)
    else:
        run_python_blocks(program, tmp_path, tmp_path_factory.mktemp("script"))
