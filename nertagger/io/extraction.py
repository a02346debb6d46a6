"""The text of a page, a mail, a Word file or a PDF. No message here quotes any of it."""

import logging
import re
import zipfile
from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from nertagger.errors import UserError, count, needs_extra
from nertagger.io.compressed import MAX_UNPACKED
from nertagger.io.files import MAX_LINE, check_is_text, decode_blocks
from nertagger.io.html import codec_for, declared_encoding, html_text

log = logging.getLogger(__name__)

# Of the XML of a Word file, or the drawing commands of a PDF, which are parsed in memory.
_MAX_MARKUP = 64 * 2**20

_MAIL_HEADERS = "From", "Sender", "Reply-To", "To", "Cc", "Bcc", "Date", "Subject"
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WORD_PARTS = "header", "main", "footnotes", "endnotes", "comments", "footer"
_WORD_PART = re.compile(rf"wordprocessingml\.(?:document\.)?({'|'.join(_WORD_PARTS)})\+xml")
_WORD_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Formatting, a second copy of a text box, and what a tracked change has removed.
_NOT_SHOWN = {"pPr", "Fallback", "del", "moveFrom"}


def extracted(content: bytes, suffix: str, name: str, encoding: str | None) -> str:
    """Return the text of a file with one of `SUFFIXES`."""
    try:
        text = _READERS[suffix](content, name, encoding)
    except UserError:
        raise
    except Exception as error:  # These libraries raise errors of every kind on a damaged file.
        raise UserError(
            f"{name}: cannot be read as {suffix} ({type(error).__name__}). Is it whole, and "
            "without a password?"
        ) from None
    check_size(len(text), MAX_LINE, name)
    return text


def check_size(size: int, limit: int, name: str) -> None:
    if size > limit:
        raise UserError(f"{name}: holds more than the limit of {limit >> 20} MB. Split it.")


def plain(content: bytes, name: str, encoding: str | None) -> str:
    check_size(len(content), MAX_LINE, name)
    text = "".join(decode_blocks(BytesIO(content), name, encoding))
    check_is_text(text, name)
    return text


def _html(content: bytes, name: str, encoding: str | None) -> str:
    return html_text(plain(content, name, encoding or declared_encoding(content)))


def _markdown(content: bytes, name: str, encoding: str | None) -> str:
    with needs_extra("documents"):
        from markdown_it import MarkdownIt

    # As HTML or as a link's definition, `<dose>` and a footnote would be lost.
    options = {"breaks": True, "html": False, "maxNesting": 200}
    parser = MarkdownIt("commonmark", options).enable("table").disable("reference")
    return html_text(parser.render(plain(content, name, encoding)))


def _mail(content: bytes, name: str, encoding: str | None) -> str:
    from email import message_from_bytes, policy

    message = message_from_bytes(content, policy=policy.default)
    if not any(header in message for header in _MAIL_HEADERS):
        raise UserError(f"{name}: has no mail header. If it is plain text, end its name in .txt.")
    return "\n\n".join(_mail_parts(message, name, encoding)) + "\n"


def _mail_parts(part: Any, name: str, encoding: str | None) -> Iterator[str]:
    """Yield the headers, the body and each attachment that has text."""
    headers = list(_mail_headers(part, name, encoding))
    if filename := part.get_filename():
        headers.append(f"Attachment: {filename}")
    if headers:
        yield "\n".join(headers)
    kind = part.get_content_type()
    suffix = ".pdf" if kind == "application/pdf" else PurePath(filename or "").suffix.lower()
    if kind == "multipart/alternative":  # One form may only say that the other is the real one.
        forms = (list(_mail_parts(form, name, encoding)) for form in part.get_payload())
        yield from max(forms, key=lambda texts: sum(map(len, texts)), default=[])
    elif part.is_multipart():
        for inner in part.get_payload():
            yield from _mail_parts(inner, name, encoding)
    elif kind.startswith("text/") or suffix == ".txt":
        charset = codec_for(part.get_content_charset()) or encoding
        text = plain(part.get_payload(decode=True), name, charset)
        yield (html_text(text) if kind == "text/html" else text.replace("\r\n", "\n")).rstrip()
    elif suffix in _READERS:
        try:
            content = part.get_payload(decode=True)
            yield extracted(content, suffix, f"{name}, attachment", encoding).rstrip()
        except UserError as error:
            log.warning(f"{error} The rest of the mail is read.")
    else:
        log.warning(f"{name}: an attachment that is no text or document is left out.")


def _mail_headers(part: Any, name: str, encoding: str | None) -> Iterator[str]:
    """Each is read as a subject is. Read as addresses, a list with semicolons would lose names."""
    for key in _MAIL_HEADERS:
        for value in (value for other, value in part.raw_items() if other.lower() == key.lower()):
            line = "".join(value.splitlines()).encode(errors="surrogateescape")
            yield f"{key}: {part.policy.header_factory('Subject', plain(line, name, encoding))}"


def _word(content: bytes, name: str, _: str | None) -> str:
    with needs_extra("documents"):
        from docx.oxml import parse_xml
        from docx.package import Package

    # zipfile holds each member to the size that it declares.
    members = zipfile.ZipFile(BytesIO(content)).infolist()
    check_size(sum(member.file_size for member in members), MAX_UNPACKED, name)
    markup = (member for member in members if not member.filename.startswith("word/media/"))
    check_size(sum(member.file_size for member in markup), _MAX_MARKUP, name)
    texts = []
    for part in Package.open(BytesIO(content)).iter_parts():
        if match := _WORD_PART.search(part.content_type):
            text = "".join(_word_text(parse_xml(part.blob))).strip()
            texts.append((_WORD_PARTS.index(match[1]), text))
    if not any(text for _, text in texts):
        raise UserError(f"{name}: has no text. If it is a scan, run OCR on it first.")
    return "\n\n".join(text for _, text in sorted(texts, key=lambda pair: pair[0]) if text) + "\n"


def _word_text(element: Any) -> Iterator[str]:
    for child in element.iterchildren("{*}*"):
        tag = child.tag.rpartition("}")[2]
        if tag == "t":
            yield child.text or ""
        elif tag in _WORD_CHARACTERS:
            yield _WORD_CHARACTERS[tag]
        elif child.tag == f"{_WORD}tr":
            yield "".join(_word_text(child)).removesuffix("\t") + "\n"
        elif child.tag == f"{_WORD}tc":
            yield "".join(_word_text(child)).strip() + "\t"
        elif tag not in _NOT_SHOWN:
            yield "\n" * (tag == "txbxContent")
            yield from _word_text(child)
            yield "\n" * (tag == "p")


def _pdf(content: bytes, name: str, _: str | None) -> str:
    with needs_extra("documents"):
        from pypdf import PdfReader
        from pypdf.errors import LimitReachedError

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # Its warnings quote the file.
    try:
        reader = PdfReader(BytesIO(content))
        size = 0
        for page in reader.pages:
            commands = page.get_contents()
            size += 0 if commands is None else len(commands.get_data())
            check_size(size, _MAX_MARKUP, name)
        pages = [_unwrapped(page.extract_text()) for page in reader.pages]
    except LimitReachedError:
        raise UserError(f"{name}: unpacks to more than the limit. Split it.") from None
    fields = [f"{key}: {text}" for key, text in reader.get_form_text_fields().items() if text]
    if not any(pages + fields):
        raise UserError(f"{name}: has no text. If it is a scan, run OCR on it first.")
    if empty := pages.count(""):
        log.warning(f"{name}: no text was found on {count(empty, 'page')}. A scan needs OCR.")
    return "\n\n".join(filter(None, [*pages, "\n".join(fields)])) + "\n"


def _unwrapped(page: str) -> str:
    """Return a page's text with each line that fills its width joined to the next."""
    lines = [line.strip() for line in page.strip().split("\n")]
    full = max(0.8 * max(map(len, lines)), 40)
    return "".join(
        line + (" " if following and len(line) >= full and line[-1] not in ".!?:-" else "\n")
        for line, following in pairwise([*lines, ""])
    ).strip()


_READERS: dict[str, Callable[[bytes, str, str | None], str]] = {
    ".docx": _word,
    ".eml": _mail,
    ".htm": _html,
    ".html": _html,
    ".markdown": _markdown,
    ".md": _markdown,
    ".pdf": _pdf,
}
SUFFIXES = frozenset(_READERS)
