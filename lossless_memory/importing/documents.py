"""Reading the text of PDFs, Word files and HTML pages. To add a format, add to `READERS`."""

import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from lossless_memory.errors import InvalidInput
from lossless_memory.text import validation
from lossless_memory.text.patterns import lazy_re

if TYPE_CHECKING:
    from lxml.html import HtmlElement

# Under half a passage of the index, and whole sentences where that is possible.
_BLOCK = lazy_re(r".{1,380}(?:[.!?]\s|。|\Z)|.{1,380}\s|.{1,380}", re.DOTALL)
# A browser starts a line for these, where inscriptis would join their words.
_OTHER_BLOCKS = (
    *("section", "dl", "dt", "dd", "details", "summary", "dialog", "caption", "center", "hr"),
    *("form", "fieldset", "legend", "option", "menu", "search"),
)
_MOST_MARKUP_BYTES = 4 * validation.MAX_RECORD_CHARS
_OFFICE_CONTAINER = b"\xd0\xcf\x11\xe0"  # What Word wraps a file in to give it a password.


class Unreadable(InvalidInput):
    """A document yields no text. The message completes a sentence that begins with its path."""


def read(path: Path) -> str:
    """Return the text of a file whose suffix is in `READERS`, or raise `Unreadable`."""
    try:
        text = READERS[path.suffix.lower()](path)
    except (Unreadable, ImportError):
        raise
    except Exception as error:  # A parser can raise anything on a damaged file.
        cause = validation.brief(f"{type(error).__name__}: {error}")
        raise Unreadable(
            f"is damaged, or not what its name says ({cause}). Save it again"
        ) from error
    if not text.strip():
        raise Unreadable("has no text. If it is a scan, run it through OCR first")
    return text


def _pdf(path: Path) -> str:
    import pypdf

    with path.open("rb") as file:
        try:
            pages = [page.extract_text() for page in pypdf.PdfReader(file).pages]
        except pypdf.errors.FileNotDecryptedError:
            raise _encrypted() from None
    if not any(page.strip() for page in pages):
        return ""
    return "\n\n".join(block for n, page in enumerate(pages, 1) for block in _numbered(n, page))


def _numbered(number: int, page: str) -> Iterator[str]:
    """Yield a page in blocks that each name it, so that any passage which is recalled does."""
    lines = "\n".join(line.strip() for line in page.splitlines() if line.strip())
    for block in _BLOCK.findall(lines or "(This page has no text.)"):
        yield f"[Page {number}] {block.strip()}"


def _word(path: Path) -> str:
    import mammoth

    from lossless_memory.importing import hidden

    with path.open("rb") as file:
        if file.read(len(_OFFICE_CONTAINER)) == _OFFICE_CONTAINER:
            raise _encrypted()
        document = zipfile.ZipFile(file)
        markup = [part for part in document.infolist() if part.filename.endswith((".xml", ".rels"))]
        if sum(part.file_size for part in markup) > _MOST_MARKUP_BYTES:
            raise _too_large()
        shown = hidden.word_file_without_hidden(document, markup)
    return _visible_text(mammoth.convert_to_html(shown, convert_image=lambda _: []).value)


def _html(path: Path) -> str:
    from w3lib.encoding import html_to_unicode

    if path.stat().st_size > _MOST_MARKUP_BYTES:
        raise _too_large()
    _, html = html_to_unicode(None, path.read_bytes())
    return _visible_text(html)


def _visible_text(html: str) -> str:
    """Return what a browser shows of a page, with Markdown headings and each row on one line."""
    import lxml.html
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.html_engine import Inscriptis
    from inscriptis.model.config import ParserConfig

    from lossless_memory.importing import hidden

    if not html.strip():
        return ""
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    tree = lxml.html.document_fromstring(html.encode(), parser)
    if any("depth" in error.message for error in parser.error_log):
        raise Unreadable("has elements nested too deeply to be read whole. Save it as text")
    title = (tree.findtext("head/title") or "").strip()
    for head in tree.iter("head"):  # Without a <body> tag, lxml leaves <main> and the like in it.
        head.tag = "div"
    hidden.drop_from_page(tree)
    # Left to itself, inscriptis sets cells side by side, which mixes up their lines.
    for cell in tree.iter("td", "th"):
        if len(cell) == 1 and cell[0].tag == "p":
            cell[0].drop_tag()
        if cell.getnext() is not None:
            cell.tail = " | "
    for element in tree.iter("table", "tr", "td", "th"):
        element.tag = "span" if element.tag in ("td", "th") else "div"
    for element in tree.iter(*_OTHER_BLOCKS):
        element.tag = "div"
    _mark_headings(tree)
    config = ParserConfig(css=CSS_PROFILES["strict"], display_images=True)
    text = Inscriptis(tree, config).get_text()
    text = f"{title}\n\n{text}".replace("\xa0", " ")
    lines = "\n".join(line.rstrip() for line in text.splitlines())
    return re.sub(r"\n{3,}", "\n\n", lines).strip()


def _mark_headings(tree: "HtmlElement") -> None:
    for heading in tree.iter("h1", "h2", "h3", "h4", "h5", "h6"):
        for block in heading.iter("div", "p"):
            block.tag = "span"
        if heading.text_content().strip():
            heading.text = f"{'#' * int(heading.tag[1])} {heading.text or ''}"


def _too_large() -> Unreadable:
    return Unreadable(f"has over {_MOST_MARKUP_BYTES:,} bytes of markup, the limit. Split it up")


def _encrypted() -> Unreadable:
    return Unreadable("is encrypted. Save a copy without its password")


READERS: Mapping[str, Callable[[Path], str]] = {
    ".pdf": _pdf,
    ".docx": _word,
    ".html": _html,
    ".htm": _html,
    ".xhtml": _html,
}
