"""An Excel workbook, whose first sheet is read as the same table in CSV."""

import csv
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime, time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nertagger.corpus.findings import Kind, Severity, Source
from nertagger.corpus.formats.layout import MAX_COLUMNS
from nertagger.errors import UserError, needs_extra, quote
from nertagger.io.compressed import MAX_UNPACKED, too_large
from nertagger.io.files import open_input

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

_MAX_ROWS = 2**20  # Excel's limit.
# openpyxl has no single exception for a damaged file. A fault in XML is a SyntaxError.
_DAMAGED = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(SyntaxError, LookupError, ValueError, TypeError, AttributeError, OverflowError),
)


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


@contextmanager
def as_csv(source: Source) -> Iterator[Source]:
    """Yield a source that is a temporary CSV copy of the first sheet that is not hidden."""
    rows = _first_sheet(source)
    width = max(map(len, rows), default=0)
    if width * len(rows) > MAX_UNPACKED:
        raise too_large(source.path)
    with TemporaryDirectory() as folder:
        copy = Path(folder, "sheet.csv")
        with copy.open("w", encoding="utf-8", newline="") as stream:
            if width > 1:
                csv.writer(stream).writerows(row + [""] * (width - len(row)) for row in rows)
            else:  # These are lines of text, which quote marks would change.
                stream.writelines("".join(row) + "\n" for row in rows)
        options = source.options.model_copy(update={"encoding": None})
        yield replace(source, path=copy, name=source.name or source.path, options=options)


def _first_sheet(source: Source) -> list[list[str]]:
    with needs_extra("excel"):
        from openpyxl import load_workbook

    try:
        # openpyxl warns of the styles and extensions that it does not read.
        with open_input(source.path) as file, warnings.catch_warnings(action="ignore"):
            # zipfile holds each member to the size that it declares.
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED:
                raise too_large(source.path)
            with closing(load_workbook(file, read_only=True, data_only=True)) as book:
                first, *others = (s for s in book.worksheets if s.sheet_state == "visible")
                for sheet in others:
                    if any(map(any, sheet.iter_rows(max_row=20, max_col=20, values_only=True))):
                        source.findings.add(OTHER_SHEETS, source.at(1), quote(sheet.title))
                return list(_rows(first, source))
    except _DAMAGED as error:
        raise UserError(
            f"{source.path}: cannot be read as a workbook ({error}). Save it again as .xlsx "
            "without a password, or as CSV."
        ) from None


def _rows(sheet: Any, source: Source) -> Iterator[list[str]]:
    """Yield the rows without empty cells at their ends, within the limits on size."""
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs declare a wrong size.
    size = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        row = [unescape(_text(cell, number, source)) for cell in cells]
        # One stored string may fill any number of cells.
        size += len(row) + sum(len(text.encode()) for text in row)
        while row and not row[-1]:
            row.pop()
        if size > MAX_UNPACKED or number > _MAX_ROWS:
            raise too_large(source.path)
        if len(row) > MAX_COLUMNS:
            raise UserError(f"{source.at(number)}: over the limit of {MAX_COLUMNS:,} columns.")
        yield row


def _text(cell: Any, number: int, source: Source) -> str:
    value = cell.value
    if cell.data_type == "e":  # What Excel makes of a token such as `-like` or `=)`.
        source.findings.add(FORMATTED_CELL, source.at(number), f"{cell.coordinate} is {value}")
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    if cell.number_format not in ("General", "@", "0"):
        source.findings.add(FORMATTED_CELL, source.at(number), f"{cell.coordinate} is {text}")
    return text
