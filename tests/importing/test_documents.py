import re
from pathlib import Path

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, NumberObject, StreamObject, TextStringObject

from lossless_memory import InvalidInput, Memory


@pytest.fixture
def memory():
    with Memory.open("memory://", embedder=None) as opened:
        yield opened


def named(**fields):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in fields.items()})


def write_pdf(path, pages, password=None):
    writer = PdfWriter()
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, stream = writer.add_blank_page(600, 800), StreamObject()
        lines = " ".join(f"({line}) Tj T*" for line in text.splitlines())
        stream.set_data(f"BT /F1 10 Tf 12 TL 20 780 Td {lines} ET".encode())
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        page.replace_contents(stream)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(path)
    return path


def test_each_passage_of_a_pdf_says_which_page_it_is_from(memory, tmp_path):
    pages = ["\n".join(f"Clause c{p}x{n} binds both sides." for n in range(50)) for p in range(3)]
    source = memory.memorize(write_pdf(tmp_path / "Lease.PDF", [*pages, ""]))
    for page, line in [(0, 0), (1, 27), (1, 49), (2, 13)]:
        before = memory.recall(f"c{page}x{line}")[0].text.partition(f"c{page}x{line} ")[0]
        assert re.findall(r"\[Page (\d+)\]", before)[-1] == str(page + 1)
    assert source.text.endswith("[Page 4] (This page has no text.)")


def test_a_pdf_that_opens_without_a_password_is_read(memory, tmp_path):
    path = write_pdf(tmp_path / "a.pdf", ["Rent is due."], password="")
    assert memory.memorize(path).text == "[Page 1] Rent is due."


def test_a_word_file_keeps_its_words_and_its_tables_rows(memory, tmp_path):
    document = docx.Document()
    document.add_heading("Café rota")
    paragraph = document.add_paragraph("Un")
    paragraph.add_run("lock").bold = True
    paragraph.add_run(" at <nine>.")
    cells = document.add_table(2, 2)._cells
    for cell, text in zip(cells, ["Day", "Who", "Monday", "Ines"], strict=True):
        cell.text = text
    document.save(tmp_path / "rota.docx")
    text = memory.memorize(tmp_path / "rota.docx").text
    assert text == "# Café rota\n\nUnlock at <nine>.\n\nDay | Who\nMonday | Ines"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
def test_a_page_is_read_as_a_browser_shows_it(memory, tmp_path, encoding):
    charset = '<meta charset="windows-1252">' if encoding == "windows-1252" else ""
    page = (
        f"<html><head>{charset}<title>École</title><style>p{{margin:0}}</style></head><body>"
        "<script>let a</script><!-- b --><p>Half&nbsp;term starts on <b>15 Feb</b>ruary."
        '<p style="display:none">Hidden<p>Fee: €5'
    )
    (tmp_path / "school.html").write_bytes(page.encode(encoding))
    text = memory.memorize(tmp_path / "school.html").text
    assert text == "École\n\nHalf term starts on 15 February.\n\nFee: €5"


@pytest.mark.parametrize(
    ("markup", "is_shown"),
    [
        ("<div hidden><p>a</p>walrus</div>", False),
        ("<template><p>walrus</p></template>", False),
        ("<style><!-- p{display:none} --></style><p>walrus", False),
        ("<dialog>walrus</dialog>", False),
        ("<input type=hidden value=walrus><input type=PASSWORD value=walrus>", False),
        ('<p style="visibility:hidden"><input value=walrus>', False),
        ('<p style="DISPLAY: None !important">walrus', False),
        ('<p style="visibility:hidden"><img alt="walrus"><b>walrus</b>', False),
        ('<span style="font-size:0px">walrus</span>', False),
        ("<table><tr hidden><td>walrus<td>walrus</table>", False),
        ("<style>div{display:block} .a, .b{display:none}</style><div class=b>walrus</div>", False),
        ("<style>.a{display:none} p.a{display:block}</style><p class=a>walrus", True),
        (
            "<style>@media print{p{display:none}} p::after, p:odd{display:none}</style><p>walrus",
            True,
        ),
        ("<style>@layer a{p{display:none}}</style><p>walrus", False),
        ("<style>p{display:none} @media(min-width:9em){p{display:block}}</style><p>walrus", True),
        ("<style>ul{font-size:0} li{font:14px Arial}</style><ul><li>walrus", True),
        ("<style>body{visibility:hidden}</style>walrus", True),
        ('<div style="font-size:0"><p style="font-size:0.9em">walrus</div>', True),
        ('<div style="font-size:0"><p class="sized-elsewhere">walrus</div>', True),
        ("<style>p{display:none} :checked+p{display:block}</style><input><p>walrus", True),
        ("<style>p{display:none} p:before{display:block}</style><p>walrus", False),
        ("<style>p{display:none; @media(min-width:9em){display:block}}</style><p>walrus", True),
        ("<style>p{display:none; &.a{display:block}}</style><p class=a>walrus", True),
        ("<style>p:empty{display:none}</style><p><!-- a -->walrus", True),
        ("<noscript><style>p{display:none}</style></noscript><p>walrus", True),
        ("<style>[v-cloak]{display:none}</style><p v-cloak>walrus", True),
        ('<p id=app style="display:none">walrus</p><script>show("#app")</script>', True),
        ("<button aria-controls=more>More</button><p id=more hidden>walrus", True),
        ("<style>p{display:none}</style><p>walrus</p><script src=deck.js></script>", True),
        ("<style>p{display:none}</style><p>walrus</p><script>$('h1').next().show()</script>", True),
        ("<style>p{display:none}</style><p>walrus</p><script>let a</script>", False),
        ("<link rel=stylesheet href=a.css><style>p{display:none}</style><p>walrus", True),
        ("<p hidden>walrus</p><script src=deck.js></script>", False),
        ("<style>p:has(){display:none}</style><p>walrus", True),
        ("<embed hidden src=a.mid><p>walrus", True),
        ("<i hidden>a</i><!-- b -->walrus", True),
        ('<p hidden="until-found">walrus', True),
        ("<details><summary>More</summary>walrus</details>", True),
    ],
)
def test_what_a_page_hides_is_left_out(memory, tmp_path, markup, is_shown):
    (tmp_path / "a.html").write_text(f"<h1>Rules</h1>{markup}")
    text = memory.memorize(tmp_path / "a.html").text
    assert "walrus" in text if is_shown else text == "# Rules"


@pytest.mark.parametrize(
    "markup",
    [
        "<dl><dt>Refunds</dt><dd>None</dd></dl>",
        "<section>Refunds</section><section>None</section>",
        "<details><summary>Refunds</summary>None</details>",
        "<table><caption>Refunds</caption><tr><td>None</table>",
        "<fieldset><legend>Refunds</legend>None</fieldset>",
        "<select><option>Refunds<option>None</select>",
        "Refunds<hr>None",
    ],
)
def test_the_words_of_two_blocks_stay_apart(memory, tmp_path, markup):
    (tmp_path / "a.html").write_text(markup)
    assert memory.memorize(tmp_path / "a.html").text == "Refunds\nNone"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        (
            "$19<sup>99</sup> for 2 m<sup>2</sup> on the 1<sup>st</sup>",
            "$19^99 for 2 m^2 on the 1st",
        ),
        ("Rent: <del><b>900</b></del> <ins>950</ins>", "Rent: ~~900~~ 950"),
        ('<span style="text-decoration: line-through">No pets</span>', "~~No pets~~"),
        ("<input type=checkbox checked>Nuts <input type=checkbox>Milk", "[x] Nuts [ ] Milk"),
        ("Dose:<input value=20>mg", "Dose: 20 mg"),
        ("<select><option>No<option selected>Yes</select>", "No\n[x] Yes"),
        ("<pre># Build it\nmake</pre>", "```\n# Build it\nmake\n```"),
        ("<table><tr><td colspan=2>Total<td>9</table>", "Total | | 9"),
        ("<table><tr><td rowspan=2>Mon<td>Ana<tr><td>Bo</table>", "Mon | Ana\n〃 | Bo"),
    ],
)
def test_a_style_or_an_answer_that_changes_the_meaning_is_kept(memory, tmp_path, markup, text):
    (tmp_path / "a.html").write_text(markup)
    assert memory.memorize(tmp_path / "a.html").text == text


def test_a_word_file_keeps_its_fields_equations_and_struck_words(memory, tmp_path):
    document = docx.Document()
    paragraph = document.add_paragraph("Due ")
    field = '<w:fldSimple {} w:instr="DATE"><w:r><w:t>3 May, </w:t></w:r></w:fldSimple>'
    half = "<m:num><m:r><m:t>x</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den>"
    for markup in (field, f"<m:oMath {{}}><m:f>{half}</m:f></m:oMath>"):
        paragraph._p.append(parse_xml(markup.format(nsdecls("w", "m"))))
    document.add_paragraph().add_run("No pets").font.double_strike = True
    document.save(tmp_path / "a.docx")
    assert memory.memorize(tmp_path / "a.docx").text == "Due 3 May, (x)/(2)\n\n~~No pets~~"


def test_a_filled_form_keeps_its_answers(memory, tmp_path):
    writer = PdfWriter(clone_from=write_pdf(tmp_path / "blank.pdf", ["Intake"]))
    answers = [("Allergy", TextStringObject("latex"), 0), ("Smoker", NameObject("/Off"), 4)]
    for name, value, flags in [*answers, ("Tracker", TextStringObject("walrus"), 2)]:
        field = {"T": TextStringObject(name), "V": value, "F": NumberObject(flags)}
        writer.add_annotation(0, named(Subtype=NameObject("/Widget"), **field))
    writer.write(tmp_path / "a.pdf")
    assert (
        memory.memorize(tmp_path / "a.pdf").text == "[Page 1] Intake\nAllergy: latex\nSmoker: Off"
    )


def test_a_page_needs_no_body_tag(memory, tmp_path):
    (tmp_path / "a.html").write_text("<title>Lease</title><main>Rent is due.</main><p>Monthly.")
    assert memory.memorize(tmp_path / "a.html").text == "Lease\n\nRent is due.\n\nMonthly."


def test_what_a_word_file_hides_is_left_out(memory, tmp_path):
    document = docx.Document()
    paragraph = document.add_paragraph("Rent ")
    paragraph.add_run("walrus ").font.hidden = True
    paragraph.add_run("is due.").font.hidden = False
    document.add_picture(str(Path(__file__).parents[2] / "docs" / "viewer.png"))
    document.save(tmp_path / "a.docx")
    assert memory.memorize(tmp_path / "a.docx").text == "Rent is due."


def test_a_description_is_kept_and_found_beside_the_text(memory, tmp_path):
    path = write_pdf(tmp_path / "a.pdf", ["Rent is due."])
    source = memory.memorize(path, description="The flat's lease")
    assert source.description == "The flat's lease"
    assert memory.recall("lease")[0].id == memory.recall("rent")[0].id == source.id
    assert memory.memorize(path) == source


def cut_short(path):
    path.write_bytes(write_pdf(path, ["Rent is due."]).read_bytes()[:300])


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.pdf", lambda path: write_pdf(path, ["", ""]), "scan"),
        ("a.pdf", lambda path: write_pdf(path, ["Secret"], password="x"), "encrypted"),
        ("a.pdf", cut_short, "damaged"),
        ("a.docx", lambda path: path.write_bytes(b"PK\x03\x04 and no more"), "damaged"),
        ("a.docx", lambda path: path.write_bytes(b"\xd0\xcf\x11\xe0" + bytes(99)), "encrypted"),
        ("a.docx", lambda path: docx.Document().save(path), "no text"),
        ("a.html", lambda path: path.write_text("<script>draw()</script>"), "no text"),
        ("a.html", lambda path: path.write_text("<div>a" * 5_000), "nested too deeply"),
    ],
)
def test_a_document_without_readable_text_needs_a_description(memory, tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(InvalidInput, match=f"{name} .*{cause}.*description="):
        memory.memorize(tmp_path / name)
    assert memory.activity() == []
    assert memory.memorize(tmp_path / name, description="A lease").text == "A lease"


def test_a_string_that_is_a_files_path_gets_a_hint(memory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("lease.md", "milk"):
        Path(name).write_text("Rent is due.")
    for path in ("lease.md", str(tmp_path / "milk")):
        with pytest.raises(InvalidInput, match=r"Path\("):
            memory.memorize(path)
    texts = ["milk", "other.md", "See lease.md", "a\0b.md", "x." * 400]
    assert [memory.memorize(text).text for text in texts] == texts
