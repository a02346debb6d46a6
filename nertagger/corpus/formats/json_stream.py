"""The items of a JSON file, one at a time: JSON lines, or an array laid out in any way."""

import json
import re
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from nertagger.corpus.example import Location
from nertagger.corpus.findings import Source
from nertagger.errors import UserError
from nertagger.io.files import MAX_LINE, decode_blocks, open_input

Item = tuple[Any, Location]

# Outside an array, a bracket opens one, unless it opens a pair such as ["text", {...}].
_OUTSIDE = re.compile(r'[\s,\ufeff]*+(\[(?=\s*+[^\s"]))?\s*+')
_INSIDE = re.compile(r"[\s,]*+(\])?")


def read_json(source: Source) -> Iterator[Item]:
    """Only one item is held at a time, so an array on one line may be of any size."""
    decoder = json.JSONDecoder()
    with open_input(source.path) as stream:
        blocks = decode_blocks(stream, str(source.path), source.options.encoding)
        text, at, line, number, inside, ended = "", 0, 1, 0, False, False
        while at < len(text) or not ended:
            gap = (_INSIDE if inside else _OUTSIDE).match(text, at)
            assert gap
            at, line = gap.end(), line + gap[0].count("\n")
            if gap[1]:
                inside = not inside
                continue
            location = source.at(line, number + 1 if inside else 0)
            try:
                item, end = decoder.raw_decode(text, at)
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated") or error.pos > len(text) - 10
                if ended and at == len(text):
                    break
                end = text.find("\n", at)
                if ended or not (unfinished or (end < 0 and not inside)):
                    # Only in JSON lines is it plain where the next item begins.
                    alone = not inside and text[at + 1 : end].strip()
                    where = source.at(line + text.count("\n", at, error.pos))
                    with source.item(location) if alone else nullcontext():
                        raise UserError(f"{where}: not valid JSON: {error.msg}.") from None
                    at = len(text) if end < 0 else end
                    continue
                _check_size(text[at:], location)
                # Reading as much again each time keeps the repeated attempts linear.
                text, at, wanted = text[at:], 0, 2 * (len(text) - at)
                while len(text) <= wanted and not ended:
                    block = next(blocks, None)
                    text, ended = text + (block or ""), block is None
                continue
            except (RecursionError, ValueError):
                raise UserError(
                    f"{location}: nested too deeply, or a number is too long."
                ) from None
            _check_size(text[at:end], location)
            yield item, location
            at, line, number = end, line + text.count("\n", at, end), number + 1
    if inside:
        raise UserError(
            f"{source.at(line)}: the JSON array is never closed. Is the file cut short?"
        )


def _check_size(record: str, location: Location) -> None:
    if 4 * len(record) > MAX_LINE and len(record.encode(errors="replace")) > MAX_LINE:
        raise UserError(f"{location}: the record is over the limit of 16 MB. Split its text.")
