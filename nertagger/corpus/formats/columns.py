"""Files with a token on each row: CoNLL in its many layouts, CoNLL-U, CSV and TSV."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, starmap

from nertagger.corpus.example import Example
from nertagger.corpus.findings import Findings, Kind, Severity, Source
from nertagger.corpus.formats.layout import (
    SAMPLE,
    SEPARATORS,
    TITLE,
    Row,
    find_layout,
    looks_like_comment,
    split_rows,
)
from nertagger.corpus.tags import (
    UNKNOWN_TAG,
    TaggedSentence,
    are_tags,
    decode_layers,
    decode_tags,
    too_long,
)
from nertagger.errors import UserError, count, quote
from nertagger.io.files import read_lines
from nertagger.io.limits import MAX_TOKENS

SEVERAL_TAG_COLUMNS = Kind(
    "several-tag-columns",
    Severity.WARNING,
    "Files with more than one column of tags",
    "To read another, give --columns tag=N, and to read all, --nested. A config has data.columns "
    "and data.nested.",
)
SENTENCE_ID = Kind(
    "sentence-id", Severity.NOTE, "Lines that name their sentence", "They are skipped."
)

# CoNLL-U's multiword ranges and empty nodes, `3-4` and `5.1`, stand beside the tagged words.
_RANGE = re.compile(r"\d+[-.]\d+")
_NEW_DOCUMENT = re.compile(r"-DOCSTART-|# newdoc|# (?:\w+:)?document_id\b")
_ID_NAME = r"(?:(?:sent|sentence|doc|document)[_-]?(?:id)?|id)[:=]?"
# Without a `#`, the id has to mix digits and letters. A number alone is refused as no tag.
_SENTENCE_ID = re.compile(rf"(?i)#+{_ID_NAME} \S+|(?:{_ID_NAME}|//) (?![\d-]+$)(?=.*\d)\S+")
Group = tuple[list[Row], int]


class ColumnFile:
    """Reads its lines once, as a stream: the first rows show the layout."""

    def __init__(self, source: Source) -> None:
        self.source = source
        lines = read_lines(source.path, source.options.encoding)
        rows, self.separator = split_rows(lines, str(source.path))
        head = list(islice(rows, SAMPLE))
        self.layout = find_layout(head, source)
        self.rows = chain(head, rows)

    def choose_tags(self, groups: list[Group], which: int) -> None:
        """Put first this one of the tag columns, or the first that has entities, and say so."""
        layout = self.layout
        filled = [
            n
            for n in layout.tags
            if any(row.cells[n] not in ("O", "_") for rows, _ in groups for row in rows)
        ]
        tags = filled if filled and which == 0 else layout.tags
        self.layout = replace(layout, tags=tuple(dict.fromkeys((tags[which], *tags))))
        if len(tags) > 1 and not self.source.options.nested:
            numbers = " and ".join(str(column + 1) for column in tags)
            detail = f"of columns {numbers}, {tags[which] + 1} is read"
            self.source.findings.add(SEVERAL_TAG_COLUMNS, self.source.at(1), detail)

    def __str__(self) -> str:
        layout = self.layout
        tags = layout.tags if self.source.options.nested else layout.tags[:1]
        sentence = () if layout.sentence is None else (layout.sentence,)
        roles = {"token": (layout.token,), "tag": tags, "sentence": sentence}
        places = [
            f"{role} {'+'.join(str(column + 1) for column in columns)}"
            for role, columns in roles.items()
            if columns
        ]
        return f"columns separated by {SEPARATORS[self.separator]} ({', '.join(places)})"

    def read_two_sides(self, columns: tuple[int, ...]) -> tuple[list[Example], list[Example]]:
        """Return the sentences as each of two columns tags them, for scoring one by the other."""
        self.layout = replace(self.layout, tags=columns)
        first = list(starmap(self.tagged, self.groups()))
        second = [sentence._replace(tags=sentence.deeper[0]) for sentence in first]
        sides = [decode_tags(side, self.source)[0] for side in (first, second)]
        kept = [pair for pair in zip(*sides, strict=True) if pair[0].tokens and pair[1].tokens]
        return [pair[0] for pair in kept], [pair[1] for pair in kept]

    def tagged(self, rows: list[Row], document: int) -> TaggedSentence:
        """Return the tokens and tags of one of the `groups`."""
        layout = self.layout

        def column(number: int) -> tuple[str, ...]:
            return tuple([sys.intern(row.cells[number]) for row in rows])

        tags, *deeper = [*map(column, layout.tags)] or [(UNKNOWN_TAG,) * len(rows)]
        if layout.misc:
            tags = tuple(map(layout.tag, tags))
        first, last = rows[0].line, rows[-1].line
        lines = range(first, last + 1) if last - first < len(rows) else [row.line for row in rows]
        inputs = tuple(map(column, layout.inputs))
        return TaggedSentence(column(layout.token), tags, lines, document, inputs, tuple(deeper))

    def groups(self) -> Iterator[Group]:
        """Yield the token rows of each sentence, and the number of its document."""
        layout = self.layout
        rows: list[Row] = []
        document = 0
        sentence_name = None
        has_bad_row = False
        end_of_file = Row(0, ["-X-"])
        for row in chain(self._body(), [end_of_file]):
            cells = row.cells
            token_row = None
            if not cells or cells[0] == "-DOCSTART-" or cells[0] == "-X-":
                # Where a column names the sentences, an empty row means nothing.
                ends_sentence = bool(cells) or layout.sentence is None
            elif cells[0][:1] == "#" and self._is_comment(cells, bool(rows)):
                ends_sentence = bool(rows) and bool(_NEW_DOCUMENT.match(" ".join(cells)))
            elif not rows and self._names_sentence(cells):
                self.source.findings.add(SENTENCE_ID, self.source.at(row.line), quote(cells[1]))
                continue
            elif not (token_row := self._fit_to_width(row)):
                has_bad_row = True
                continue
            elif layout.index is not None and _RANGE.fullmatch(token_row.cells[layout.index]):
                continue
            elif layout.sentence is not None:
                name = token_row.cells[layout.sentence].strip()
                ends_sentence = name not in ("", sentence_name)
                sentence_name = name or sentence_name
            else:
                ends_sentence = bool(rows) and layout.restarts(rows, token_row)
            if ends_sentence:
                if rows and not has_bad_row:
                    yield rows, document
                rows = []
                has_bad_row = False
            if token_row:
                rows.append(token_row)
                if self.source.training and len(rows) > MAX_TOKENS:
                    raise too_long(self.source.at(rows[0].line))
            elif cells:
                document += bool(_NEW_DOCUMENT.match(" ".join(cells)))

    def _body(self) -> Iterator[Row]:
        header = self.layout.header
        if header is None:
            yield from self.rows
            return
        for row in self.rows:
            if row.line < header.line and row.cells:
                title = quote(" ".join(row.cells))
                self.source.findings.add(TITLE, self.source.at(row.line), title)
            elif row.line > header.line and row.cells != header.cells:
                yield row

    def _is_comment(self, cells: list[str], within_sentence: bool) -> bool:
        """Return whether a `#` row is a comment. Inside a sentence, it is taken for a token."""
        layout = self.layout
        if layout.index == 0:
            return True
        if within_sentence or not looks_like_comment(" ".join(cells)):
            return False
        if len(cells) != layout.width or cells[2:3] == ["="]:
            return True
        return not all(layout.could_be_tag(cells[n]) for n in layout.tags[:1])

    def _names_sentence(self, cells: list[str]) -> bool:
        """Return whether a row such as `sent_id s2` would pass for a token and its type."""
        layout = self.layout
        if layout.style != "type" or layout.sentence is not None or not layout.tags:
            return False
        if cells[0][:1] == "#" and layout.could_be_tag(cells[-1]):  # A hashtag, as in `#doc O`.
            return False
        return len(cells) == layout.width == 2 and bool(_SENTENCE_ID.fullmatch(" ".join(cells)))

    def _fit_to_width(self, row: Row) -> Row | None:
        """Return the row, padded if it lacks only unused cells. Any other width is a bad row."""
        layout = self.layout
        cells = row.cells
        if len(cells) == layout.width:
            return row
        if self.separator == "\t" and len(cells) > layout.width and not any(cells[: -layout.width]):
            return Row(row.line, cells[-layout.width :])  # It is indented.
        needed = max([layout.token, *layout.tags, *layout.inputs])
        if self.separator != " " and needed < len(cells):
            if len(cells) < layout.width:
                return Row(row.line, cells + [""] * (layout.width - len(cells)))
            if layout.header and len(cells) <= len(layout.header.cells):
                return row
        elif layout.index == 0 and _RANGE.fullmatch(cells[0]):
            return Row(row.line, cells + [""] * layout.width)
        advice = "Each row needs its token and its tag."
        if len(cells) > layout.width:
            advice = "A token can hold a space in a file with tabs, or a comma in quotes."
        if row.line == 1:
            advice = "If this line is a title, remove it or start it with '# '."
        location = self.source.at(row.line)
        with self.source.item(location):
            raise UserError(
                f"{location}: expected {layout.width} columns separated by "
                f"{SEPARATORS[self.separator]}, but found {count(len(cells), 'column')}: "
                f"{quote(self.separator.join(cells))}. {advice}"
            )
        return None


def holds_columns(lines: Sequence[str], source: Source) -> bool:
    """Return whether a file's first lines plainly have one token and one tag on each row."""
    quiet = replace(source, findings=Findings(), labelled=True)
    try:
        row_stream, _ = split_rows(enumerate(lines[:1000], 1), file="")
        rows = list(row_stream)
        layout = find_layout(rows, quiet)
    except UserError:
        return False
    header_line = layout.header.line if layout.header else 0
    body = [row.cells for row in rows if row.line > header_line]
    body = [cells for cells in body if cells and not cells[0].startswith(("#", "-DOCSTART-"))]
    pairs = [
        (c[layout.token], layout.tag(c[layout.tags[0]])) for c in body if len(c) == layout.width
    ]
    tags = [tag for token, tag in pairs if " " not in token.strip() and are_tags([tag, "O"])]
    return 4 * len(tags) > 3 * len(body) and are_tags(tags)


def read_columns(source: Source, which: int = 0) -> tuple[list[Example], str]:
    """Return the sentences and a description of the format. `which` picks a column of tags."""
    table = ColumnFile(source)
    groups: Iterable[Group] = table.groups()
    if len(table.layout.tags) > 1:
        groups = list(groups)
        table.choose_tags(groups, which)
    sentences, scheme = decode_layers(starmap(table.tagged, groups), source)
    return sentences, f"{table}, {scheme.upper()} tags"
