"""Reading a user's names: a list, a file with one on each line, or a table."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import regex

from nertagger.errors import UserError, quote
from nertagger.io.delimited import HEADER_ROWS, has_quoted_cells, read_rows, sniff
from nertagger.io.files import WrongEncoding, read_lines
from nertagger.io.limits import MAX_TYPES
from nertagger.text.characters import normalize
from nertagger.text.names import MAX_NAME

log = logging.getLogger(__name__)

_NAME_TITLE = regex.compile(r"(?i)(?:full[ _-]?)?names?")
_ANY_NAME_TITLE = regex.compile(rf"(?i){_NAME_TITLE.pattern}|text|term|entity|pattern")
_TYPE_TITLE = regex.compile(r"(?i)(?:entity[ _-]?)?(?:types?|labels?|category|class|tag)")
_TITLE_ROWS = 5

Rows = list[list[str]]


def read_names(given: list[str] | str, folder: Path) -> list[str]:
    """Return the names of a list, or of the file that a string names, with single spaces."""
    if isinstance(given, str):
        path, given = _lines_of(given, folder, "If it is a name, put it in [brackets].")
        if given and path.suffix.lower() in (".csv", ".tsv"):
            given = _column_of_names(given, path)
        if not given:
            log.warning(f"{path} holds no name.")
    return list(filter(None, map(_checked, given)))


def read_typed_names(file: str, folder: Path) -> dict[str, list[str]]:
    """Return each type's names, from a table of both. A type takes its commonest spelling."""
    path, lines = _lines_of(file, folder, "To list names here, write `always: {TYPE: [NAME]}`.")
    pairs = _types_and_names(lines, path)
    spellings = Counter(label for label, _ in pairs)
    usual = {_folded(label): label for label, _ in reversed(spellings.most_common())}
    if len(usual) > MAX_TYPES:
        raise UserError(f"{path}: over the limit of {MAX_TYPES} types. Is one column the types?")
    names: dict[str, list[str]] = {label: [] for label in sorted(usual.values())}
    for label, name in pairs:
        names[usual[_folded(label)]].append(name)
    return names


def _folded(cell: str) -> str:
    return normalize("NFKC", cell).strip().casefold()


def _lines_of(file: str, folder: Path, advice: str) -> tuple[Path, list[str]]:
    path = folder / Path(file).expanduser()
    if not path.is_file():
        raise UserError(f"{quote(file)} is no file. {advice}")
    try:
        return path, [line + "\n" for _, line in read_lines(path) if line.strip()]
    except WrongEncoding as error:  # Rules have no key for an encoding.
        raise UserError(
            f"{path}, line {error.line}: a file of names must be UTF-8 text. Save it so."
        ) from None


def _checked(name: str) -> str:
    name = name.strip()
    if len(name) > MAX_NAME or "\t" in name:
        raise UserError(
            f"{quote(name)} has a tab, or is over the limit of {MAX_NAME} characters for a name."
        )
    return " ".join(name.split())


def _titled(cells: Sequence[str], title: regex.Pattern[str]) -> list[int]:
    return [number for number, cell in enumerate(cells) if title.fullmatch(cell.strip())]


def _table(
    lines: list[str], find_header: Callable[[Rows], int | None]
) -> tuple[list[str], list[list[str] | None]]:
    """Return the header, if there is one, and the rows after it. A broken row is None."""
    dialect = max(sniff(lines[:HEADER_ROWS], find_header), key=lambda found: found.on_most_lines)
    dialect = dialect._replace(quoted=has_quoted_cells(lambda: lines, dialect))
    rows = list(read_rows(iter(lines[dialect.header_index or 0 :]), dialect))
    header = [] if dialect.header_index is None else rows.pop(0).cells
    return header, [None if row.fault else row.cells for row in rows]


def _header_of_names(rows: Rows) -> int | None:
    titled = (index for index, row in enumerate(rows[:_TITLE_ROWS]) if _titled(row, _NAME_TITLE))
    return next(titled, None)


def _header_of_types(rows: Rows) -> int | None:
    """Return the index of the first row of several cells, if it has a title that is no type."""
    first = next((n for n, row in enumerate(rows) if sum(map(bool, row)) > 1), None)
    if first is None:
        return None
    row = rows[first]
    titles = {_folded(row[n]) for n in _titled(row, _TYPE_TITLE) + _titled(row, _ANY_NAME_TITLE)}
    below = {_folded(cell) for later in rows[first + 1 :] for cell in later}
    return first if titles - below else None


def _column_of_names(lines: list[str], path: Path) -> list[str]:
    """Return a table's only column, or the one that its header calls `name`."""
    header, rows = _table(lines, _header_of_names)
    columns = _titled(header, _NAME_TITLE) or [0]
    if any(row is None or any(row[len(header) or 1 :]) for row in rows):
        raise UserError(
            f"{path} has several columns, or a broken row. Call the column of names `name` in a "
            "header, and put quotes around a name with a comma. Or save it as .txt, with a name on "
            "each line."
        )
    return [cell for row in rows for number, cell in enumerate(row or ()) if number in columns]


def _types_and_names(lines: list[str], path: Path) -> list[tuple[str, str]]:
    header, rows = _table(lines, _header_of_types) if lines else ([], [])
    width = len(header) or 2
    filled = [row for row in rows if row is None or any(map(str.strip, row))]
    cells = [[cell.strip() for cell in [*row, *[""] * width]] for row in filled if row]
    if len(cells) < len(filled) or not cells or any(any(row[width:]) for row in cells):
        raise UserError(
            f"{path} is not a table of types and names. Give it those two columns, or call them "
            "`type` and `name` in a header. Put quotes around a name that holds the separator."
        )
    type_column, name_column = _columns(header, cells, path)
    pairs = [(row[type_column], _checked(row[name_column])) for row in cells]
    if lacking := next((pair for pair in pairs if not all(pair)), None):
        raise UserError(
            f"{path}: the row of {quote(''.join(lacking))} lacks a type or a name. A plain list of "
            "names goes under its type, as in `always: {TYPE: FILE}`."
        )
    return pairs


def _columns(header: list[str], rows: list[list[str]], path: Path) -> tuple[int, int]:
    """Return the numbers of the columns of types and of names."""

    def unlikeness_to_types(column: int) -> tuple[int, bool]:
        values = {row[column] for row in rows}
        return len({value.casefold() for value in values}), not all(map(str.isupper, values))

    columns = [number for number, title in enumerate(header or ["a", "b"]) if title.strip()]
    named = _titled(header, _NAME_TITLE) or _titled(header, _ANY_NAME_TITLE)
    typed = _titled(header, _TYPE_TITLE) or [number for number in columns if number not in named]
    type_column = min(typed, key=unlikeness_to_types, default=None)
    named = named or [number for number in columns if number != type_column]
    if type_column is None or len(named) != 1 or (len(typed) > 1 and len(columns) > 2):
        raise UserError(f"{path}: in the header, call one column `name` and one `type`.")
    return type_column, named[0]
