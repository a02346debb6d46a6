"""Reading a Parquet file as a stream. A small file can unpack to any size, so it is measured."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nertagger.errors import UserError, needs_extra
from nertagger.io import compressed
from nertagger.io.fields import check_distinct

_BATCH_ROWS = 2048


def read_parquet(path: Path, *, kept_in_memory: bool = False) -> Iterator[Any]:
    """Yield a file's rows as Arrow batches. A file without rows gives one empty batch.

    The limit on size holds for each batch, or for all together if they are `kept_in_memory`.
    """
    with needs_extra("parquet"):
        import pyarrow as pa
        from pyarrow import parquet

    with compressed.open_unpacked(path) as stream:
        try:
            file = parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            schema = file.schema_arrow
            check_distinct(schema.names, path)
            for parts in _parts(file, path, kept_in_memory):
                table = pa.Table.from_batches(parts, schema).combine_chunks()
                yield from table.to_batches() or [pa.RecordBatch.from_pylist([], schema)]
        except (pa.ArrowException, OSError, ValueError) as error:
            raise damaged(path, error) from None


def damaged(path: Path, error: Exception) -> UserError:
    return UserError(f"{path}: a damaged Parquet file, or not a whole one ({error}).")


def _parts(file: Any, path: Path, kept_in_memory: bool) -> Iterator[list[Any]]:
    """Yield the parts of each batch: a few rows each, so that the limit is noticed in time."""
    packed_limit = compressed.MAX_RATIO * path.stat().st_size
    limit = max(compressed.MAX_UNPACKED, 0 if kept_in_memory else packed_limit)
    declared = [file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)]
    if max(declared, default=0) > limit:
        raise compressed.too_large(path)
    if not file.metadata.num_rows:
        yield []
        return
    # One long text that every row repeats is declared only once.
    part_rows = 1 if sum(declared) > packed_limit else 16
    parts: list[Any] = []
    rows = size = 0
    for part in file.iter_batches(part_rows, use_threads=False):
        if rows >= _BATCH_ROWS or size > compressed.MAX_UNPACKED:
            yield parts
            parts = []
            rows = 0
            size = size if kept_in_memory else 0
        parts.append(part)
        rows += len(part)
        size += part.nbytes
        if size > limit:
            raise compressed.too_large(path)
    yield parts


def python_rows(batch: Any) -> list[dict[str, Any]]:
    """Return a dictionary for each row of an Arrow batch or table."""
    try:
        return batch.to_pylist()
    except (ValueError, OverflowError) as error:
        raise UserError(
            f"a Parquet column has a value that Python cannot hold ({error}). A column that has "
            "no text to tag is copied unread if the output is Parquet too."
        ) from None
