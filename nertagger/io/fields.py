"""Finding a record's texts by a field's name, or by a path such as `message.body`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from nertagger.errors import UserError, excerpt, quote

Keys = tuple[str | int, ...]
"""The keys and list positions that lead from a record to one of its values."""

MISSING = object()
"""In place of a value, where an object lacks the key."""


def find(value: Any, field: str, every_item: bool, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yield what the path `field` leads to. A null on the way leads to nothing.

    A number picks an item of a list. Without one, the path needs `every_item` to go on.
    """
    if isinstance(value, list):
        position, _, rest = field.partition(".")
        if position.isdecimal():
            if int(position) < len(value):
                yield from find(value[int(position)], rest, every_item, (*keys, int(position)))
        elif every_item:
            for index, item in enumerate(value):
                yield from find(item, field, every_item, (*keys, index))
        elif value:
            first = f"{dotted(keys)}.0.{field}".rstrip(".")
            raise UserError(
                f"{quote(dotted(keys))} holds a list, and one text of each record is tagged. "
                f"Name an item, as in --columns text={first}."
            )
    elif not field:
        yield keys, value
    elif isinstance(value, dict):
        if step := first_key(value, field):
            key, rest = step
            yield from find(value[key], rest, every_item, (*keys, key))
        else:
            yield keys, MISSING
    elif not is_null(value):
        raise UserError(
            f"{quote(dotted(keys))} holds {excerpt(value, 'a plain value')}, not an object with "
            f"{quote(field)}."
        )


def first_key(names: Iterable[str], field: str) -> tuple[str, str] | None:
    """Return the name that the path begins with, and the rest of the path.

    A name may hold full stops itself, so the longest is taken.
    """
    parts = field.split(".")
    for length in range(len(parts), 0, -1):
        if (key := matching_key(names, ".".join(parts[:length]))) is not None:
            return key, ".".join(parts[length:])
    return None


def matching_key(names: Iterable[str], wanted: str) -> str | None:
    """Return `wanted`, or else the one name that differs only in letter case and outer spaces."""
    if wanted in names:
        return wanted
    alike = [name for name in names if folded(name) == folded(wanted)]
    if len(alike) > 1:
        raise UserError(f"{quote(wanted)} could be any of {quote(alike)}. Spell it as one of them.")
    return alike[0] if alike else None


def check_distinct(names: Iterable[str], path: Path) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        name = excerpt(repeated[0], "of one another")
        raise UserError(f"{path}: two columns have the name {name}. Rename one.")


def strings_in(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, str]]:
    """Yield every string in a record, at any depth."""
    if isinstance(value, str):
        yield keys, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings_in(item, (*keys, key))


def field_names(record: dict[str, Any], depth: int = 4) -> Iterator[str]:
    """Yield the paths that a record has, for a message. A list is shown by its first item."""
    for key, value in record.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            value = {"0": value[0]}
        if isinstance(value, dict) and value and depth:
            yield from (f"{key}.{name}" for name in field_names(value, depth - 1))
        else:
            yield key


def is_null(value: object) -> bool:
    """Return whether the value is None, or the NaN that pandas writes for it."""
    return value is None or value != value


def folded(name: str) -> str:
    """Return the name without letter case and outer spaces, for comparing."""
    return name.strip().casefold()


def dotted(keys: Keys) -> str:
    return ".".join(map(str, keys))
