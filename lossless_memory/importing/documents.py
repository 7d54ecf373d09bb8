"""Reading the text of PDFs, Word files and HTML pages. To add a format, add to `READERS`."""

import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lossless_memory.errors import InvalidInput
from lossless_memory.text import validation
from lossless_memory.text.patterns import lazy_re

if TYPE_CHECKING:
    from pypdf import PageObject

# Under half a passage of the index, and whole sentences where that is possible.
_BLOCK = lazy_re(r".{1,380}(?:[.!?]\s|。|\Z)|.{1,380}\s|.{1,380}", re.DOTALL)
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_MOST_MARKUP_BYTES = 4 * validation.MAX_RECORD_CHARS
_NOT_SHOWN = 2 | 32  # The flags Hidden and NoView of an annotation.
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
            pages = [_page_text(page) for page in pypdf.PdfReader(file).pages]
        except pypdf.errors.FileNotDecryptedError:
            raise _encrypted() from None
    if not any(page.strip() for page in pages):
        return ""
    return "\n\n".join(block for n, page in enumerate(pages, 1) for block in _numbered(n, page))


def _page_text(page: "PageObject") -> str:
    """Return what is printed on a page, and then what was typed into its form."""
    lines = [page.extract_text().translate(_LIGATURES)]
    for annotation in page.annotations or ():
        widget: Any = annotation.get_object()
        if not isinstance(widget, dict) or widget.get("/Subtype") != "/Widget":
            continue
        field = widget if "/T" in widget else widget.get("/Parent", widget).get_object()
        answer = field["/V"] if "/V" in field else None  # noqa: SIM401 (`get` follows no link.)
        answers = answer if isinstance(answer, list) else [answer]
        typed = ", ".join(each.removeprefix("/") for each in answers if isinstance(each, str))
        if typed and not widget.get("/F", 0) & _NOT_SHOWN:
            lines.append(f"{field.get('/TU') or field.get('/T', 'Field')}: {typed}")
    return "\n".join(dict.fromkeys(lines))  # The buttons of one choice share a field.


def _numbered(number: int, page: str) -> Iterator[str]:
    """Yield a page in blocks that each name it, so that any passage which is recalled does."""
    lines = "\n".join(line.strip() for line in page.splitlines() if line.strip())
    for block in _BLOCK.findall(lines or "(This page has no text.)"):
        yield f"[Page {number}] {block.strip()}"


def _word(path: Path) -> str:
    import mammoth

    from lossless_memory.importing import word_markup

    with path.open("rb") as file:
        if file.read(len(_OFFICE_CONTAINER)) == _OFFICE_CONTAINER:
            raise _encrypted()
        document = zipfile.ZipFile(file)
        markup = [part for part in document.infolist() if part.filename.endswith((".xml", ".rels"))]
        if sum(part.file_size for part in markup) > _MOST_MARKUP_BYTES:
            raise _too_large()
        shown = word_markup.as_shown(document, markup)
    return _visible_text(mammoth.convert_to_html(shown, convert_image=lambda _: []).value)


def _html(path: Path) -> str:
    from w3lib.encoding import html_to_unicode

    if path.stat().st_size > _MOST_MARKUP_BYTES:
        raise _too_large()
    _, html = html_to_unicode(None, path.read_bytes())
    return _visible_text(html)


def _visible_text(html: str) -> str:
    import lxml.html

    from lossless_memory.importing import pages

    if not html.strip():
        return ""
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    tree = lxml.html.document_fromstring(html.encode(), parser)
    if any("depth" in error.message for error in parser.error_log):
        raise Unreadable("has elements nested too deeply to be read whole. Save it as text")
    return pages.text_of(tree)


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
