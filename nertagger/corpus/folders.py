"""Which files a path stands for: itself, or those of a folder or an archive."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from nertagger.corpus.download import how_to_get
from nertagger.corpus.findings import Kind, Severity, Source
from nertagger.corpus.formats.azure import azure_texts, is_azure
from nertagger.corpus.formats.brat import annotations_of, is_annotations
from nertagger.corpus.formats.tables import pair_files
from nertagger.corpus.tags import LABEL_FILE
from nertagger.errors import UserError, quote
from nertagger.io.compressed import SUFFIXES, unpacked_copy
from nertagger.io.files import open_input
from nertagger.io.workbook import first_sheet, is_workbook

SKIPPED = Kind(
    "skipped-file", Severity.NOTE, "Files that hold no labelled data", "They are skipped."
)

_NOT_DATA = re.compile(
    rf"(?i)(readme|licen[cs]e).*|.*\.(md|conf|py|ya?ml)|{LABEL_FILE}|dataset_infos?\.json"
    r"|typesystem\.xml|.*\.(dtd|xsd)|~\$.*"
)
# What labels of any format have, and a list of words does not: a tag, a bracket or a binary byte.
_MARK = re.compile(rb"\W(O\b|[BIESLUM]-)|[\[{<\0]")

OTHER_SHEETS = Kind(
    "other-sheets",
    Severity.WARNING,
    "Sheets after the first of a workbook",
    "They are skipped. To read one, save it as a separate file.",
)
FORMATTED_CELL = Kind(
    "formatted-cell",
    Severity.WARNING,
    "Cells that hold a date, a formatted number or an error",
    "They are read without their format. If they are tokens, format them as text and retype them.",
)


def sources_in(source: Source) -> Iterator[tuple[Source, Path | None]]:
    """Yield each file to read, with the file of its tags if those stand apart."""
    path = source.path
    if not path.exists():
        raise UserError(f"{path}: no such file or folder. {how_to_get(path) or 'Check the path.'}")
    if path.is_dir():
        yield from _folder(source)
    elif is_workbook(path):
        with _as_csv(source) as sheet:
            yield sheet, None
    elif path.suffix.lower() not in SUFFIXES:
        yield replace(source, path=annotations_of(path) or path), None
    elif source.name:
        raise UserError(f"{source.name}: is packed inside another file. Unpack that first.")
    else:
        with unpacked_copy(path) as copy:
            yield from sources_in(replace(source, path=copy, name=path))


@contextmanager
def unpacked_name(source: Source) -> Iterator[None]:
    """Make messages name the user's file, and not its unpacked copy."""
    try:
        yield
    except UserError as error:
        name = source.name or source.path
        message = str(error).replace(str(source.path), str(name))
        if is_workbook(name):
            message += " Only a workbook's first sheet is read."
        raise UserError(message) from None


def _folder(source: Source) -> Iterator[tuple[Source, Path | None]]:
    folder = source.path
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(folder).parts)
    ]
    candidates = (replace(source, path=file) for file in files)
    texts = {text for labels in filter(is_azure, candidates) for text in azure_texts(labels)}
    files = [file for file in files if file not in texts]
    is_brat = any(map(is_annotations, files))
    pairs = pair_files(files, source.options.encoding)
    folders_with_pairs = {file.parent for file in pairs}
    tag_files = set(pairs.values())
    is_only_member = bool(source.name) and len(files) == 1
    for file in files:
        name = source.name / file.relative_to(folder) if source.name else None
        member = replace(source, path=file, name=name)
        if file in pairs or is_annotations(file):
            yield member, pairs.get(file)
        elif file in tag_files:
            continue
        elif not is_brat and (is_only_member or _is_data(file, file.parent in folders_with_pairs)):
            yield from sources_in(member)
        elif not annotations_of(file) and file.name != LABEL_FILE:
            reason = "it has no .ann file" if is_brat else "not data"
            source.findings.add(SKIPPED, member.at(1), reason)


def _is_data(file: Path, beside_pairs: bool) -> bool:
    """Return whether a folder's file may hold labelled data.

    Of YAML, only Rasa's does. Beside pairs of files, a list of intents or of words does not.
    """
    with open_input(file) as stream:
        lines = stream.read(4096).splitlines()
    if file.suffix.lower() in (".yml", ".yaml"):
        return any(line.startswith(b"nlu:") for line in lines)
    may_have_labels = any(_MARK.search(line) for line in lines) or file.suffix.lower() in SUFFIXES
    return (
        bool(lines) and (may_have_labels or not beside_pairs) and not _NOT_DATA.fullmatch(file.name)
    )


@contextmanager
def _as_csv(source: Source) -> Iterator[Source]:
    """Yield a source that is a temporary CSV copy of a workbook's first sheet."""
    rows, formatted_cells, other_sheets = first_sheet(source.path)
    for title in other_sheets:
        source.findings.add(OTHER_SHEETS, source.at(1), quote(title))
    for number, description in formatted_cells:
        source.findings.add(FORMATTED_CELL, source.at(number), description)
    width = max(map(len, rows), default=0)
    with TemporaryDirectory() as folder:
        copy = Path(folder, "sheet.csv")
        with copy.open("w", encoding="utf-8", newline="") as stream:
            if width > 1:
                csv.writer(stream).writerows(row + [""] * (width - len(row)) for row in rows)
            else:  # These are lines of text, which quote marks would change.
                stream.writelines("".join(row) + "\n" for row in rows)
        options = source.options.model_copy(update={"encoding": None})
        yield replace(source, path=copy, name=source.name or source.path, options=options)
