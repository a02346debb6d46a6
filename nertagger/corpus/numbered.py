"""Tags that are numbers. Copies of one corpus number them differently, so nothing is guessed."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from nertagger.corpus.sentence import Place
from nertagger.corpus.source import Source
from nertagger.errors import UserError, quote
from nertagger.files import read_text

LABEL_FILE = "label.json"


def name_numbers(numbers: Mapping[str, Place], source: Source) -> dict[str, str]:
    """The name of each number, given where each first stands."""
    beside = source.path.with_name(LABEL_FILE)
    beside = beside if beside.is_file() else (source.name or source.path).with_name(LABEL_FILE)
    if source.options.label_names:
        names = {str(n): name for n, name in enumerate(source.options.label_names)}
    elif beside.is_file():
        names = _read_names(beside)
    else:
        raise UserError(
            f"{next(iter(numbers.values()))}: the tags are numbers. Give their names in order with "
            f"--label-names O,B-PER,..., data.label_names in a config, or a {LABEL_FILE} beside "
            "the file."
        )
    for number, place in numbers.items():
        if number not in names:
            raise UserError(
                f"{place}: tag {quote(number)} is not among the {len(names)} label names. Give a "
                "name for every number, from 0 up."
            )
    return {number: names[number] for number in numbers}


def _read_names(path: Path) -> dict[str, str]:
    try:
        names = TypeAdapter(list[str] | dict[str, int] | dict[int, str]).validate_json(
            read_text(path)
        )
    except ValidationError:
        raise UserError(f'{path}: expected a list of tag names, or {{"O": 0, ...}}.') from None
    pairs = enumerate(names) if isinstance(names, list) else names.items()
    numbered = dict((str(a), str(b)) if isinstance(a, int) else (str(b), str(a)) for a, b in pairs)
    if len(numbered) < len(names):
        raise UserError(f"{path}: two names have the same number. Give each its own.")
    return numbered
