"""Reading a user's names: a list, a file with one on each line, or a table."""

import logging
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from pathlib import Path

import regex

from nertagger.errors import UserError, count, quote
from nertagger.io.delimited import HEADER_ROWS, has_quoted_cells, read_rows, sniff
from nertagger.io.files import read_lines
from nertagger.io.limits import MAX_TYPES
from nertagger.text.names import MAX_NAME

log = logging.getLogger(__name__)

_NAME_TITLE = regex.compile(r"(?i)(?:full[ _-]?)?names?")
_OTHER_NAME_TITLE = regex.compile(r"(?i)text|term|entity|pattern")
_TYPE_TITLE = regex.compile(r"(?i)(?:entity[ _-]?)?(?:types?|labels?|category|class|tag)")


def read_names(given: list[str] | str, folder: Path, never: Container[str] = ()) -> list[str]:
    """Return the names of a list, or of the file that a string names, with single spaces.

    A file may be somebody else's, so the names that are `never` entities are taken out of it.
    """
    if not isinstance(given, str):
        return list(filter(None, map(_checked, given)))
    path, lines = _lines_of(given, folder, "If it is a name, put it in [brackets].")
    if lines and path.suffix.lower() in (".csv", ".tsv"):
        lines = _column_of_names(lines, path)
    if not lines:
        log.warning(f"{path} holds no name.")
    return [name for name in map(_checked, lines) if name and name not in never]


def read_typed_names(
    file: str, folder: Path, never: Container[str]
) -> tuple[dict[str, list[str]], list[str]]:
    """Return each type's names from a table of both, and the names that have several types."""
    path, lines = _lines_of(file, folder, "To list names here, write `always: {TYPE: [NAME]}`.")
    rows = _types_and_names(lines, path)
    spellings = Counter(label for label, _ in rows)
    usual = {label.casefold(): label for label, _ in reversed(spellings.most_common())}
    if len(usual) > MAX_TYPES:
        raise UserError(f"{path}: over the limit of {MAX_TYPES} types. Is one column the types?")
    types_of: defaultdict[str, set[str]] = defaultdict(set)
    for label, name in rows:
        if name not in never:
            types_of[name].add(usual[label.casefold()])

    always: dict[str, list[str]] = {label: [] for label in sorted(usual.values())}
    ambiguous: list[str] = []
    for name, (label, *other_labels) in types_of.items():
        (ambiguous if other_labels else always[label]).append(name)
    if ambiguous:
        log.warning(
            f"{path} gives several types to {count(len(ambiguous), 'name')}, such as "
            f"{quote(ambiguous[0])}. Those count as `unsure`."
        )
    return always, ambiguous


def _lines_of(file: str, folder: Path, advice: str) -> tuple[Path, list[str]]:
    path = folder / Path(file).expanduser()
    if not path.is_file():
        raise UserError(f"{quote(file)} is no file. {advice}")
    return path, [line for _, line in read_lines(path) if line.strip()]


def _checked(name: str) -> str:
    if len(name) > MAX_NAME or "\t" in name.strip():
        raise UserError(
            f"{quote(name)} has a tab, or is over the limit of {MAX_NAME} characters for a name."
        )
    return " ".join(name.split())


def _titled(cells: Sequence[str], title: regex.Pattern[str]) -> list[int]:
    return [number for number, cell in enumerate(cells) if title.fullmatch(cell.strip())]


def _table(lines: list[str], title: regex.Pattern[str]) -> tuple[list[str], list[list[str] | None]]:
    """Return the header that has such a title, if any, and the rows. A broken row is None."""

    def find_header(rows: list[list[str]]) -> int | None:
        return next((index for index, row in enumerate(rows[:5]) if _titled(row, title)), None)

    dialect = max(sniff(lines[:HEADER_ROWS], find_header), key=lambda found: found.on_most_lines)
    dialect = dialect._replace(quoted=has_quoted_cells(lambda: lines, dialect))
    rows = list(read_rows(iter(lines[dialect.header_index or 0 :]), dialect))
    header = [] if dialect.header_index is None else rows.pop(0).cells
    return header, [None if row.fault else row.cells for row in rows]


def _column_of_names(lines: list[str], path: Path) -> list[str]:
    """Return a table's only column, or the one that its header calls `name`."""
    header, rows = _table(lines, _NAME_TITLE)
    columns = _titled(header, _NAME_TITLE) or [0]
    if any(row is None or any(row[len(header) or 1 :]) for row in rows):
        raise UserError(
            f"{path} has several columns, or a broken row. Call the column of names `name` in a "
            "header, and put quotes around a name with a comma. Or save it as .txt, with a name on "
            "each line."
        )
    return [cell for row in rows for number, cell in enumerate(row or ()) if number in columns]


def _types_and_names(lines: list[str], path: Path) -> list[tuple[str, str]]:
    header, rows = _table(lines, _TYPE_TITLE) if lines else ([], [])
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

    if not header:
        type_column = min((0, 1), key=unlikeness_to_types)
        return type_column, 1 - type_column
    type_column = _titled(header, _TYPE_TITLE)[0]
    others = [number for number, title in enumerate(header) if title and number != type_column]
    named = _titled(header, _NAME_TITLE) or _titled(header, _OTHER_NAME_TITLE) or others
    if len(named) != 1:
        raise UserError(f"{path}: call one column `name` in the header, for the names.")
    return type_column, named[0]
