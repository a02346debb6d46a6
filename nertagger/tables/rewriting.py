"""From a file of records to another, with what a model makes of their texts."""

import logging
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from nertagger.errors import UserError, quote
from nertagger.files import STANDARD_STREAM, on_disk
from nertagger.inference.chunks import Texts
from nertagger.inference.threads import side_by_side
from nertagger.outputs import Output
from nertagger.tables.reading import KINDS, Block, TableOptions, kind_of, read_blocks
from nertagger.tables.writing import (
    Values,
    write_csv,
    write_json_array,
    write_json_lines,
    write_parquet,
)

log = logging.getLogger(__name__)


def rewrite(
    path: Path,
    out: Output,
    options: TableOptions,
    added: str | None,
    work: Callable[[Texts], Values],
    threads: int,
) -> None:
    """Put what `work` makes of the texts under the key `added`, or else in their place.

    Only the latter takes several texts of a record, which are then one document.
    """
    given = kind_of(path) or "jsonl"
    kind = KINDS.get(out.suffix) or (given if given == "csv" else "jsonl")
    if out.suffix not in KINDS and not out.is_stream:
        raise UserError(f"{out.path}: end its name in .jsonl, .json, .csv, .tsv or .parquet.")
    out.check(path)
    keeps_suffix = out.suffix not in KINDS or out.suffix in map(str.lower, path.suffixes)

    def worked(block: Block) -> tuple[Block, Values]:
        if added in block.names():
            raise UserError(
                f"{path}: already has a field {quote(added)}. Name another for the result, as in "
                f"--columns text={options.fields[0]},entities=found."
            )
        several = len(block.texts) > len(block.rows)
        records = [row for row, _ in block.locations] if several else None
        return block, work(Texts(block.texts, documents=records))

    # Columns have to be known before the first row, so JSON is then read twice.
    with (
        on_disk(path) if kind != "jsonl" else nullcontext(path) as source,
        out.open() as stream,
    ):

        def read_again() -> Iterator[Block]:
            return read_blocks(source, replace(options, quiet=True))

        blocks = read_blocks(source, options)
        ahead = source != STANDARD_STREAM and source.is_file()
        results = side_by_side(worked, blocks, threads) if ahead else map(worked, blocks)
        first = [*islice(results, 1)]
        results = chain(first, results)
        if not added and any("entities" in block.names() for block, _ in first):
            log.warning(f"{path}: its field 'entities' is kept, with any names that it holds.")
        array = any(block.array for block, _ in first) or not keeps_suffix
        if kind == "jsonl" and array and out.suffix not in (".jsonl", ".ndjson"):
            write_json_array(results, added, stream)
        elif kind == "jsonl":
            write_json_lines(results, added, stream)
        elif kind == "parquet":
            write_parquet(results, added, stream, read_again)
        else:
            every = read_again() if given == "jsonl" else (block for block, _ in first)
            titles = [*dict.fromkeys(name for block in every for name in block.names())]
            separator = None if keeps_suffix else "\t" if out.suffix == ".tsv" else ","
            write_csv(results, added, stream, titles, separator)
