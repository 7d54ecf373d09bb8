"""Writing an HTML page as text that means what a browser shows."""

import re
from collections.abc import Iterable

from inscriptis.css_profiles import CSS_PROFILES
from inscriptis.html_engine import Inscriptis
from inscriptis.model.config import ParserConfig
from lxml.html import HtmlElement

from lossless_memory.importing import hidden

# A browser starts a line for these, where inscriptis would join their words.
_OTHER_BLOCKS = (
    *("section", "dl", "dt", "dd", "details", "summary", "dialog", "caption", "center", "hr"),
    *("form", "fieldset", "legend", "option", "menu", "search", "table", "tr"),
)
_STRUCK = "//del | //s | //strike | //*[contains(@style, 'line-through')]"
_RAISED_NUMBER = re.compile(r"[-−+]?\d|[a-z]$")
_WIDEST_SPAN = 50


def text_of(page: HtmlElement) -> str:
    """Return a page's text, with Markdown headings and each row of a table on one line."""
    title = (page.findtext("head/title") or "").strip()
    for head in page.iter("head"):  # Without a <body> tag, lxml leaves <main> and the like in it.
        head.tag = "div"
    hidden.drop_from_page(page)
    for rewrite in (_write_answers, _mark_styles, _mark_headings, _flatten_tables):
        rewrite(page)
    for element in page.iter(*_OTHER_BLOCKS):
        element.tag = "div"
    config = ParserConfig(css=CSS_PROFILES["strict"], display_images=True)
    text = f"{title}\n\n{Inscriptis(page, config).get_text()}".replace("\xa0", " ")
    lines = "\n".join(line.rstrip() for line in text.splitlines())
    return re.sub(r"\n{3,}", "\n\n", lines).strip()


def _write_answers(page: HtmlElement) -> None:
    for field in page.iter("input"):
        if field.type in ("checkbox", "radio"):
            field.text = "[x] " if field.checked else "[ ] "
        elif field.type not in ("hidden", "password") and field.get("value"):
            field.text = f" {field.get('value')} "
    _wrap(page.xpath("//option[@selected]"), "[x] ")


def _mark_styles(page: HtmlElement) -> None:
    """Keep the styles that change the meaning: $19<sup>99</sup> is not $1999."""
    raised = (each for each in page.iter("sup") if _RAISED_NUMBER.match(each.text_content()))
    _wrap(raised, "^")
    _wrap(page.xpath(_STRUCK), "~~", "~~")
    _wrap(page.iter("pre"), "```\n", "\n```")  # Or a comment in code would pass for a heading.


def _mark_headings(page: HtmlElement) -> None:
    for heading in page.iter("h1", "h2", "h3", "h4", "h5", "h6"):
        for block in heading.iter("div", "p"):
            block.tag = "span"
        _wrap([heading], f"{'#' * int(heading.tag[1])} ")


def _flatten_tables(page: HtmlElement) -> None:
    """Left to itself, inscriptis sets cells side by side, which mixes up their lines."""
    for table in page.iter("table"):
        _keep_columns(table.xpath("tr | */tr"))
    for cell in page.iter("td", "th"):
        cell.tag = "span"
        if len(cell) == 1 and cell[0].tag == "p":
            cell[0].drop_tag()
        if cell.getnext() is not None:
            cell.tail = " | " * _span(cell, "colspan")


def _keep_columns(rows: list[HtmlElement]) -> None:
    """Put a ditto mark under each cell that reaches into the rows below."""
    last_row: dict[int, int] = {}
    for number, row in enumerate(rows):
        column = 0
        for cell in list(row.iterchildren("td", "th")):
            while last_row.get(column, -1) >= number:
                cell.addprevious(ditto := row.makeelement("td"))
                ditto.text, column = "〃", column + 1
            for _ in range(_span(cell, "colspan")):
                last_row[column], column = number + _span(cell, "rowspan") - 1, column + 1


def _span(cell: HtmlElement, name: str) -> int:
    digits = re.match(r"\s*([1-9][0-9]{0,3})", cell.get(name, ""))
    return min(int(digits[1]), _WIDEST_SPAN) if digits else 1


def _wrap(elements: Iterable[HtmlElement], before: str, after: str = "") -> None:
    for element in list(elements):
        if not element.text_content().strip():
            continue
        element.text = before + (element.text or "")
        if len(element):
            element[-1].tail = (element[-1].tail or "") + after
        else:
            element.text += after
