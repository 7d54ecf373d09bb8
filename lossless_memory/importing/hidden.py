"""Taking out of a page the text that its reader would not see."""

import re
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import NamedTuple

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
_ALSO_SETS = {"font": "font-size", "animation": "visibility", "all": "display"}
_BROWSERS_OWN = """
    :where([hidden]:not([hidden=until-found]), template, datalist, dialog:not([open]))
        { display: none }
"""
# What a script will show, and elements into which lxml puts the text that follows them.
_NEVER_HIDDEN = cssselect2.compile_selector_list("""
    :is(html, body, [v-cloak], [x-cloak], [ng-cloak], [role=tabpanel], template[shadowrootmode],
    embed, source, track, wbr, p:has(> :is(article, aside, figure, footer, header, main, section)))
""")[0]
_SHEETS = """//style[not(ancestor::noscript or ancestor::template)]
    [not(string(@type)) or @type='text/css']"""
_CONTROLS = """//script/text() | //@href[starts-with(., '#')] | //@aria-controls
    | //@*[starts-with(name(), 'on') or contains(name(), '-target')]"""
_SCRIPTS_AND_LINKS = "//script[not(contains(@type, 'json'))] | //link[@rel='stylesheet']"
_RESTYLES = re.compile(r"className|classList|\.style\b|\$\(|jQuery")
_STATE = re.compile(r"(?<![:\\]):(?!:|before|after)[a-z-]++(?!\()")  # Such as :hover or :checked.
_LONGEST_OUTER = 1_000  # Characters, or nested selectors could double at each level.


class _Declaration(NamedTuple):
    important: bool
    name: str
    hides: bool


def drop_from_page(page: HtmlElement) -> None:
    """Empty the elements that a page hides by attribute, by style or by a style sheet in it.

    One that a script or a control of the page names may be shown at any time, and stays.
    """
    lxml.etree.strip_tags(page, lxml.etree.Comment)  # They mislead `:empty`.
    rules, declared_inline = _rules(page), cache(_declarations)
    named = set(re.findall(r"[\w-]+", " ".join(page.xpath(_CONTROLS))))
    hidden_by: dict[HtmlElement, set[str]] = {}
    for node in cssselect2.ElementWrapper.from_html_root(page).iter_subtree():
        element = node.etree_element
        declared = [each for *_, declarations in rules.match(node) for each in declarations]
        declared += declared_inline(element.get("style", ""))
        style = {each.name: each.hides for each in sorted(declared, key=attrgetter("important"))}
        own = {name for name, hides in style.items() if hides}
        if own and (_NEVER_HIDDEN.test(node) or named & {node.id, *node.classes}):
            own = set()
        # A size of 0 mostly closes the gaps between children, whose own size may be set elsewhere.
        overridden = {"font-size", *(style.keys() & {"visibility"})}
        hidden_by[element] = own | (hidden_by.get(element.getparent(), set()) - overridden)
    lxml.etree.strip_attributes(page, "hidden")  # Or inscriptis would judge it again.
    for element, causes in hidden_by.items():
        if causes:
            element.text = None
            if element.tag == "input":
                element.set("type", "hidden")
            for child in element:
                child.tail = None
        if causes - {"font-size", "visibility"} or (causes and len(element) == 0):
            element.set("style", "display: none")
        elif "none" in element.get("style", "").lower():  # Or inscriptis would hide it after all.
            element.set("style", element.get("style").lower().replace("none", "block"))


def _rules(page: HtmlElement) -> cssselect2.Matcher:
    matcher = cssselect2.Matcher()

    def add(selectors: str, declared: list[_Declaration]) -> None:
        # A browser passes over a faulty rule too.
        with suppress(cssselect2.SelectorError, SyntaxError):
            for selector in cssselect2.compile_selector_list(selectors) if declared else []:
                if selector.pseudo_element is None:
                    matcher.add_selector(selector, declared)

    def add_block(block: object, selectors: str = "", *, may_hide: bool) -> None:
        """A rule for only some screens or states can show text, and never hides it."""
        declared = _declarations(block) if selectors else []
        add(selectors, declared if may_hide else [])
        add(_STATE.sub(":nth-child(n)", selectors), [each for each in declared if not each.hides])
        parse = tinycss2.parse_blocks_contents if selectors else tinycss2.parse_stylesheet
        for rule in parse(block):
            if rule.type == "at-rule" and rule.content:
                is_layer = rule.lower_at_keyword == "layer"
                add_block(rule.content, selectors, may_hide=may_hide and is_layer)
            elif rule.type == "qualified-rule":
                inner = tinycss2.serialize(rule.prelude)
                if selectors:  # It is nested.
                    inner = inner if "&" in inner else f"& {inner}"
                    inner = inner.replace("&", f":is({selectors[:_LONGEST_OUTER]})")
                add_block(rule.content, inner, may_hide=may_hide and not selectors)

    add_block(_BROWSERS_OWN, may_hide=True)
    is_static = not any(map(_may_restyle, page.xpath(_SCRIPTS_AND_LINKS)))
    for sheet in page.xpath(_SHEETS):
        is_for_screen = sheet.get("media", "all") in ("all", "screen")
        add_block(sheet.text or "", may_hide=is_static and is_for_screen)
    return matcher


def _may_restyle(element: HtmlElement) -> bool:
    """Tell whether a script or a linked sheet may show what the page's own sheets hide."""
    is_external = element.get("src") or element.get("href")
    return bool(is_external or _RESTYLES.search(element.text or ""))


def _declarations(block: object) -> list[_Declaration]:
    """Return those of a block that decide whether text is seen."""
    found = []
    for each in tinycss2.parse_blocks_contents(block):
        name = each.lower_name if each.type == "declaration" else ""
        name = _ALSO_SETS.get(name, name)
        if name in _HIDING:
            value = tinycss2.serialize(each.value).strip().lower()
            found.append(_Declaration(each.important, name, bool(_HIDING[name].fullmatch(value))))
    return found
