"""Redacting and restoring a file, a table or a folder."""

import codecs
import json
import logging
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, NamedTuple

from nertagger.errors import UserError, count
from nertagger.io.compressed import open_unpacked
from nertagger.io.documents import (
    Unread,
    document_paths,
    file_paths,
    is_document,
    is_document_source,
    path_in,
    read_document,
)
from nertagger.io.fields import Keys, strings_in
from nertagger.io.files import (
    STANDARD_STREAM,
    check_is_text,
    exact_encoding,
    exact_line_blocks,
    to_json,
)
from nertagger.io.outputs import TEXT_SUFFIXES, Output, OutputFolder, is_inside
from nertagger.io.tables import Block, TableOptions, kind_of
from nertagger.tagging.redaction.hits import Hit, Views
from nertagger.tagging.redaction.placeholders import Key
from nertagger.tagging.redaction.redactor import Audit, Redactor
from nertagger.tagging.redaction.repeats import Repeats, hits_in
from nertagger.tagging.tables import rewrite
from nertagger.text.paragraphs import sections

log = logging.getLogger(__name__)

_SECTION = 2**18  # characters
_IN_MEMORY = 2**24
_PATHS_SHOWN = 5
_JSON_OPENING = re.compile(r'[\s\ufeff]*+(?:\[\s*+)?\{\s*+"[^"\n]*+"\s*+:')


def redact_files(
    redactor: Redactor,
    source: Path,
    output: Output,
    options: TableOptions,
    audit: Output | None,
    each_line: bool,
) -> None:
    """Write the source with placeholders. `options` name a table's fields, if it is one."""
    key = redactor.key.path if redactor.key else None
    _check_apart(source, output.path, audit.path if audit else None, key)
    if (options.fields or each_line) and is_document_source(source):
        raise UserError(f"{source} holds documents. Leave out --columns and --each-line.")
    if options.fields and each_line:
        raise UserError("each record is a document already. Leave out --each-line.")
    unread = Unread()
    with auditing(audit) as enter:
        redactor = replace(redactor, audit=enter)
        if source.is_dir():
            folder = OutputFolder(output.path, source, output.overwrite)
            _redact_folder(redactor, source, folder, options.encoding, unread)
        elif options.fields:
            _redact_table(redactor, source, output, replace(options, every_item=True))
        else:
            _redact_file(redactor, source, output, options.encoding, each_line)
    unread.check()


@contextmanager
def auditing(output: Output | None) -> Iterator[Audit | None]:
    """Yield a function that writes entries as JSON lines."""
    if output is None:
        yield None
        return
    output.check_suffix("JSON lines", ".jsonl", ".ndjson")
    with output.open() as stream:
        yield lambda entries: stream.write("".join(to_json(e) + "\n" for e in entries).encode())


def _check_apart(source: Path, output: Path, audit: Path | None, key: Path | None) -> None:
    if audit and is_inside(audit, output) and is_inside(output, audit):
        raise UserError("the audit and the result cannot be one file. Choose another name.")
    if key == STANDARD_STREAM or (key and key.exists() and not key.is_file()):
        raise UserError(f"{key}: a key is a file. Give it a name.")
    if key and any(path and is_inside(key, path) for path in (source, output, audit)):
        raise UserError(f"{key}: the key holds every name. Keep it apart from all the other files.")


class _Text:
    """A text file, read so that it can be written back byte for byte."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self.name = "standard input" if path == STANDARD_STREAM else str(path)
        self.encoding = encoding

    def line_blocks(self) -> Iterator[list[str]]:
        with open_unpacked(self.path) as stream:
            self.encoding = exact_encoding(self.encoding, stream.peek(4)[:4])
            for lines in exact_line_blocks(stream, self.name, self.encoding):
                check_is_text("".join(lines), self.name)
                yield lines

    def write(self, texts: Iterable[str], stream: BinaryIO, is_terminal: bool = False) -> None:
        texts = iter(texts)
        for first in texts:  # Reading it has settled the encoding.
            encoding = "utf-8" if is_terminal else self.encoding or "utf-8"
            # Only a document's text can hold a lone surrogate.
            errors = "backslashreplace" if encoding == "utf-8" else "strict"
            try:
                for part in codecs.iterencode(chain([first], texts), encoding, errors):
                    stream.write(part)
                    stream.flush()
            except UnicodeEncodeError:
                raise UserError(
                    f"{self.name}: {encoding} cannot spell a name or a type. Save it as UTF-8."
                ) from None


def _unless_records(text: _Text) -> Iterator[list[str]]:
    """Yield its lines. Records would be misread as raw text, and their names left in."""
    refusal = f"{text.name} holds records. Name the fields to redact, with --columns text=FIELD."
    if kind_of(text.path):
        raise UserError(refusal)
    opening = ""
    for lines in text.line_blocks():
        if len(opening) < 1000 and _JSON_OPENING.match(opening := opening + "".join(lines[:9])):
            raise UserError(refusal)
        yield lines


def _redact_file(
    redactor: Redactor, path: Path, output: Output, encoding: str | None, each_line: bool
) -> None:
    text = _Text(path, None if is_document(path) else encoding)
    # A text keeps its format, which only a file's name tells.
    suffixes = map(str.lower, path.suffixes) if path.is_file() else TEXT_SUFFIXES
    if not kind_of(path):
        output.check_suffix("plain text", ".txt", *(() if is_document(path) else suffixes))
    output.check(path)
    if each_line:
        results = _redacted_lines(redactor, _unless_records(text), str(path))
    else:
        results = _redacted_sections(redactor, _sections(text, encoding), str(path), path.name)
    with output.open() as stream:
        text.write(results, stream, output.is_terminal)


def _sections(text: _Text, encoding: str | None) -> Iterator[str]:
    if is_document(text.path):
        return iter([read_document(text.path, encoding)])
    return sections(chain.from_iterable(_unless_records(text)), _SECTION)


def _redacted_lines(redactor: Redactor, blocks: Iterable[list[str]], file: str) -> Iterator[str]:
    offset = 0
    for lines in blocks:
        places = []
        for line in lines:
            places.append({"file": file, "offset": offset})
            offset += len(line)
        yield "".join(redactor.texts(lines, places))


def _redacted_sections(
    redactor: Redactor, texts: Iterable[str], file: str, name: str
) -> Iterator[str]:
    """Yield the sections of one document. All are read before the first is finished."""
    repeats = Repeats(redactor.finder)
    # The file has no name, so not even a kill leaves it behind.
    with SpooledTemporaryFile(_IN_MEMORY, "w+", encoding="ascii") as spool:
        for text in texts:
            [hits] = redactor.finder.find(Views([text]), [0])
            repeats.add(0, text, hits)
            spool.write(json.dumps([text, hits]) + "\n")
        if _holds_name(redactor, repeats, [name], [0]):
            log.warning(f"{file}: the file's own name holds a name that is hidden.")
        spool.seek(0)
        placeholders = redactor.placeholders()
        offset = 0
        for text, rows in map(json.loads, spool):
            [hits] = repeats.completed(Views([text]), [0], [[Hit(*row) for row in rows]])
            result, hidden = placeholders.replaced(text, hits)
            redactor.record(hidden, offset, file=file)
            redactor.save_key()
            offset += len(text)
            yield result


def _holds_name(
    redactor: Redactor, repeats: Repeats, paths: Sequence[str], documents: Sequence[Hashable]
) -> list[str]:
    """Return the paths that mention a listed name, or one that is hidden in their file."""
    stems = [re.sub(r"(\.[A-Za-z]{2,4})+$", "", path) for path in paths]
    mentions = repeats.mentions(stems, documents)
    for index, hit in redactor.finder.rule_hits(Views(stems)):
        mentions[index].append(hit)

    def is_telling(stem: str, hit: Hit) -> bool:
        return hit.end - hit.start > 4 or not stem[hit.start].isdigit()  # Not a serial number.

    rows = zip(paths, stems, mentions, strict=True)
    return [path for path, stem, hits in rows if any(is_telling(stem, hit) for hit in hits)]


class _Note(NamedTuple):
    """A file of a folder that is short enough to be tagged along with others."""

    file: str
    text: _Text
    output: Output
    content: str


def _redact_folder(
    redactor: Redactor, source: Path, folder: OutputFolder, encoding: str | None, unread: Unread
) -> None:
    """Short files are tagged many at a time, and a long one a section at a time."""
    notes: list[_Note] = []
    telling_paths: list[str] = []
    size = written = 0
    for path in document_paths(source, encoding, unread):
        file = path_in(source, path)
        text = _Text(path, None if is_document(path) else encoding)
        output = folder.output_for(path, ".txt" if is_document(path) else "")
        results = None
        with unread.catching():
            if is_document(path) and Path(f"{path}.txt").exists():
                raise UserError(f"{path}: its text would take the place of {file}.txt. Rename one.")
            rest = _sections(text, encoding)
            opening = list(islice(rest, 2))
            if len(opening) > 1:
                redacted = _redacted_sections(redactor, chain(opening, rest), file, file)
                results = chain([next(redacted)], redacted)  # By now it has all been read.
            else:
                notes.append(_Note(file, text, output, "".join(opening)))
                size += 100 + len(notes[-1].content)
            written += 1
        if results:  # A file that cannot be written ends the command.
            with output.open() as stream:
                text.write(results, stream)
        if size > _SECTION:
            telling_paths += _redact_notes(redactor, notes)
            notes, size = [], 0
    telling_paths += _redact_notes(redactor, notes)

    for file in telling_paths[:_PATHS_SHOWN]:
        log.warning(f"{file}: the path holds a name that is hidden. Rename the copy.")
    if len(telling_paths) > _PATHS_SHOWN:
        log.warning(f"So do {count(len(telling_paths) - _PATHS_SHOWN, 'more path')}.")
    if earlier := folder.earlier_files():
        log.warning(
            f"The copy also holds {count(len(earlier), 'earlier file')}, which this command has "
            f"not redacted, such as {earlier[0]}. Check or remove what is old."
        )
    log.info(f"Redacted {count(written, 'file')}.")


def _redact_notes(redactor: Redactor, notes: Sequence[_Note]) -> list[str]:
    """Write each note's copy, and return the paths that hold a hidden name."""
    files = [note.file for note in notes]
    texts = [note.content for note in notes]
    found, repeats = hits_in(redactor.finder, texts)
    results = redactor.replaced(texts, found, [{"file": file} for file in files])
    for note, result in zip(notes, results, strict=True):
        with note.output.open() as stream:
            note.text.write([result], stream)
    return _holds_name(redactor, repeats, files, range(len(files)))


def _redact_table(redactor: Redactor, path: Path, output: Output, options: TableOptions) -> None:
    first = 1

    def work(block: Block) -> list[dict[Keys, str | None]]:
        nonlocal first
        changes = redactor.records(block, str(path), first)
        first += len(changes)
        return changes

    rewrite(path, output, options, None, work, threads=1)
    redactor.warn_of_other_fields(str(path))


def restore_files(key: Key, source: Path, output: Output, encoding: str | None) -> None:
    """Write a file, or each file of a folder, with the key's names in place of its placeholders."""
    unread = Unread()
    if not source.is_dir():
        _restore_file(key, source, output, encoding)
    else:
        folder = OutputFolder(output.path, source, output.overwrite)
        for path in file_paths(source, unread):
            target = folder.output_for(path)
            with unread.catching():
                _restore_file(key, path, target, encoding)
    key.warn_of_unknown()
    unread.check()


def _restore_file(key: Key, path: Path, output: Output, encoding: str | None) -> None:
    def work(block: Block) -> list[dict[Keys, str | None]]:
        return [
            {keys: new for keys, old in strings_in(record) if (new := key.restored(old)) != old}
            for record in block.text_records()
        ]

    if kind_of(path):  # A name may hold what JSON or CSV has to quote.
        rewrite(path, output, TableOptions([], encoding), None, work, threads=1)
        return
    suffixes = map(str.lower, path.suffixes) if path.is_file() else TEXT_SUFFIXES
    output.check_suffix("plain text", ".txt", *suffixes)
    output.check(path)
    text = _Text(path, encoding)
    with output.open() as stream:
        restored = (key.restored("".join(lines)) for lines in text.line_blocks())
        text.write(restored, stream, output.is_terminal)
