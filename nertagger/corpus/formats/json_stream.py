"""The records of a JSON file, one at a time: JSON lines, or an array laid out in any way."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from nertagger.corpus.sentence import Place
from nertagger.corpus.source import Source
from nertagger.errors import UserError, quote
from nertagger.files import MAX_LINE, decode_blocks, open_input

Record = tuple[dict[str, Any], Place]
Shape = TypeVar("Shape", bound=BaseModel)

_BETWEEN = re.compile(r"[\s,\[\]\ufeff]*")


def read_records(source: Source) -> Iterator[Record]:
    """Only one record is held at a time, so an array on one line may be of any size."""
    decoder = json.JSONDecoder()
    with open_input(source.path) as stream:
        blocks = decode_blocks(stream, str(source.path), source.options.encoding)
        text, at, line, number, depth, ended = "", 0, 1, 0, 0, False
        while at < len(text) or not ended:
            gap = _BETWEEN.match(text, at)
            assert gap
            line += gap[0].count("\n")
            depth += gap[0].count("[") - gap[0].count("]")
            at, place = gap.end(), source.at(line, number + 1 if depth > 0 else 0)
            try:
                record, end = decoder.raw_decode(text, at)
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated") or error.pos > len(text) - 10
                if ended and at == len(text):
                    break
                if ended or not unfinished:
                    where = source.at(line + text.count("\n", at, error.pos))
                    raise UserError(f"{where}: not valid JSON: {error.msg}.") from None
                _check_size(text[at:], place)
                # Reading as much again each time keeps the repeated attempts linear.
                text, at, wanted = text[at:], 0, 2 * (len(text) - at)
                while len(text) <= wanted and not ended:
                    block = next(blocks, None)
                    text, ended = text + (block or ""), block is None
                continue
            except (RecursionError, ValueError):
                raise UserError(f"{place}: nested too deeply, or a number is too long.") from None
            _check_size(text[at:end], place)
            if not isinstance(record, dict):
                raise UserError(f"{place}: expected a record in braces, not {quote(record)}.")
            yield record, place
            at, line, number = end, line + text.count("\n", at, end), number + 1
    if depth > 0:
        raise UserError(
            f"{source.at(line)}: the JSON array is never closed. Is the file cut short?"
        )


def parse(shape: type[Shape], value: object, place: Place) -> Shape:
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        fault = error.errors()[0]
        path = ".".join(map(str, fault["loc"]))
        found = "" if fault["type"] == "missing" else f", not {quote(fault['input'])}"
        raise UserError(
            f"{place}: {path}: {fault['msg'].lower()}{found}. Mend the record, or name the "
            "file's format with --format, or data.format in a config."
        ) from None


def _check_size(record: str, place: Place) -> None:
    if 4 * len(record) > MAX_LINE and len(record.encode(errors="replace")) > MAX_LINE:
        raise UserError(f"{place}: the record is over the limit of 16 MB. Split its text.")
