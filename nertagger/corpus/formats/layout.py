"""A column file's rows of cells, and which column holds what."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import NamedTuple

from nertagger.corpus.findings import Kind, Severity, Source
from nertagger.corpus.tags import UNKNOWN_TAG, Style, plain_tags, split_tag, style_of
from nertagger.errors import UserError, quote
from nertagger.io.delimited import HEADER_ROWS, Dialect, has_quoted_cells, read_rows, sniff
from nertagger.io.limits import MAX_COLUMNS

TITLE = Kind("title", Severity.NOTE, "Lines above the header", "They are skipped.")
# How many lines are looked at to find a file's separator and layout.
SAMPLE = 5000
SEPARATORS = {"\t": "tabs", " ": "spaces", ",": "commas", ";": "semicolons", "|": "bars"}

_JSON = re.compile(r'[\s\[]*\{\s*"\w+"\s*:')
_COMMENT = re.compile(r"#(?:\s|#|[\w.-]+\s*[=:])")

NAME_COLUMNS = "Name the columns with --columns token=1,tag=2, or data.columns in a config."

_HEADERS = {
    "token": re.compile(r"(token|word|form|text|char|character)s?( text)?|字|词|字符"),
    "tag": re.compile(
        r"((ner?|bio|iob2?|entity|gold) ?)?(tag|label)s?|ner?|bio|iob2?|entity|标签"
        r"|pred(icted|iction)?|gold|ne coarse lit|ne nested|(\w+:)?ne|named ?entity"
    ),
    "sentence": re.compile(r"sent(ence)?s? ?(#|id|idx|index|no\.?|num|number)?|句子"),
}
_INDEX = re.compile(r"\d{1,9}(?:[-.]\d{1,9})?", re.A)
_NUMBERED = re.compile(r"|\D*\d+(?:\.0)?")
# The tag among the `key=value` pairs of CoNLL-U's last column.
_MISC_TAG = re.compile(r"(?:^|[| ])(?:name|ner?|entity|tag)=([^|]*?)(?= \w+=|\||$)", re.I)
_GLOBAL_COLUMNS = re.compile(r"# ?global\.columns ?= ?(.*)")
_NAMED_TAG = re.compile(r"[BI]-.+|(?i:other)")
_TYPE_NAME = re.compile(r"[A-Z][A-Z_.-]*")
_CHUNKS = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "INTJ", "CONJP", "LST", "UCP"}


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Without the spaces around them, and without empty ones at the end. None on a blank line."""


def split_rows(lines: Iterable[tuple[int, str]], file: str) -> tuple[Iterator[Row], str]:
    """Return the rows of cells, and the separator that was found."""
    lines = iter(lines)
    head = list(islice(lines, SAMPLE))
    if _JSON.match("".join(text[:200] for _, text in head[:5])):
        raise UserError(
            f"{file}: this is JSON, not columns. If it comes through a pipe, name its format with "
            "--format, or data.format in a config."
        )
    sample = [text for _, text in head if text.strip() and not looks_like_comment(text)]
    separator = _separator(sample or [text for _, text in head if text.strip()])
    lines = chain(head, lines)
    if separator == " ":
        return (Row(number, _split_spaces(text)) for number, text in lines), separator
    if not has_quoted_cells(lambda: sample, Dialect(separator), tokens=True):
        return (Row(number, _split_tabs(text)) for number, text in lines), separator
    return _split_quoted(lines, separator, file), separator


def looks_like_comment(text: str) -> bool:
    """Return whether a line is like `# text = ...`, and not like `#hashtag`."""
    return bool(_COMMENT.match(text))


def _separator(sample: list[str]) -> str:
    """Return the first separator that most rows have, or else a space."""
    widths = {len(_split_spaces(text)) for text in sample}
    has_spaced_columns = len(widths) == 1 and widths != {1}
    for dialect in sniff(sample, separators="\t;,|"):
        separator = dialect.separator
        if not dialect.on_most_lines:
            continue
        if separator == "\t" or not has_spaced_columns:
            return separator
        # Features such as `Case=Nom|Number=Sing` can put one on most rows of a spaced file.
        if any(f"{separator} " in text for text in sample if not text.startswith(separator)):
            return separator
    return " "


def _split_spaces(text: str) -> list[str]:
    """Return the cells between ASCII spaces and tabs. U+3000 and U+00A0 can be tokens."""
    cells = [cell for cell in text.replace("\t", " ").split(" ") if cell]
    return cells if text.strip() else []


def _split_tabs(text: str) -> list[str]:
    return _strip_cells(text.split("\t")) if "\t" in text else _split_spaces(text)


def _split_quoted(lines: Iterable[tuple[int, str]], separator: str, file: str) -> Iterator[Row]:
    dialect = Dialect(separator, spaced=True)
    for number, text in lines:
        if '"' not in text or looks_like_comment(text):
            yield Row(number, _strip_cells(text.split(separator)))
            continue
        row = next(read_rows(iter([text.rstrip()]), dialect))
        if row.fault:
            raise UserError(
                f"{file}, line {number}: a quoted cell is broken ({row.fault}). A cell cannot hold "
                'a line break, and a quote mark as a token is written """".'
            )
        yield Row(number, _strip_cells(row.cells))


def _strip_cells(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip(" ") or cell[:1] for cell in cells]


@dataclass(frozen=True)
class Layout:
    """Columns count from 0."""

    width: int
    token: int
    tags: tuple[int, ...]
    """The columns that hold entity tags, of which the first is the one to read."""
    inputs: tuple[int, ...]
    style: Style
    known_tags: frozenset[str]
    """Those of the first rows, apart from the rows that begin with `#`."""
    index: int | None
    sentence: int | None
    header: Row | None
    misc: bool
    """Whether the tag is one of several `key=value` pairs in its cell."""
    flags: int | None
    """The column that the header calls MISC."""

    def restarts(self, rows: Sequence[Row], row: Row) -> bool:
        """Return whether a row starts a new sentence after `rows`, by its index or HIPE's flag."""
        if self.index is not None:
            return row.cells[self.index] == rows[0].cells[self.index]
        flagged = self.flags is not None and "EndOfSentence" in rows[-1].cells[self.flags]
        return flagged and not any(row.cells[n].startswith("I-") for n in self.tags)

    def could_be_tag(self, cell: str) -> bool:
        """Return whether the cell is a tag. Among bare types, a new one must look like a type."""
        tag = self.tag(cell)
        if tag.isdecimal():
            return any(map(str.isdecimal, self.known_tags))
        if self.style == "type" and tag not in self.known_tags:
            return tag == UNKNOWN_TAG or bool(_TYPE_NAME.fullmatch(tag))
        return bool(split_tag(tag, self.style))

    def tag(self, cell: str) -> str:
        return _misc_tag(cell) if self.misc else cell


def find_layout(head: Sequence[Row], source: Source) -> Layout:
    """Return which column holds what, from a file's first rows and what the user has named."""
    file = str(source.path)
    named = source.named("token", "tag", "sentence")
    header = next((row for row in map(_titles, head[:HEADER_ROWS]) if _is_header(row, named)), None)
    header_line = header.line if header else 0
    body = [row for row in head if row.cells and row.line > header_line]
    body = [row for row in body if row.cells[0] != "-DOCSTART-"]
    token_rows = [row for row in body if not row.cells[0].startswith("#")] or body
    if not token_rows:
        raise UserError(f"{file}: holds no sentences.")
    columns = _columns(token_rows, header, named, source)
    width = len(columns)
    misc = 2 * sum(bool(_MISC_TAG.search(cell)) for cell in columns[-1]) > len(columns[-1])
    misc = misc or (width == 10 and any(map(_MISC_TAG.search, columns[-1])))
    if misc:
        columns[-1] = tuple(map(_misc_tag, columns[-1]))

    inner_tags = []
    if source.options.nested and "+" in str(named.get("tag")):
        named["tag"], *others = (part.strip() for part in str(named["tag"]).split("+"))
        inner_tags = [_column_index("tag", where, header, width, file) for where in others]
    columns = [_with_plain_tags(cells) for cells in columns]
    given = {role: _column_index(role, where, header, width, file) for role, where in named.items()}
    titled = {
        role: [n for n, cell in enumerate(header.cells[:width]) if _is_title_of(cell, role)]
        for role in _HEADERS
        if header
    }
    free = [n for n, cells in enumerate(columns) if n not in given.values() and any(cells)]
    tags = [given["tag"]] if "tag" in given else _tag_columns(columns, free, titled.get("tag"))
    tags += inner_tags
    leaves_no_token_column = len(free) - len(tags) < (0 if "token" in given else 1)
    if not source.labelled and "tag" not in given and leaves_no_token_column:
        tags = []
    if not tags and source.labelled:
        raise UserError(
            f"{file}, line {token_rows[0].line}: no column holds tags such as O and B-PER. This "
            f"should be a file with a token and its tag on each line. {NAME_COLUMNS}"
        )
    free = [n for n in free if n not in tags]
    token = given.get("token", _token_column(columns, free, titled.get("token")))
    if token is None:
        raise UserError(
            f"{file}, line {token_rows[0].line}: no column holds tokens. {NAME_COLUMNS}"
        )

    leading = [n for n in free if n < token and n not in titled.get("sentence", ())]
    index = next((n for n in leading if _counts_up(columns[n])), None)
    sentences = titled.get("sentence") or [
        n
        for n in leading
        if n != index and _names_sentences(columns[n]) and not _has_blank_lines(head, token_rows)
    ]
    sentence = given.get("sentence", sentences[0] if sentences else None)
    known_tags = frozenset(cell for n in tags[:1] for cell in columns[n])
    misc = misc and tags[:1] == [width - 1]
    inputs = tuple(given[name] for name in source.inputs)
    titles = [cell.lower() for cell in header.cells[:width]] if header else []
    flags = titles.index("misc") if "misc" in titles else None
    return Layout(
        width=width,
        token=token,
        tags=tuple(tags),
        inputs=inputs,
        style=style_of(known_tags),
        known_tags=known_tags,
        index=index,
        sentence=sentence,
        header=header,
        misc=misc,
        flags=flags,
    )


def _columns(
    rows: Sequence[Row], header: Row | None, named: Mapping[str, int | str], source: Source
) -> list[tuple[str, ...]]:
    """Return the cells of each column, from the rows that have the usual number of them."""
    widths = Counter(len(row.cells) for row in rows)
    usual = width = max(widths, key=lambda width: (width > 1, widths[width]))
    if (usual < 2 and source.labelled) or usual > MAX_COLUMNS:
        found = f"only {quote(rows[0].cells[0])}" if usual < 2 else f"{usual:,} columns"
        raise UserError(
            f"{source.at(rows[0].line)}: expected a token and its tag on each line, but found "
            f"{found}."
        )
    # A last column that names a sentence on its first row alone is absent from most rows.
    last = header.cells[usual:] if header else []
    for number, title in enumerate(last[:MAX_COLUMNS], usual + 1):
        if _is_title_of(title, "sentence") or str(named.get("sentence")).lower() == title.lower():
            width = number
    if str(named.get("sentence")) == str(max(widths)):
        width = max(widths)
    table = (row.cells + [""] * width for row in rows if usual <= len(row.cells) <= width)
    return list(zip(*(cells[:width] for cells in table), strict=True))


def _titles(row: Row) -> Row:
    """Return the row, or the header that CoNLL-U Plus keeps in it as a comment."""
    match = _GLOBAL_COLUMNS.match(" ".join(row.cells))
    return Row(row.line, match[1].split()) if match else row


def _with_plain_tags(cells: tuple[str, ...]) -> tuple[str, ...]:
    """Return a column with its other spellings of O respelt, if it may be one of tags."""
    if len(distinct := {*cells}) > 1000 or not any(map(_NAMED_TAG.fullmatch, distinct)):
        return cells
    return tuple(map(plain_tags(distinct).__getitem__, cells))


def _misc_tag(cell: str) -> str:
    match = _MISC_TAG.search(cell)
    if match:
        return match[1]
    return "O" if cell == "_" or "=" in cell else cell


def _is_title_of(cell: str, role: str) -> bool:
    return bool(_HEADERS[role].fullmatch(re.sub(r"[\s_-]+", " ", cell[:40].lower()).strip()))


def _is_header(row: Row, named: Mapping[str, int | str]) -> bool:
    cells = [cell.lower() for cell in row.cells[:MAX_COLUMNS]]
    given = (part.strip() for where in named.values() for part in str(where).lower().split("+"))
    if titles := [title for title in given if not title.isdecimal()]:
        return any(title in cells for title in titles)
    has_titles = all(any(_is_title_of(cell, role) for cell in cells) for role in ("token", "tag"))
    has_tag = any(cell == "o" or cell[:2] in ("b-", "i-") for cell in cells)
    return has_titles and not has_tag


def _column_index(role: str, where: int | str, header: Row | None, width: int, file: str) -> int:
    """Return the index of the column that the user named by title or by number."""
    titles = [cell.lower() for cell in header.cells[:width]] if header else []
    name = str(where).lower()
    if name in titles:
        return titles.index(name)
    if name.isdecimal() and len(name) < 9 and 1 <= int(name) <= width:
        return int(name) - 1
    raise UserError(
        f"{file}: there is no column {quote(where)} for {role}. Give a number from 1 to {width}"
        + (f", or one of: {', '.join(map(quote, titles))}." if titles else ".")
    )


def _tag_columns(
    columns: Sequence[Sequence[str]], free: list[int], titled: list[int] | None
) -> list[int]:
    """Return those of the `free` columns that hold entity tags."""

    def share(number: int) -> float:
        counts = Counter(columns[number])
        tagged = (count for cell, count in counts.items() if split_tag(cell, "prefix"))
        return sum(tagged) / len(columns[number])

    def types(number: int) -> set[str]:
        parts = (split_tag(cell, "prefix") for cell in {*columns[number]})
        return {part[1] for part in parts if part and part[1]}

    titled = [number for number in titled or [] if number in free]
    shares = {number: share(number) for number in free}
    found = [number for number in free if shares[number] >= 0.9]
    if len(found) == len(free) > 1 and len(columns[0]) < 20:
        found = found[1:]  # A few tokens such as `I` and `O` pass for tags.
    found = [number for number in found if number in titled] or found
    if not found:  # Bare type names, or a file with many slips: O still marks the column.
        outside = {n: columns[n].count("O") + columns[n].count("o") + shares[n] for n in free}
        best = max(reversed(free), key=outside.__getitem__, default=None)
        if best is not None and shares[best] >= 0.1:
            return [best]
        return titled[:1] or [n for n in free[1:][-1:] if all(map(str.isdecimal, columns[n]))]
    # CoNLL-2003's chunk tags look just like entity tags.
    return [n for n in found if not types(n) or not types(n) <= _CHUNKS] or found


def _token_column(
    columns: Sequence[Sequence[str]], free: list[int], titled: list[int] | None
) -> int | None:
    """Return the `free` column that holds tokens: by its title, or by its variety of words."""
    if titled:
        usable = (number for number in titled if number in free)
        return min(usable, key=lambda n: _names_sentences(columns[n], numbered=False), default=None)
    candidates = [
        n for n in free if not _counts_up(columns[n]) and not _names_sentences(columns[n])
    ]
    candidates = [n for n in candidates if not _is_numeric(columns[n])] or candidates or free
    variety = {number: len({*columns[number]}) for number in candidates}
    return next((n for n in candidates if 2 * variety[n] >= max(variety.values())), None)


def _is_numeric(cells: Sequence[str]) -> bool:
    """Return whether most cells are numbers, allowing for a few slips."""
    return sum(bool(_INDEX.fullmatch(cell)) for cell in cells) >= 0.8 * len(cells)


def _counts_up(cells: Sequence[str]) -> bool:
    """Return whether these cells number the tokens of each sentence."""
    if not all(map(_INDEX.fullmatch, cells)):
        return False
    numbers = [int(cell) for cell in cells if cell.isdigit()]
    if 2 * len(numbers) <= len(cells):  # `1-1, 1-2` are not ranges among whole numbers.
        return False
    steps = list(pairwise(numbers))
    rises_or_restarts = all(b == a + 1 or b <= min(a, 1) for a, b in steps)
    return rises_or_restarts and 2 * sum(b == a + 1 for a, b in steps) >= len(steps)


def _names_sentences(cells: Sequence[str], numbered: bool = True) -> bool:
    """Return whether these cells name each row's sentence, on all its rows or on the first."""
    changes = sum(bool(b) and a != b for a, b in pairwise(cells))
    named = not numbered or all(_NUMBERED.fullmatch(cell[-40:]) for cell in {*cells})
    return named and 2 * changes < len(cells)


def _has_blank_lines(head: Sequence[Row], token_rows: Sequence[Row]) -> bool:
    """Return whether blank lines already separate the sentences."""
    return any(
        not row.cells and token_rows[0].line < row.line < token_rows[-1].line for row in head
    )
