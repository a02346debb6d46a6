"""Reading the first sheet of an Excel workbook as rows of text."""

import warnings
import zipfile
import zlib
from contextlib import closing
from datetime import datetime, time
from pathlib import Path
from typing import Any, NamedTuple

from nertagger.errors import UserError, needs_extra
from nertagger.io.compressed import MAX_UNPACKED, too_large
from nertagger.io.files import open_input
from nertagger.io.limits import MAX_COLUMNS

SUFFIXES = ".xlsx", ".xlsm"

_MAX_ROWS = 2**20  # Excel's limit.
# openpyxl has no single exception for a damaged file. A fault in XML is a SyntaxError.
_DAMAGED = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(SyntaxError, LookupError, ValueError, TypeError, AttributeError, OverflowError),
)


class Sheet(NamedTuple):
    rows: list[list[str]]
    """Without the empty cells at their ends."""
    formatted_cells: list[tuple[int, str]]
    """The row and a description of each date, formatted number or error, as it was read."""
    other_sheets: list[str]
    """The titles of the visible sheets that hold something, and were not read."""


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def first_sheet(path: Path) -> Sheet:
    """Return the first sheet that is not hidden."""
    with needs_extra("excel"):
        from openpyxl import load_workbook

    try:
        # openpyxl warns of the styles and extensions that it does not read.
        with open_input(path) as file, warnings.catch_warnings(action="ignore"):
            # zipfile holds each member to the size that it declares.
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED:
                raise too_large(path)
            with closing(load_workbook(file, read_only=True, data_only=True)) as book:
                first, *others = (s for s in book.worksheets if s.sheet_state == "visible")
                rows, formatted_cells = _rows(first, path)
                return Sheet(rows, formatted_cells, [s.title for s in others if _is_used(s)])
    except _DAMAGED as error:
        raise UserError(
            f"{path}: cannot be read as a workbook ({error}). Save it again as .xlsx without a "
            "password, or as CSV."
        ) from None


def _is_used(sheet: Any) -> bool:
    return any(map(any, sheet.iter_rows(max_row=20, max_col=20, values_only=True)))


def _rows(sheet: Any, path: Path) -> tuple[list[list[str]], list[tuple[int, str]]]:
    """Return a sheet's rows and its formatted cells, within the limits on size."""
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs declare a wrong size.
    rows = []
    formatted_cells = []
    size = width = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        row = [unescape(_text(cell.value)) for cell in cells]
        for cell, text in zip(cells, row, strict=True):
            if _is_formatted(cell):
                formatted_cells.append((number, f"{cell.coordinate} is {text}"))
        # One stored string may fill any number of cells.
        size += len(row) + sum(len(text.encode()) for text in row)
        while row and not row[-1]:
            row.pop()
        if len(row) > MAX_COLUMNS:
            raise UserError(f"{path}, line {number}: over the limit of {MAX_COLUMNS:,} columns.")
        width = max(width, len(row))
        if max(size, width * number) > MAX_UNPACKED or number > _MAX_ROWS:
            raise too_large(path)
        rows.append(row)
    return rows, formatted_cells


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _is_formatted(cell: Any) -> bool:
    if cell.data_type == "e":  # What Excel makes of a token such as `-like` or `=)`.
        return True
    if cell.value is None or isinstance(cell.value, str | bool):
        return False
    return cell.number_format not in ("General", "@", "0")
