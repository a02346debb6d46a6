"""Files with a token on each row: CoNLL in its many layouts, CoNLL-U, CSV and TSV."""

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, starmap, tee

from nertagger.corpus.findings import Kind, Severity
from nertagger.corpus.formats.layout import find_layout
from nertagger.corpus.formats.rows import SAMPLE, SEPARATORS, Row, looks_like_comment, split_rows
from nertagger.corpus.sentence import Sentence
from nertagger.corpus.source import Source
from nertagger.corpus.spelling import UNKNOWN_TAG, split_tag
from nertagger.corpus.tagged import Tagged, decode_layers, too_long
from nertagger.errors import UserError, count, quote
from nertagger.files import read_lines
from nertagger.limits import MAX_TOKENS

SEVERAL_TAG_COLUMNS = Kind(
    "several-tag-columns",
    Severity.WARNING,
    "Files with more than one column of tags",
    "To read another, give --columns tag=N, and to read all, --nested. A config has data.columns "
    "and data.nested.",
)
TITLE = Kind("title", Severity.NOTE, "Lines above the header", "They are skipped.")

# CoNLL-U's multiword ranges and empty nodes, `3-4` and `5.1`, stand beside the tagged words.
_RANGE = re.compile(r"\d+[-.]\d+")


class ColumnFile:
    """Reads its lines once, as a stream: the first rows show the layout."""

    def __init__(self, source: Source, both: bool = False) -> None:
        """With `both`, its columns of tags are the gold and the predicted ones."""
        self.source, self.both, file = source, both, str(source.path)
        rows, self.separator = split_rows(read_lines(source.path, source.options.encoding), file)
        head = list(islice(rows, SAMPLE))
        self.layout, self.rows = find_layout(head, source), chain(head, rows)

    def choose_tags(self, which: int) -> None:
        """Put this one of the layout's tag columns first, and say so if there was a choice."""
        tags = self.layout.tags
        if len(tags) > 1 and not self.source.options.nested:
            self.layout = replace(self.layout, tags=tuple(dict.fromkeys((tags[which], *tags))))
            numbers = " and ".join(str(column + 1) for column in tags)
            detail = f"of columns {numbers}, {tags[which] + 1} is read"
            self.source.findings.add(SEVERAL_TAG_COLUMNS, self.source.at(1), detail)

    @property
    def read_tags(self) -> tuple[int, ...]:
        """The columns whose entities count."""
        return self.layout.tags[: None if self.source.options.nested or self.both else 1]

    def __str__(self) -> str:
        layout = self.layout
        roles = {"token": [layout.token], "tag": self.read_tags, "sentence": [layout.sentence]}
        numbers = {role: [str(n + 1) for n in own if n is not None] for role, own in roles.items()}
        places = (f"{role} {'+'.join(own)}" for role, own in numbers.items() if own)
        return f"columns separated by {SEPARATORS[self.separator]} ({', '.join(places)})"

    def tagged(self, rows: list[Row], document: int, which: int = 0) -> Tagged:
        """One of the `groups`, with the tags of one of the layout's tag columns."""
        layout = self.layout

        def column(number: int) -> tuple[str, ...]:
            return tuple([sys.intern(row.cells[number]) for row in rows])

        tags = column(layout.tags[which]) if layout.tags else (UNKNOWN_TAG,) * len(rows)
        tags = tuple(map(layout.tag, tags)) if layout.misc else tags
        first, last = rows[0].line, rows[-1].line
        lines = range(first, last + 1) if last - first < len(rows) else [row.line for row in rows]
        return Tagged(
            column(layout.token), tags, lines, document, tuple(map(column, layout.inputs))
        )

    def groups(self) -> Iterator[tuple[list[Row], int]]:
        """The token rows of each sentence, and the number of its document."""
        layout = self.layout
        rows: list[Row] = []
        document, name = 0, None
        for row in self._body():
            cells = row.cells
            if not cells or cells[0] == "-DOCSTART-" or cells[0] == "-X-":
                opens_document = bool(cells) and cells[0] == "-DOCSTART-"
                # Where a column names the sentences, an empty row means nothing.
                if rows and (cells or layout.sentence is None):
                    yield rows, document
                    rows = []
                document += opens_document
                continue
            if cells[0][:1] == "#" and self._is_comment(cells, bool(rows)):
                document += " ".join(cells).startswith("# newdoc")
                continue
            if len(cells) != layout.width:
                row = self._mend(row)
                cells = row.cells
            if layout.index is not None and _RANGE.fullmatch(cells[layout.index]):
                continue
            restarts = False
            if layout.sentence is not None:
                restarts = cells[layout.sentence].strip() not in ("", name)
                name = cells[layout.sentence].strip() or name
            elif layout.index is not None and rows:
                restarts = cells[layout.index] == rows[0].cells[layout.index]
            if restarts and rows:
                yield rows, document
                rows = []
            rows.append(row)
            if self.source.training and len(rows) > MAX_TOKENS:
                raise too_long(self.source.at(rows[0].line))
        if rows:
            yield rows, document

    def _body(self) -> Iterator[Row]:
        header = self.layout.header
        if header is None:
            yield from self.rows
            return
        for row in self.rows:
            if row.line < header.line and row.cells:
                self.source.findings.add(
                    TITLE, self.source.at(row.line), quote(" ".join(row.cells))
                )
            elif row.line > header.line and row.cells != header.cells:
                yield row

    def _is_comment(self, cells: list[str], within_sentence: bool) -> bool:
        """A row that could be a `#` token is one. Comments stand before their sentence."""
        layout = self.layout
        if layout.index == 0:
            return True
        if len(cells) == layout.width and all(
            cells[n].isdecimal() or split_tag(layout.tag(cells[n]), layout.style)
            for n in self.read_tags
        ):
            return False
        return not within_sentence and looks_like_comment(" ".join(cells))

    def _mend(self, row: Row) -> Row:
        """Fill a row whose missing cells are not needed; refuse any other of the wrong width."""
        layout, cells = self.layout, row.cells
        needed = max([layout.token, *self.read_tags, *layout.inputs])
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
        raise UserError(
            f"{self.source.at(row.line)}: expected {layout.width} columns separated by "
            f"{SEPARATORS[self.separator]}, but found {count(len(cells), 'column')}: "
            f"{quote(self.separator.join(cells))}. {advice}"
        )


def read_columns(source: Source, which: int = 0) -> tuple[list[Sentence], str]:
    """The sentences, and a description of the format. `which` picks among columns of tags."""
    table = ColumnFile(source)
    table.choose_tags(which)
    layers = [
        starmap(partial(table.tagged, which=number), groups)
        for number, groups in enumerate(tee(table.groups(), max(len(table.layout.tags), 1)))
    ]
    sentences, scheme = decode_layers(layers, source)
    return sentences, f"{table}, {scheme.upper()} tags"
