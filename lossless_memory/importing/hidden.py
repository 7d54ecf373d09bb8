"""Taking out of a document the text that its reader would not see."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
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
_INHERITED = ("visibility", "font-size")  # An element within may set its own, and be seen.
_BROWSERS_OWN = """
    [hidden]:not([hidden=until-found]), template, datalist, dialog:not([open]) { display: none }
"""
_HIDDEN_RUNS = "//w:r[w:rPr/w:vanish[not(@w:val='0' or @w:val='false' or @w:val='off')]]"
_WORD = {"w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main"}


def drop_from_page(page: HtmlElement) -> None:
    """Empty the elements that a page hides by attribute, by style or by a style sheet in it."""
    rules = _rules(page)
    hidden_by: dict[HtmlElement, set[str]] = {}
    for node in cssselect2.ElementWrapper.from_html_root(page).iter_subtree():
        element = node.etree_element
        declared = [each for *_, declarations in rules.match(node) for each in declarations]
        declared += _declarations(element.get("style", ""))
        style = {name: value for _, name, value in sorted(declared, key=lambda each: each[0])}
        if element.tag in ("html", "body"):  # A page hides itself only until it has loaded.
            style = {}
        inherited = hidden_by.get(element.getparent(), set()) - (style.keys() & _INHERITED)
        own = {name for name, value in style.items() if _HIDING[name].fullmatch(value)}
        hidden_by[element] = inherited | own
    for element, causes in hidden_by.items():
        if causes:
            element.text = None
            element.attrib.clear()
            for child in element:
                child.tail = None


def _rules(page: HtmlElement) -> cssselect2.Matcher:
    sheets = [each.text or "" for each in page.iter("style") if each.get("media") != "print"]
    matcher = cssselect2.Matcher()
    for sheet in [_BROWSERS_OWN, *sheets]:
        for rule in tinycss2.parse_stylesheet(sheet):
            declarations = (
                list(_declarations(rule.content)) if rule.type == "qualified-rule" else []
            )
            if not declarations:
                continue
            with suppress(cssselect2.SelectorError):  # A browser passes over such a rule too.
                for selector in cssselect2.compile_selector_list(rule.prelude):
                    if selector.pseudo_element is None:
                        matcher.add_selector(selector, declarations)
    return matcher


def _declarations(block: object) -> Iterator[tuple[bool, str, str]]:
    """Yield those that can hide text: whether each is important, its name and its value."""
    for each in tinycss2.parse_blocks_contents(block):
        if each.type == "declaration" and each.lower_name in _HIDING:
            yield each.important, each.lower_name, tinycss2.serialize(each.value).strip().lower()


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
