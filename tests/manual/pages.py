"""The README and the pages under docs/."""

import re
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
