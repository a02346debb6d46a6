"""The text of a web page, with a line for each block and a tab between the cells of a row."""

import re
from html.parser import HTMLParser

INLINE_ELEMENTS = (
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "code", "del", "dfn", "em", "font", "i"),
    *("ins", "kbd", "mark", "q", "s", "samp", "small", "span", "strike", "strong", "sub", "sup"),
    *("time", "tt", "u", "var", "wbr"),
)
_PARAGRAPHS = {"blockquote", "h1", "h2", "h3", "h4", "h5", "h6", "p", "pre", "table", "title"}
_WHITE_SPACE = re.compile(r"[ \t\r\n\f]+")
# Of two gaps that meet, the later of these stays.
_GAPS = "", " ", "\t", "\n", "\n\n"
_CHARSET = re.compile(rb"""(?i)<meta[^<>]{0,200}charset\s{0,9}=\s{0,9}["']?([\w-]{1,40})""")


def declared_encoding(page: bytes) -> str | None:
    match = _CHARSET.search(page[:4096])
    name = match and match[1].decode().lower()
    # As in a browser. A page whose declaration could be read is not in UTF-16.
    if name in ("iso-8859-1", "latin1", "us-ascii"):
        return "cp1252"
    return None if not name or name.startswith("utf") else name


def html_text(page: str) -> str:
    reader = _TextReader()
    reader.feed(page)
    reader.close()
    return "".join(reader.parts) + "\n" * bool(reader.parts)


class _TextReader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._gap = ""
        self._open_pre = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        self._open_pre += tag == "pre"
        self._add_gap("\t" if tag in ("td", "th") else _gap_around(tag))
        shown = values.get("alt") or (values.get("value") if tag == "input" else None)
        if shown and values.get("type") != "hidden":
            self.handle_data(shown)
            self._add_gap(" ")

    def handle_endtag(self, tag: str) -> None:
        self._open_pre = max(self._open_pre - (tag == "pre"), 0)
        if tag not in ("td", "th"):
            self._add_gap(_gap_around(tag))

    def handle_data(self, data: str) -> None:
        if self.cdata_elem in ("script", "style"):
            return
        if not self._open_pre:
            data = _WHITE_SPACE.sub(" ", data)
            self._add_gap(" " * data.startswith(" "))
        if words := data.strip("\n" if self._open_pre else " "):
            self.parts += self._gap * bool(self.parts), words
            self._gap = data[-1] if data[-1] != words[-1] else ""

    def _add_gap(self, gap: str) -> None:
        self._gap = max(self._gap, gap, key=_GAPS.index)


def _gap_around(tag: str) -> str:
    if tag in INLINE_ELEMENTS:
        return ""
    if tag in ("img", "input", "label") or ":" in tag:
        return " "
    return "\n\n" if tag in _PARAGRAPHS else "\n"
