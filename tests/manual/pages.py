"""The README and the pages under docs/."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_BLOCK = re.compile(r"^( *)(`{3,})(\w*)\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)


def blocks(page, *languages):
    """Yield the number of lines before each fenced block in these languages, and its code."""
    text = page.read_text(encoding="utf-8")
    for block in _BLOCK.finditer(text):
        if block[3] in languages:
            code = re.sub(rf"(?m)^{block[1]}", "", block[4])
            yield text.count("\n", 0, block.start(4)), code


def prose(page):
    """Return a page without its fenced blocks."""
    return _BLOCK.sub("", page.read_text(encoding="utf-8"))


def run(script, folder):
    command = [sys.executable, script]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=200)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def run_python_blocks(page, folder, scripts):
    """Run a page's examples in order, as one script. They check their own results."""
    code = ""
    for line, block in blocks(page, "python"):  # Padded, so that a traceback has the page's lines.
        code += "\n" * (line - code.count("\n")) + block
    script = scripts / page.name
    script.write_text(code, encoding="utf-8")
    run(script, folder)
