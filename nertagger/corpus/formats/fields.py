"""Finding a record's fields, under whatever names its tool gave them."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from importlib.resources import files
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, StringConstraints, ValidationError

from nertagger.corpus.example import Location
from nertagger.errors import UserError, quote

Fields = dict[str, Any]
Item = tuple[Any, Location]
"""What a container holds: a record in any shape, a list, or a line of text."""
Record = tuple[Fields, Location]
Named = Mapping[str, int | str]
"""The key or column that the user gave for each role, with `--columns`."""
Shape = TypeVar("Shape", bound=BaseModel)
# The constraint makes pydantic refuse half of a surrogate pair, which no file could hold.
Text = Annotated[str, StringConstraints(min_length=0)]

SYNONYMS: dict[str, list[str]] = tomllib.loads((files(__package__) / "fields.toml").read_text())
NOT_A_LITERAL = SyntaxError, ValueError, TypeError, RecursionError, MemoryError

_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++""")
# NumPy prints a list without commas, and Python would join its strings into one.
_NUMPY = re.compile(rf"\[(?:\s*+(?:{_ITEM.pattern}))++\s*+\]")
# It also wraps scalars, as in `np.int64(1)`, and puts no comma between dictionaries.
_NUMPY_EXTRAS = re.compile(rf"({_ITEM.pattern})|np\.\w+\(({_ITEM.pattern})\)|\}}\s++\{{")


def key_of(
    fields: Fields, role: str, named: Named, fits: Callable[[Any], object] = lambda value: True
) -> str | None:
    """Return the key that the user named for a role, or else the likeliest whose value `fits`."""
    keys = keys_for(tuple(fields), role, named.get(role))
    return next((key for key in keys if role in named or fits(fields[key])), None)


@lru_cache(1024)
def keys_for(keys: tuple[str, ...], role: str, named: int | str | None = None) -> list[str]:
    """Return those of a record's keys that may have a role, the likeliest first."""
    by_folded = {_fold(key): key for key in reversed(keys)}
    if named in keys:
        return [str(named)]
    names = SYNONYMS.get(role, []) if named is None else [str(named)]
    return [by_folded[name] for name in map(_fold, names) if name in by_folded]


def _fold(key: str) -> str:
    return re.sub(r"[\s_-]", "", key.lower())


def parse_cell(cell: Any) -> Any:
    """Return the list or mapping that a cell spells in JSON, Python or NumPy, or else the cell."""
    if not isinstance(cell, str) or (text := cell.strip())[:1] not in ("[", "{"):
        return cell
    with suppress(*NOT_A_LITERAL):
        return json.loads(text)
    with suppress(*NOT_A_LITERAL):
        commas = f"[{','.join(_ITEM.findall(text))}]" if _NUMPY.fullmatch(text) else text
        return literal(_NUMPY_EXTRAS.sub(lambda match: match[1] or match[2] or "}, {", commas))
    return cell


def literal(source: str | ast.expr) -> Any:
    """Return the value of a Python literal, in the types that JSON has. Nothing is run."""
    with warnings.catch_warnings(action="ignore"):  # Of escapes such as `\d`.
        return json.loads(json.dumps(ast.literal_eval(source)))


def parse(shape: type[Shape], value: object, location: Location) -> Shape:
    """Return the value as a pydantic model. A misfit becomes a message that names its place."""
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        fault = error.errors()[0]
        path = ".".join(map(str, fault["loc"]))
        found = "" if fault["type"] == "missing" else f", not {quote(fault['input'])}"
        raise UserError(
            f"{location}: {path}: {fault['msg'].lower()}{found}. Mend the record, or name the "
            "file's format with --format, or data.format in a config."
        ) from None
