"""The text of a web page, with a line for each block and a tab between the cells of a row."""

import codecs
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
_GAPS = "", " ", "\n", "\n\n"
# What programs really write under these names.
_SUPERSETS = {"ascii": None, "iso8859-1": "cp1252", "gb2312": "gb18030", "euc_kr": "cp949"}
_CHARSET = re.compile(rb"""(?i)<meta[^<>]{0,200}charset\s{0,9}=\s{0,9}["']?([\w-]{1,40})""")


def declared_encoding(page: bytes) -> str | None:
    match = _CHARSET.search(page[:4096])
    name = match[1].decode().lower() if match else None
    # A page whose declaration could be read is not in UTF-16.
    return None if not name or name.startswith("utf") else codec_for(name)


def codec_for(charset: str | None) -> str | None:
    """Return the codec of a charset that a page or a mail declares, or None if it tells nothing."""
    try:
        name = codecs.lookup(charset or "ascii").name
    except LookupError:
        return None
    return _SUPERSETS.get(name, name)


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
        self._tabs = 0  # Those that the row's cells still need, of which some may be empty.
        self._is_first_cell = True
        self._item_numbers: list[int | None] = []  # Of each open list.

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        self._open_pre += tag == "pre"
        if tag in ("td", "th"):
            self._tabs += not self._is_first_cell
            self._is_first_cell = False
        else:
            self._add_gap(_gap_around(tag))
        if tag == "tr":
            self._tabs, self._is_first_cell = 0, True
        elif tag in ("ol", "ul"):
            start = re.fullmatch("[0-9]{1,9}", values.get("start") or "")
            self._item_numbers.append((int(start[0]) if start else 1) if tag == "ol" else None)
        elif tag == "li" and self._item_numbers and (number := self._item_numbers[-1]):
            self._item_numbers[-1] = number + 1
            self.handle_data(f"{number}. ")
        elif tag == "sup" and not self._gap and self.parts and self.parts[-1][-1].isdigit():
            self.parts.append("^")
        shown = values.get("alt") or (values.get("value") if tag == "input" else None)
        if shown and values.get("type") != "hidden":
            self.handle_data(shown)
            self._add_gap(" ")

    def handle_endtag(self, tag: str) -> None:
        self._open_pre = max(self._open_pre - (tag == "pre"), 0)
        if tag in ("ol", "ul"):
            del self._item_numbers[-1:]
        if tag == "table":
            self._tabs = 0
        if tag not in ("td", "th"):
            self._add_gap(_gap_around(tag))

    def handle_data(self, data: str) -> None:
        if self.cdata_elem in ("script", "style"):
            return
        if not self._open_pre:
            data = _WHITE_SPACE.sub(" ", data)
            self._add_gap(" " * data.startswith(" "))
        if words := data.strip("\n" if self._open_pre else " "):
            gap = self._gap.strip(" ") if self._tabs else self._gap
            self.parts += gap * bool(self.parts) + "\t" * self._tabs, words
            self._tabs = 0
            self._gap = data[-1] if data[-1] != words[-1] else ""

    def _add_gap(self, gap: str) -> None:
        self._gap = max(self._gap, gap, key=_GAPS.index)


def _gap_around(tag: str) -> str:
    if tag in INLINE_ELEMENTS:
        return ""
    if tag in ("img", "input", "label") or ":" in tag:
        return " "
    return "\n\n" if tag in _PARAGRAPHS else "\n"
