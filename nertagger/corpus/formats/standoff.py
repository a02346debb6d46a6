"""Files that are neither records nor a tag for each token, read as the records that they imply."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from nertagger.corpus.findings import Source
from nertagger.corpus.formats.fields import Fields, Item
from nertagger.corpus.tags import split_tag
from nertagger.errors import UserError, quote
from nertagger.io.files import read_lines
from nertagger.text.spacing import join_tokens, token_offsets

Lines = list[tuple[int, str]]

WEBANNO = "WebAnno TSV"

_TITLE = re.compile(r"[^|\s]+\|([ta])\|(.*)", re.S)
_BRACKETS = re.compile(r"((?:\([^\s()*]+)*+)\*?(\)*)")
_WEBANNO_ROW = re.compile(r"\d+-\d+\t\d+-\d+\t")
_WEBANNO_VALUE = re.compile(r"((?:\\.|[^\\|\[])++)(\[\d+\])?")
_NO_COLUMN = -1
_ONTONOTES_WORD = 3
_ONTONOTES_ENTITIES = 10


def items_of(lines: Sequence[str], source: Source) -> tuple[Iterator[Item], str] | None:
    """Return the items and the format's name, if the first lines are of one of these formats."""
    filled = [line for line in lines[:50] if line.strip()] or [""]
    title = _TITLE.match(filled[0])
    if title and ("|a|" in "".join(filled[1:2]) or not _ends_in_tag(title[2])):
        return _each_block(_pubtator, source), "PubTator"
    if filled[0].startswith("#FORMAT=WebAnno TSV 3"):
        return _webanno(source), WEBANNO
    rows = [line.split() for line in filled if not line.startswith("#")]
    cells = [row[_ONTONOTES_ENTITIES] if len(row) > _ONTONOTES_ENTITIES else "?" for row in rows]
    if "*" in "".join(cells) and 2 * sum(map(bool, map(_BRACKETS.fullmatch, cells))) > len(cells):
        return _ontonotes(source), "OntoNotes"
    return None


def _ends_in_tag(line: str) -> bool:
    """Return whether a line ends as a row of columns does, whose token may look like a title."""
    return all(last == "O" or split_tag(last, "prefix") for last in line.split()[-1:])


def record_of(tokens: list[str], spans: Iterable[tuple[int, int, str]]) -> Fields:
    """Return the record of some tokens, and of spans that count tokens."""
    starts, ends = token_offsets(tokens)
    marks = [[starts[start], ends[end - 1], label] for start, end, label in spans]
    return {"text": join_tokens(tokens), "tokens": tokens, "entities": marks}


def _each_block(read: Callable[[Lines, Source], Fields], source: Source) -> Iterator[Item]:
    lines = read_lines(source.path, source.options.encoding)
    for filled, group in groupby(lines, lambda line: bool(line[1].strip())):
        if not filled:
            continue
        block = list(group)
        first_line, _ = block[0]
        location = source.at(first_line)
        with source.item(location):
            if record := read(block, source):
                yield record, location


def _pubtator(lines: Lines, source: Source) -> Fields:
    """Return one document's record. Offsets run through the title, one space and the abstract."""
    parts: list[str] = []
    marks = []
    for number, line in lines:
        cells = line.split("\t")
        if (match := _TITLE.match(line)) and (match[1] == "a" or not parts):
            parts.append(match[2])
        elif len(cells) > 4 and cells[1].isdecimal():
            marks.append([cells[1], cells[2], cells[4], cells[3]])
        elif len(cells) < 4 or cells[1].isdecimal():  # Any other row is a relation.
            raise UserError(
                f"{source.at(number)}: {quote(line)} is no abstract, entity or relation. In "
                "PubTator's format, tabs part the cells, and an empty line parts the documents."
            )
    return {"text": " ".join(parts), "entities": marks}


def _webanno(source: Source) -> Iterator[Item]:
    column = None

    def sentence(lines: Lines, source: Source) -> Fields:
        nonlocal column
        column = column or _webanno_column([line for _, line in lines], source)
        tokens = []
        spans: dict[object, tuple[int, int, str]] = {}
        for number, line in lines:
            if line[0] == "#":
                continue
            cells = line.split("\t")
            if not _WEBANNO_ROW.match(line) or len(cells) <= column:
                raise UserError(
                    f"{source.at(number)}: {quote(line)} is no whole token with a cell in column "
                    f"{column + 1}. An entity that covers part of a token cannot be read."
                )
            tokens.append(re.sub(r"\\(.)", r"\1", cells[2]))
            if column == _NO_COLUMN:
                continue
            for value, entity_id in _WEBANNO_VALUE.findall(cells[column]):
                if value != "_":  # Tokens that share a number in brackets are one entity.
                    label = "" if value == "*" else re.sub(r"\\(.)", r"\1", value)
                    key = entity_id or (number, value)
                    start = spans[key][0] if key in spans else len(tokens) - 1
                    spans[key] = start, len(tokens), label
        return record_of(tokens, spans.values()) if tokens else {}

    return _each_block(sentence, source)


def _webanno_column(header: list[str], source: Source) -> int:
    """Return the index of the entities' column. After the token's three, each feature has one."""
    layers = [line.split("|") for line in header if line.startswith("#T_SP=")]
    features = [(layer, feature) for layer, *names in layers for feature in names or [""]]
    named = str(source.options.columns.get("tag", ""))
    usual = [
        n for n, (layer, f) in enumerate(features) if layer.endswith("NamedEntity") and f == "value"
    ]
    if named.isdecimal() and len(named) < 9 and int(named) > 3:
        return int(named) - 1
    if not features:  # Nothing was labelled.
        return _NO_COLUMN
    if usual or len(features) == 1:
        return 3 + (usual[0] if usual else 0)
    raise UserError(f"{source.path}: has no layer NamedEntity. Name a column with --columns tag=N.")


def _ontonotes(source: Source) -> Iterator[Item]:
    document = 0

    def sentence(lines: Lines, source: Source) -> Fields:
        nonlocal document
        tokens: list[str] = []
        spans = []
        opened: list[tuple[int, str]] = []
        for number, line in lines:
            document += line.startswith("#begin document")
            if line[0] == "#":
                continue
            cells = line.split()
            match = _BRACKETS.fullmatch("".join(cells[_ONTONOTES_ENTITIES:][:1]) or "?")
            if match:
                opened += [(len(tokens), label) for label in match[1].split("(")[1:]]
            if not match or len(match[2]) > len(opened):
                raise UserError(f"{source.at(number)}: column 11 lacks brackets that pair up.")
            tokens.append(cells[_ONTONOTES_WORD])
            for _ in match[2]:
                start, label = opened.pop()
                spans.append((start, len(tokens), label))
        if opened:
            raise UserError(f"{source.at(lines[-1][0])}: {quote(opened[-1][1])} is never closed.")
        return record_of(tokens, spans) | {"document": document} if tokens else {}

    return _each_block(sentence, source)
