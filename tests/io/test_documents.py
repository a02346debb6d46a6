import csv
import json
import zipfile
import zlib
from email.message import EmailMessage
from io import BytesIO
from pathlib import Path

import pytest

import nertagger
from tests.support import write

docx = pytest.importorskip("docx")
pypdf = pytest.importorskip("pypdf")


def text_of(name, content):
    [example] = nertagger.read_documents(write(name, content))
    return example.text


def pdf(*pages):
    """Each page is its drawing commands."""
    generic = pypdf.generic
    name = generic.NameObject
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = generic.DictionaryObject({name(key): name(value) for key, value in font.items()})
    writer = pypdf.PdfWriter()
    for commands in pages:
        page = writer.add_blank_page(600, 800)
        fonts = generic.DictionaryObject({name("/F"): font})
        page[name("/Resources")] = generic.DictionaryObject({name("/Font"): fonts})
        stream = generic.StreamObject()
        stream.set_data(zlib.compress(commands, 1))
        stream[name("/Filter")] = name("/FlateDecode")
        page.replace_contents(stream)
    return writer.write(BytesIO())[1].getvalue()


def lines(*texts):
    return f"BT /F 9 Tf 12 TL 20 700 Td {''.join(f'({text}) Tj T* ' for text in texts)}ET".encode()


def word_file():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Tarn Mills"
    document.sections[0].footer.paragraphs[0].text = "Page end"
    paragraph = document.add_paragraph("Dear A")
    paragraph.paragraph_format.tab_stops.add_tab_stop(100)
    document.add_comment(paragraph.add_run("da,\tsee"), "Ask Bo")
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "Name", "Roe"
    document.save(saved := BytesIO())
    return saved.getvalue()


def test_a_page_gives_what_a_reader_sees():
    page = (
        "<!DOCTYPE html><meta charset=iso-8859-1><title>Hi</title><style>p {}</style><!-- no -->"
        "<p>Zo\xeb\n <b>Ro</b>e &amp; <img alt=Bo>co<br>x</p><script>no</script>"
        "<table><tr><th>a<td> b </td><tr><td>c</table><pre>d\n e</pre>" + "<div>" * 500 + "deep"
    )
    expected = "Hi\n\nZoë Roe & Bo co\nx\n\na\tb\nc\n\nd\n e\n\ndeep\n"
    assert text_of("a.HTML", page.encode("latin-1")) == expected


def test_markdown_loses_only_its_marks():
    source = "# Hi\n\n**Una** [Roe](http://h)\n\n| a | b |\n|---|---|\n| c | d |\n"
    assert text_of("a.md", source) == "Hi\n\nUna Roe\n\na\tb\nc\td\n"


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("a.html", "<tr><td>1<td><td>3<tr><td><td>2", "1\t\t3\n\t2\n"),
        ("a.html", "10<sup>3</sup> mg", "10^3 mg\n"),
        ("a.md", "2. <dose>\n3. b\n\n[^1]: c", "2. <dose>\n3. b\n\n[^1]: c\n"),
        ("a.eml", "cc: Ivo; Una\n <u@h.org>\n\nHi", "Cc: Ivo; Una <u@h.org>\n\nHi\n"),
        ("a.eml", "To: Zoë\nContent-Type: text/plain; charset=x\n\né", "To: Zoë\n\né\n"),
    ],
)
def test_no_cell_number_or_name_is_lost(name, source, expected):
    assert text_of(name, source) == expected


def test_a_word_file_gives_its_headers_tables_and_comments():
    expected = "Tarn Mills\n\nDear Ada,\tsee\nName\tRoe\n\nAsk Bo\n\nPage end\n"
    assert text_of("a.docx", word_file()) == expected


def test_a_mail_gives_its_headers_one_body_and_its_attachments(caplog):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "Zoë Roe <zoe@example.org>", "Café"
    mail.set_content("See HTML.", cte="base64")
    mail.add_alternative("<p>Hello, dear Ada.</p>", subtype="html", charset="latin-1")
    mail.add_attachment(pdf(lines("Bo")), "application", "pdf", filename="cv.pdf")
    mail.add_attachment(b"\0", "image", "png", filename="me.png")
    assert text_of("a.eml", mail.as_bytes()).split("\n\n") == [
        "From: Zoë Roe <zoe@example.org>\nSubject: Café",
        "Hello, dear Ada.",
        "Attachment: cv.pdf",
        "Bo",
        "Attachment: me.png\n",
    ]
    assert "attachment" in caplog.text


def test_a_pdf_s_wrapped_lines_are_joined(caplog):
    full = "This line goes on to the very edge, up to Una"
    assert text_of("a.pdf", pdf(lines("Title", full, "Roe."), b"")) == f"Title\n{full} Roe.\n"
    assert "no text was found on 1 page" in caplog.text


def bloated_word_file():
    with zipfile.ZipFile(saved := BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", b" " * 65 * 2**20)
    return saved.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("scan.pdf", lambda: pdf(b""), "OCR"),
        ("bomb.pdf", lambda: pdf(b" " * 65 * 2**20), "limit"),
        ("bomb.docx", bloated_word_file, "limit"),
        ("cut.docx", lambda: word_file()[:900], "whole"),
        ("note.eml", lambda: b"Just some words.", "mail header"),
    ],
)
def test_what_has_no_text_to_give_is_refused(name, make, cause):
    with pytest.raises(nertagger.UserError, match=f"{name}.*{cause}"):
        text_of(name, make())


@pytest.fixture
def folder():
    write("in/b/letter.pdf", pdf(lines("Ada left Oslo.")))
    write("in/a.txt", "Ada left Oslo.\nAda left Oslo.\n")
    write("in/.DS_Store", b"\0")
    return Path("in")


def test_predict_gives_a_record_for_each_file_and_fails_for_the_rest(cli, english, folder):
    write("in/a.jpg", b"\xff")
    assert "a.jpg" in cli("predict", english, folder, "-o", "out.jsonl", status=2).err
    records = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert [record["file"] for record in records] == ["a.txt", "b/letter.pdf"]
    assert [entity["text"] for entity in records[1]["entities"]] == ["Ada", "Oslo"]


def test_mentions_say_who_is_mentioned_where(cli, english, folder):
    rows = list(csv.reader(cli("predict", english, folder, "--mentions").out.splitlines()))
    files = '["a.txt", "b/letter.pdf"]'
    assert rows[:2] == [["text", "label", "count", "files"], ["Ada", "PER", "3", files]]
    first, _ = cli("predict", english, "in/a.txt", "--mentions", "--json").out.splitlines()
    assert json.loads(first) == {"text": "Ada", "label": "PER", "count": 2, "records": 2}


def test_suggest_takes_a_folder(cli, english, folder):
    write("in/c.md", "Zed *flew* to Quux.")
    records = list(map(json.loads, cli("suggest", english, folder).out.splitlines()))
    assert any(r["text"] == "Zed flew to Quux.\n" and "c.md" in json.dumps(r) for r in records)
