"""Text as a reader sees it: without the tags, colour codes and escapes that programs leave in it.

The tokenizer reads the plain text, and its offsets are then mapped back to the user's own.
"""

import html
import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import regex

from nertagger.io.html import INLINE_ELEMENTS
from nertagger.kernels.arrays import Integers
from nertagger.text.batch import edges_of
from nertagger.text.characters import Classifier

_VALUE = r""""[^"<]*+"|'[^'<]*+'|[^\s"'<>]++"""
_ATTRIBUTE = rf"\s++(?:(?P<key>[\w:.@-]++)\s*+=\s*+(?P<value>{_VALUE})|(?P<flag>[\w:.@-]++))"
_ESCAPE_KEY = r"(?:\x1b|\\(?:x1[bB]|033|u001[bB]|e))"
# Before a small letter, the backslash of `C:\new`, `\\host\temp` or `CORP\nancy` is only that.
_IN_PATH = r"""(?<=\b[A-Za-z]:(?:\\\S{0,99})?|\\(?:[^nrtu"'/\s]\S{0,99})?|\p{Lu}{2})"""
_NEXT_BYTE = "%[89AB][0-9A-F]"
# Each kind of markup. None takes more than linear time, however often it fails to match.
_PATTERNS = {
    "tag": (
        r"(?i:<style\b[^<>]*+>[^<]*+</style>)"
        rf"|</?(?P<name>[A-Za-z][\w:-]*+)(?:{_ATTRIBUTE})*+\s*+(?P<empty>/)?>"
        r"|<!--|<!\[CDATA\[|<(?i:!doctype|\?xml)[^<>]*+>"
    ),
    "reference": r"&(?:amp;){0,3}(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});",
    "colour": (rf"{_ESCAPE_KEY}(?:\[[0-?]*+[ -/]*+[@-~]|\(B)|\x1b\][^\x07\x1b\n]*+(?:\x07|\x1b\\)"),
    "escape": (
        r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\xa0"
        rf"""|\\["'/]|\\\\?[nrt](?!\p{{Ll}})|(?!{_IN_PATH})\\[nrt]"""
    ),
    # A URL keeps its escapes, and `%20` with no letter beside it is how Turkish writes 20%.
    "percent": (
        rf"(?=%\w\w)(?<!://\S{{0,200}})(?i:%[CD][0-9A-F]{_NEXT_BYTE}|%E[0-9A-F](?:{_NEXT_BYTE}){{2}}"
        rf"|%F[0-4](?:{_NEXT_BYTE}){{3}}"
        r"|(?:(?<=\p{L}|%[0-9A-F]{2})|(?<=\S)(?=%..[\p{L}%]))%(?:0[9AD]|2[0-9A-F]|3[A-F]|40))"
    ),
    "emphasis": (
        r"(?<![\w@#/])_{1,3}+(?=\p{L}[^_\n]{0,200}+_{1,3}+(?!\w))"
        r"|(?=_{1,3}+(?!\w))(?<=(?<![\w@#/])_{1,3}\p{L}[^_\n]{0,200})_++"
    ),
    "invisible": r"\xad(?:\r?\n)?|[\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]",
}
MARKUP = tuple(_PATTERNS)
_INVISIBLE = re.compile(_PATTERNS["invisible"])
# Where any of them can begin. `re` finds these several times as fast as `regex` finds the whole.
_OPENERS = (
    "<&\\%_\x1b\xad\u200b\u200e\u200f\u2060\ufeff"
    "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
)
_OPENER = re.compile(f"[{re.escape(_OPENERS)}]")
_IS_OPENER = 2
_opener_classes = Classifier(lambda character: _IS_OPENER if character in _OPENERS else 1)
_INLINE_ELEMENT = re.compile("|".join(INLINE_ELEMENTS))
_BLOCK_ELEMENT = re.compile(
    "address|article|aside|blockquote|body|button|caption|center|dd|details|div|dl|dt|figcaption"
    "|figure|footer|form|h[1-6]|head|header|hr|html|label|li|link|main|meta|nav|ol|option|p|pre"
    "|script|section|select|style|summary|table|tbody|td|textarea|tfoot|th|thead|title|tr|ul"
)
_ELEMENT = re.compile(f"{_INLINE_ELEMENT.pattern}|{_BLOCK_ELEMENT.pattern}|br|img|input")
_CLOSING_TAG = re.compile(r"</([A-Za-z][\w:-]*)")
# The values of other attributes, such as `alt` and `title`, can hold names, so they are read.
_LAYOUT_ATTRIBUTE = re.compile(
    r"(?i)class|style|id|href|src|srcset|face|lang|xml.*|rel|target|type|role|on.*|charset|width"
    r"|height|size|.*color|.*align|.*span|border|cell.*|http-equiv|tabindex"
)
_TEXT_ATTRIBUTE = re.compile(r"(?i)alt|title|value|content|placeholder|aria-label|data-.*")
_KEYWORD = re.compile(r"[a-z_-]*")
_PERCENT_ESCAPE = re.compile(
    rf"(?i)%[0-7][0-9A-F]|%[CD][0-9A-F]{_NEXT_BYTE}|%E[0-9A-F](?:{_NEXT_BYTE}){{2}}"
    rf"|%F[0-4](?:{_NEXT_BYTE}){{3}}"
)
_PARAGRAPH = "\u2029"
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "0": "\xa0"}


class Edit(NamedTuple):
    """A piece of markup, by its offsets in the original text, and what stands for it."""

    start: int
    end: int
    replacement: str  # one character or none
    kind: str


@dataclass
class PlainText:
    text: str
    edits: list[Edit]

    def original_offsets(self, starts: Integers, ends: Integers) -> tuple[Integers, Integers]:
        """Return where these parts of the plain text lie in the original."""
        plain_starts, plain_ends, removed = self._plain_edits
        starts = starts + removed[plain_ends.searchsorted(starts, "right")]
        ends = ends + removed[plain_starts.searchsorted(ends)]
        return starts, ends

    def plain_offsets(self, offsets: Integers) -> Integers:
        """Return where these offsets of the original lie in the plain text."""
        _, plain_ends, removed = self._plain_edits
        edits_before = np.searchsorted([edit.end for edit in self.edits], offsets, "right")
        # An offset inside an edit goes no further than the end of its replacement.
        limits = np.append(plain_ends, len(self.text))[edits_before]
        return np.minimum(offsets - removed[edits_before], limits)

    @cached_property
    def _plain_edits(self) -> tuple[Integers, Integers, Integers]:
        """Each edit's start and end in the plain text, and how much the first n edits remove."""
        rows = [(edit.start, edit.end, len(edit.replacement)) for edit in self.edits]
        starts, ends, sizes = np.array(rows, np.int64).reshape(-1, 3).T
        removed = np.append(0, (ends - starts - sizes).cumsum())
        return starts - removed[:-1], ends - removed[1:], removed


def plain_text(text: str, kinds: Collection[str] = MARKUP) -> PlainText:
    """Return the text with the markup of those kinds decoded or removed."""
    if not kinds or not _OPENER.search(text):
        return PlainText(text, [])
    closed = set(_CLOSING_TAG.findall(text))
    edits = list(_edits(text, 0, len(text), _pattern(tuple(kinds)), closed))
    parts: list[str] = []
    before = ""  # the last character of the plain text so far
    done = 0
    for number, (start, end, replacement, _) in enumerate(edits):
        if start > done:
            before = text[start - 1]
        if not replacement and text[start] != "\xad" and _begins_word(before, text[end : end + 1]):
            replacement = " "
            edits[number] = edits[number]._replace(replacement=replacement)
        parts += text[done:start], replacement
        before = replacement or before
        done = end
    return PlainText("".join([*parts, text[done:]]), edits)


def plain_texts(texts: Sequence[str], kinds: Collection[str]) -> dict[int, PlainText]:
    """Return the `plain_text` of those texts that hold markup, by their index."""
    joined = "".join(texts) if kinds else ""
    if not any(map(joined.__contains__, _OPENERS)):
        return {}
    openers = np.flatnonzero(_opener_classes(joined) == _IS_OPENER)
    indices = dict.fromkeys((edges_of(texts).searchsorted(openers, "right") - 1).tolist())
    plain = {index: plain_text(texts[index], kinds) for index in indices}
    return {index: text for index, text in plain.items() if text.edits}


def percent_decoded(text: str) -> PlainText:
    """Return the text with every percent escape decoded, even those inside a URL."""
    matches = _PERCENT_ESCAPE.finditer(text)
    edits = [Edit(*match.span(), unquote(match[0])[:1], "percent") for match in matches]
    return PlainText(_PERCENT_ESCAPE.sub(lambda match: unquote(match[0])[:1], text), edits)


def is_html_element(name: str) -> bool:
    return bool(_ELEMENT.fullmatch(name.lower()))


def _begins_word(before: str, after: str) -> bool:
    """Whether markup that takes no room parts two words there, as in `<b>Name</b>Ada`."""
    if after.isupper():
        return not before.isupper()
    return after.isdigit() and not before.isdigit()


@cache
def _pattern(kinds: tuple[str, ...]) -> regex.Pattern[str]:
    return regex.compile("|".join(f"(?P<{kind}>{_PATTERNS[kind]})" for kind in kinds))


def _edits(
    text: str, first: int, stop: int, pattern: regex.Pattern[str], closed: Collection[str]
) -> Iterator[Edit]:
    """Yield the edits of `text[first:stop]`, in order. `closed` names the text's closing tags."""
    done = first
    for opener in _OPENER.finditer(text, first, stop):
        if opener.start() < done:
            continue
        match = pattern.match(text, opener.start(), stop)
        if not match:
            continue
        if match.lastgroup == "tag":
            for number, edit in enumerate(_tag_edits(match, closed)):
                if number:  # An attribute's value lies between two.
                    yield from _edits(text, done, edit.start, pattern, closed)
                yield edit
                done = edit.end
            continue
        kind = str(match.lastgroup)
        decoded = _decoded(match[0], kind)
        if len(decoded) <= 1 and decoded != "\ufffd":  # Or it only looked like markup.
            yield Edit(*match.span(), "" if _INVISIBLE.match(decoded) else decoded, kind)
            done = match.end()


def _tag_edits(match: regex.Match[str], closed: Collection[str]) -> list[Edit]:
    """Return the parts of a tag around the values that are read, or none if it is no tag."""
    if not match["name"]:
        return [Edit(*match.span(), _PARAGRAPH, "tag")]
    # Chat logs have `<Ada>`, and arithmetic has `a<b and c>d`.
    name = match["name"].lower()
    is_element = _ELEMENT.fullmatch(name) or match["name"] in closed
    if not (match["value"] or match["empty"] or (is_element and not match["flag"])):
        return []

    edges = [match.start()]
    for key, (start, end) in zip(match.captures("key"), match.spans("value"), strict=True):
        if match.string[start] in "\"'":
            start, end = start + 1, end - 1
        value = match.string[start:end]
        if value and not _is_layout(name, key, value):
            edges += start, end
    edges.append(match.end())

    if len(edges) > 2 or _BLOCK_ELEMENT.fullmatch(name):
        replacement = _PARAGRAPH
    elif _INLINE_ELEMENT.fullmatch(name):
        replacement = ""
    else:
        replacement = "\n" if name == "br" else " "
    parts = zip(edges[::2], edges[1::2], strict=True)
    return [Edit(start, end, replacement, "tag") for start, end in parts]


def _is_layout(element: str, key: str, value: str) -> bool:
    """Whether an attribute only tells a browser what to do. Those of XML can all hold names."""
    if not is_html_element(element):
        return key.lower().startswith("xml")
    if _LAYOUT_ATTRIBUTE.fullmatch(key):
        return not value.startswith(("mailto:", "tel:"))
    return bool(_KEYWORD.fullmatch(value)) and not _TEXT_ATTRIBUTE.fullmatch(key)


def _decoded(markup: str, kind: str) -> str:
    if kind == "reference":
        return html.unescape(re.sub("^&(amp;)+(?=.)", "&", markup))
    if kind == "percent":
        return unquote(markup)
    if kind == "escape" and markup[1] == "u":
        return str(json.loads(f'"{markup}"'))
    if kind == "escape":
        return _ESCAPED.get(markup[-1], markup[-1])
    return ""
