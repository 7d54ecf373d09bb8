"""What is public stays as promised, is in the manual, and loads quickly."""

import re
import subprocess
import sys

import pytest

from lossless_memory.interfaces.cli.app import root
from tests.manual import surface
from tests.manual.pages import ROOT, prose


def undocumented(names, text):
    """Return the names that no `code span` of the text holds."""
    spans = " ".join(re.findall(r"`([^`\n]+)`", text))
    return [name for name in names if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", spans)]


def page(name):
    return prose(ROOT / "docs" / f"{name}.md")


def test_names_and_signatures_are_as_promised():
    promised = surface.SNAPSHOT.read_text(encoding="utf-8")
    assert surface.render() == promised, "If the change is meant, run `make surface`."


@pytest.mark.parametrize("module", surface.MODULES)
def test_each_public_name_is_in_the_reference(module):
    assert undocumented([module, *surface.exports(module)], page("api")) == []


def test_each_field_and_signature_is_in_the_reference():
    kinds = [kind for kind in surface.exports("lossless_memory").values() if isinstance(kind, type)]
    members = [member for kind in kinds for some in surface.members(kind) for member in some]
    assert undocumented(members, page("api")) == []


def test_each_command_has_a_row_in_the_manual():
    assert set(root.commands) <= set(re.findall(r"(?m)^\| `(\w+)", page("cli")))


def test_each_setting_is_in_the_manual():
    assert undocumented(surface.settings(), page("configuration")) == []


def test_each_tool_is_in_the_manual():
    assert undocumented(surface.tools(), page("tools")) == []


@pytest.mark.parametrize(
    "code",
    ["import lossless_memory", "from lossless_memory.interfaces.cli import main; main(['--help'])"],
)
def test_starting_loads_no_heavy_dependency(code):
    report = "print(*set(sys.modules) - before, file=sys.stderr)"
    script = f"import atexit, sys; before = set(sys.modules); atexit.register(lambda: {report})"
    command = [sys.executable, "-c", f"{script}; {code}"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {name.partition(".")[0] for name in ran.stderr.split() if name[0] != "_"}
    light = {
        "attr",
        "attrs",
        "cattrs",
        "click",
        "regex",
        "typing_extensions",
        *sys.stdlib_module_names,
    }
    assert loaded - light == {"lossless_memory"}
