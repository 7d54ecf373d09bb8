"""Rewriting a Word file's markup, so that mammoth reads what Word shows and nothing else."""

import io
from collections.abc import Iterable
from zipfile import ZipFile, ZipInfo

import lxml.etree

_NAMESPACES = {
    "w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "m": "http://schemas.openxmlformats.org/officeDocument/2006/math",
}
_W, _M = (f"{{{name}}}" for name in _NAMESPACES.values())
_NEEDS_REWRITING = (b"vanish", b"fldSimple", b"oMath ", b"oMath>", b"dstrike")
# A hidden run keeps the marks of a field, which may end in a run that is seen.
_HIDDEN_IN_RUNS = """//w:r[w:rPr/w:vanish[not(@w:val='0' or @w:val='false' or @w:val='off')]]
    /*[not(self::w:fldChar or self::w:instrText)]"""
_PARTS_OF_EQUATIONS = {"num": "({})", "den": "/({})", "sup": "^({})", "sub": "_({})"}
_PARTS_OF_EQUATIONS |= {"d": "({})", "rad": "root({})"}


def as_shown(document: ZipFile, markup: Iterable[ZipInfo]) -> io.BytesIO:
    """Return a copy without hidden runs, and with fields and equations as plain text."""
    copy = io.BytesIO()
    with ZipFile(copy, "w") as parts:
        for part in markup:
            data = document.read(part)
            is_plain = not any(mark in data for mark in _NEEDS_REWRITING)
            parts.writestr(part.filename, data if is_plain else _rewritten(data))
    return copy


def _rewritten(markup: bytes) -> bytes:
    tree = lxml.etree.fromstring(markup)
    for part in tree.xpath(_HIDDEN_IN_RUNS, namespaces=_NAMESPACES):
        part.getparent().remove(part)
    for struck_twice in tree.iter(f"{_W}dstrike"):
        struck_twice.tag = f"{_W}strike"
    for equation in tree.xpath("//m:oMath", namespaces=_NAMESPACES):
        text = _on_one_line(equation)
        equation.clear()
        equation.tag = f"{_W}r"
        lxml.etree.SubElement(equation, f"{_W}t").text = text
    lxml.etree.strip_tags(tree, f"{_W}fldSimple", f"{_M}oMathPara")
    return bytes(lxml.etree.tostring(tree))


def _on_one_line(part: lxml.etree._Element) -> str:
    name = str(part.tag).removeprefix(_M)
    if name == "chr":  # The sign of a sum or a product.
        return str(part.get(f"{_M}val", ""))
    text = (part.text or "") if name == "t" else "".join(map(_on_one_line, part))
    return text and _PARTS_OF_EQUATIONS.get(name, "{}").format(text)
