"""Taking out of a document the text that its reader would not see."""

import io
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import NamedTuple
from zipfile import ZipFile, ZipInfo

import cssselect2
import lxml.etree
import tinycss2
from lxml.html import HtmlElement

# Opacity is not here: many pages start their real text at 0, and have a script fade it in.
_HIDING = {
    "display": re.compile("none"),
    "content-visibility": re.compile("hidden"),
    "visibility": re.compile("hidden|collapse"),
    "font-size": re.compile(r"[0.]+(?:[a-z]+|%)?"),
}
_INHERITED = {"visibility", "font-size"}  # An element within may set its own, and be seen.
_BROWSERS_OWN = """
    [hidden]:not([hidden=until-found]), template, datalist, dialog:not([open]) { display: none }
"""
_HIDDEN_RUNS = "//w:r[w:rPr/w:vanish[not(@w:val='0' or @w:val='false' or @w:val='off')]]"
_WORD = {"w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main"}


class _Declaration(NamedTuple):
    important: bool
    name: str
    hides: bool


def drop_from_page(page: HtmlElement) -> None:
    """Empty the elements that a page hides by attribute, by style or by a style sheet in it."""
    rules, declared_inline = _rules(page), cache(_declarations)
    hidden_by: dict[HtmlElement, set[str]] = {}
    for node in cssselect2.ElementWrapper.from_html_root(page).iter_subtree():
        element = node.etree_element
        declared = [each for *_, declarations in rules.match(node) for each in declarations]
        declared += declared_inline(element.get("style", ""))
        style = {each.name: each.hides for each in sorted(declared, key=attrgetter("important"))}
        if element.tag in ("html", "body"):  # A page hides itself only until it has loaded.
            style = {}
        inherited = hidden_by.get(element.getparent(), set()) - (style.keys() & _INHERITED)
        hidden_by[element] = inherited | {name for name, hides in style.items() if hides}
    for element, causes in hidden_by.items():
        if causes - _INHERITED or (causes and len(element) == 0):
            element.set("style", "display: none")
        if causes:
            element.text = None
            for child in element:
                child.tail = None


def _rules(page: HtmlElement) -> cssselect2.Matcher:
    matcher = cssselect2.Matcher()

    def add(sheet: object, *, may_hide: bool) -> None:
        """A rule for only some screens can show text, and never hides it."""
        for rule in tinycss2.parse_stylesheet(sheet):
            if rule.type == "at-rule" and rule.content:
                add(rule.content, may_hide=may_hide and rule.lower_at_keyword == "layer")
            elif rule.type == "qualified-rule":
                declared = [
                    each for each in _declarations(rule.content) if may_hide or not each.hides
                ]
                with suppress(cssselect2.SelectorError):  # A browser passes over such a rule too.
                    selectors = cssselect2.compile_selector_list(rule.prelude) if declared else []
                    for selector in selectors:
                        if selector.pseudo_element is None:
                            matcher.add_selector(selector, declared)

    add(_BROWSERS_OWN, may_hide=True)
    for sheet in page.iter("style"):
        add(sheet.text or "", may_hide=sheet.get("media", "all") in ("all", "screen"))
    return matcher


def _declarations(block: object) -> list[_Declaration]:
    """Return those of a block that decide whether text is seen."""
    found = []
    for each in tinycss2.parse_blocks_contents(block):
        name = each.lower_name if each.type == "declaration" else ""
        name = "font-size" if name == "font" else name
        if name in _HIDING:
            value = tinycss2.serialize(each.value).strip().lower()
            found.append(_Declaration(each.important, name, bool(_HIDING[name].fullmatch(value))))
    return found


def word_file_without_hidden(document: ZipFile, markup: Iterable[ZipInfo]) -> io.BytesIO:
    """Return a copy of a Word file's markup, without the runs that are marked as hidden."""
    copy = io.BytesIO()
    with ZipFile(copy, "w") as parts:
        for part in markup:
            data = document.read(part)
            parts.writestr(part.filename, _without_hidden_runs(data) if b"vanish" in data else data)
    return copy


def _without_hidden_runs(markup: bytes) -> bytes:
    tree = lxml.etree.fromstring(markup)
    for run in tree.xpath(_HIDDEN_RUNS, namespaces=_WORD):
        run.getparent().remove(run)
    return bytes(lxml.etree.tostring(tree))
