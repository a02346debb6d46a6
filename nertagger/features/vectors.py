"""Reading static vectors from a file or a spaCy pipeline, and preparing them for a model."""

import codecs
import logging
import re
from collections.abc import Container, Iterator
from importlib.util import find_spec
from io import BufferedReader
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from nertagger.errors import UserError, count, needs_extra, quote
from nertagger.io.compressed import open_unpacked
from nertagger.io.files import MAX_LINE

log = logging.getLogger(__name__)

Table = NDArray[np.float32]
_Row = tuple[bytes, bytes]

_HEADER = re.compile(rb"(\d{1,12})[ \t]+([1-9]\d{0,4})")
_NUMBERS = re.compile(rb"(?:[ \t]+[-+.\deE]+)+\s*")
_FORMATS = "It should be GloVe, word2vec (text or binary) or fastText .vec, compressed or not."

_PACKAGE_NAME = re.compile(r"[a-z]{2,3}_\w+_(sm|md|lg|trf)")


def read_vectors(path: Path, limit: int, needed: Container[str]) -> tuple[list[str], Table]:
    """Return the first `limit` words, any later ones whose lower case is `needed`, and a table.

    The file is streamed, so only the vectors that are kept take memory.
    """
    vectors: dict[str, Table] = {}
    number = undecodable = 0
    try:
        with open_unpacked(path) as stream:
            lines = iter(lambda: stream.readline(MAX_LINE).removeprefix(codecs.BOM_UTF8), b"")
            first = next(filter(bytes.strip, lines), b"")
            header = _HEADER.fullmatch(first.strip())
            size = int(header[2]) if header else len(first.split()) - 1
            binary = bool(header) and not _is_text(stream.peek(), size)
            lines = chain([] if header else [first], lines)
            rows = _binary_rows(stream, size) if binary else _text_rows(lines)
            progress = tqdm(rows, path.name, leave=False, disable=None)
            for number, (raw_word, data) in enumerate(progress, 1):
                try:
                    entry = raw_word.decode()
                except UnicodeDecodeError:
                    undecodable += 1
                    continue
                if entry not in vectors and (number <= limit or entry.lower() in needed):
                    entry, vector = _parse(entry, data, size, binary)
                    vectors.setdefault(entry, vector)
    except ValueError as error:
        raise UserError(f"{path}, vector {number:,}: {error}. {_FORMATS}") from None
    if not vectors or size < 2:
        raise UserError(f"{path}: holds no vectors. {_FORMATS}")
    if header and int(header[1]) != number:
        log.warning(f"{path}: its header counts {int(header[1]):,} vectors, but it has {number:,}.")
    if undecodable:
        log.warning(f"{path}: skipped {count(undecodable, 'word')} that are not UTF-8.")
    return list(vectors), np.stack(list(vectors.values()))


def _is_text(head: bytes, size: int) -> bool:
    """Return whether the first word is followed by numbers in text, and not in binary."""
    line = head.lstrip(b"\r\n").partition(b"\n")[0]
    rest = re.sub(rb"\S*", b"", line, count=1)
    return bool(_NUMBERS.fullmatch(rest)) and len(rest.split()) >= min(size, 2)


def _text_rows(lines: Iterator[bytes]) -> Iterator[_Row]:
    for line in lines:
        if parts := line.split(None, 1):
            yield parts[0], b"".join(parts[1:])


def _binary_rows(stream: BufferedReader, size: int) -> Iterator[_Row]:
    while True:
        name = bytearray()
        while (byte := stream.read(1)) not in b" " and len(name) < 1000:
            name += byte
        data = stream.read(4 * size)
        if not (name.strip() or data.strip()):
            return
        yield bytes(name.lstrip(b"\n")), data


def _parse(entry: str, data: bytes, size: int, binary: bool) -> tuple[str, Table]:
    if binary:
        vector = np.frombuffer(data[: len(data) // 4 * 4], "<f4")
    else:
        cells = data.split()
        # GloVe has a few entries with spaces in them, such as `. . .`.
        if len(cells) > size and not re.fullmatch(rb"-?\d*\.\d+\S*", cells[-size - 1]):
            entry = " ".join([entry, *(cell.decode() for cell in cells[:-size])])
            cells = cells[-size:]
        vector = np.array(cells, np.float32)
    if len(vector) != size or not np.isfinite(vector).all():
        raise ValueError(f"expected {size} finite numbers after {quote(entry)}")
    return entry, vector


def find_vocabulary(source: str) -> Path | None:
    """Return the `vocab` folder of the spaCy pipeline that `source` names, if it names one."""
    folder = Path(source).expanduser()
    if not folder.exists() and source.isidentifier():
        if (package := find_spec(source)) and package.origin:
            folder = Path(package.origin).parent
        elif _PACKAGE_NAME.fullmatch(source):
            raise UserError(
                f"model.vectors: spaCy's {source} is not installed. Run `python -m spacy download "
                f"{source}`, or give its folder."
            )
    # A package holds its pipeline in a folder that is named for the version.
    for vocabulary in (folder, folder / "vocab", *sorted(folder.glob("*/vocab"))):
        if (vocabulary / "strings.json").is_file():
            return vocabulary
    return None


def read_spacy_vectors(
    vocabulary: Path, limit: int, needed: Container[str]
) -> tuple[list[str], list[int], Table]:
    """Return a spaCy pipeline's words, each word's row, and the table. Words may share a row.

    It keeps the `limit` commonest words, which spaCy lists first, and any whose lower case is
    `needed`.
    """
    with needs_extra("spacy"):
        from spacy.vocab import Vocab

    try:
        vocab = Vocab().from_disk(vocabulary, exclude=["lookups"])
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"{vocabulary}: spaCy cannot read it ({error}). Fetch it again.") from None
    old_rows = {}
    for number, (key, row) in enumerate(vocab.vectors.key2row.items()):
        if key not in vocab.strings:
            continue
        word = vocab.strings[key]
        if word.split() == [word] and (number < limit or word.lower() in needed):
            old_rows[word] = row
    if not old_rows:
        raise UserError(
            f"{vocabulary}: holds no word vectors. spaCy's small and transformer pipelines have "
            "none, and floret's are not read. Choose one whose name ends in _md or _lg."
        )
    new_rows = {row: number for number, row in enumerate(dict.fromkeys(old_rows.values()))}
    table = np.asarray(vocab.vectors.data, np.float32)[list(new_rows)]
    return list(old_rows), [new_rows[row] for row in old_rows.values()], table


def standardised(table: Table, size: int) -> NDArray[np.float16]:
    """Return the table centred, at a fixed scale, and reduced by PCA to at most `size` columns.

    A row of zeros is put first, for unknown words.
    """
    table = table / (np.abs(table).max() + np.float32(1e-30))
    table -= table.mean(0)
    table /= np.linalg.norm(table, axis=1, keepdims=True) + 1e-12
    if table.shape[1] > size:
        _, axes = np.linalg.eigh(table.T @ table)
        # A rotation spreads the strongest components over all columns, where dropout spares them.
        rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))
        table = table @ (axes[:, -size:] @ rotation).astype(np.float32)
    table = table * (0.5 / (table.std() + 1e-12))
    return np.pad(table, ((1, 0), (0, 0))).astype(np.float16)
