"""The texts that wait to be labelled, in parts that a person can take in at a glance.

A text is divided into cells of equal length, and a part begins at the best break near a cell's
start, if there is one. So any part can be drawn without cutting up the rest of its document.
"""

import logging
import math
import os
import pickle
import re
import time
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import islice
from operator import itemgetter
from tempfile import TemporaryFile
from threading import Event, Lock, Thread
from typing import Any, NamedTuple

import numpy as np
import regex

from nertagger.corpus.example import UNKNOWN_TAG, Example
from nertagger.corpus.passages import part_of
from nertagger.errors import UserError, quote
from nertagger.tagging.inputs import check_is_list
from nertagger.tagging.streaming import TextFile, text_blocks
from nertagger.text.characters import normalize
from nertagger.text.spans import shifted, stripped

log = logging.getLogger(__name__)

Record = dict[str, Any]
Block = tuple[Sequence[str], Sequence[Record]]
"""Some texts, with the other fields of each one's record if they have any."""

_CELL = 250
_CONTEXT = 300
_TEXTS_A_CHUNK = 32
_CLOSERS = r"""[\p{Pe}\p{Pf}"']*+"""
# No name is likely to cross these. The word before a full stop does not look like an abbreviation.
_SAFE_BREAKS = (
    regex.compile(r"\n[^\S\n]*+\n\s*+|[\f\u2029]\s*+"),
    regex.compile(
        rf"[。！？｡።]{_CLOSERS}\s*+"
        rf"|(?:(?<=\p{{Ll}}{{5}}|\s\p{{Ll}}{{3,4}}|[\p{{Lo}}\p{{M}}]{{4}}|\p{{Pe}})\."
        r"""|\.["”»]|(?!\.)\p{STerm})"""
        rf"{_CLOSERS}\s++(?=[^\p{{Ll}}\d])"
        rf"|\.{_CLOSERS}[^\S\n]*+\n\s*+(?=\P{{Ll}})"
    ),
)
# Every so many cells, any of these will do too.
_FORCED_EVERY = 4
_OTHER_BREAKS = tuple(
    map(
        regex.compile,
        (r"\n\s*+", r"(?<=\w\w\w)\.\s++(?=\p{Lu})", r"[,;]\s++|[，、；]", r"\s++", r"\X"),
    )
)
# Punctuation between digits makes another number.
_INESSENTIAL = regex.compile(r"\s|(?<!\d)\p{P}|\p{P}(?!\d)")
# What our own records say of their labels. None of it holds for a person's answer.
_LABEL_KEYS = {"entities", "unknown", "unknown_types", "tokens", "raw", "n_best", "labelling"}


class Part(NamedTuple):
    example: Example
    """With any first labels, and the other fields of its record as `meta`."""
    number: int
    offset: int = 0
    """Where it starts in its document."""
    before: str = ""
    after: str = ""

    @property
    def key(self) -> str:
        return key_of(self.example.text)


def key_of(text: str) -> str:
    """Return a name that texts share if they differ only in letter case, spaces or punctuation."""
    essence = _INESSENTIAL.sub("", _folded(text)) or text.strip()
    return blake2b(essence.encode(errors="surrogatepass"), digest_size=12).hexdigest()


class Pool:
    """The texts lie in a file without a name, so memory holds only a number for each."""

    def __init__(self, blocks: Iterable[Block], seconds: float = math.inf) -> None:
        """What is not read within `seconds` is read in the background, and joins the pool then."""
        self.types: Sequence[str] = ()
        """Those of the first labels."""
        self.fault: str | None = None
        """Why the reading in the background has stopped early."""
        self.is_read = Event()
        self._file = TemporaryFile()  # noqa: SIM115
        self._lock = Lock()
        self._chunk_offsets: list[int] = []
        self._first_texts = [0]  # Of each chunk, and of the next to come.
        self._cached: tuple[int, Block] = -1, ((), ())
        self._last_document: _Document | None = None
        self._hashes = array("q")
        self._lengths = array("q")

        unread = iter(blocks)
        deadline = time.monotonic() + seconds
        for block in unread:
            self._add(*block)
            if time.monotonic() > deadline and any(self._lengths):
                break
        else:
            self.is_read.set()
        self._index()
        if not self.is_read.is_set():
            Thread(target=self._read_rest, args=[unread], daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._file.close()

    @property
    def cells(self) -> int:
        """Parts have numbers below this, but not every number has a part."""
        return int(self._first_cells[-1])

    def _read_rest(self, blocks: Iterator[Block]) -> None:
        try:
            for block in blocks:
                self._add(*block)
        except (UserError, OSError) as error:
            self.fault = f"The rest of the pool cannot be read, and is not asked: {error}"
            log.warning(self.fault)
        except ValueError:
            if not self._file.closed:
                raise
        finally:
            self._index()
            self.is_read.set()

    def _add(self, texts: Sequence[str], records: Sequence[Record]) -> None:
        types = dict.fromkeys(self.types)
        for index, record in enumerate(records):
            if isinstance(record.get("entities"), list):
                labelled = _with_labels(texts[index], record, len(self._hashes) + index)
                types |= dict.fromkeys(span.label for span in labelled.spans)
        self.types = list(types)
        with self._lock:
            self._file.seek(0, os.SEEK_END)
            for first in range(0, len(texts), _TEXTS_A_CHUNK):
                chunk = slice(first, first + _TEXTS_A_CHUNK)
                self._chunk_offsets.append(self._file.tell())
                self._first_texts.append(self._first_texts[-1] + len(texts[chunk]))
                pickle.dump((texts[chunk], records[chunk]), self._file)
        self._hashes.extend(map(hash, texts))
        self._lengths.extend([0 if text.isspace() else len(text) for text in texts])

    def _index(self) -> None:
        """Number the cells of each text's first copy. More texts change no earlier number."""
        _, distinct = np.unique(np.array(self._hashes, np.int64), return_index=True)
        sizes = np.array(self._lengths, np.int64)[distinct]
        cells = np.zeros(len(self._lengths) + 1, np.int64)
        cells[distinct + 1] = np.maximum((sizes / _CELL).round(), sizes > 0)
        self._first_cells = cells.cumsum()
        self.distinct_texts = int(np.count_nonzero(cells))

    def _chunk(self, number: int) -> Block:
        with self._lock:
            if self._cached[0] != number:
                self._file.seek(self._chunk_offsets[number])
                self._cached = number, pickle.load(self._file)
            return self._cached[1]

    def _document_with(self, number: int) -> "_Document":
        document = self._last_document
        if document is None or number not in document.numbers:
            text_id = int(self._first_cells.searchsorted(number, "right")) - 1
            first, stop = self._first_cells[text_id : text_id + 2].tolist()
            chunk = bisect_right(self._first_texts, text_id) - 1
            texts, records = self._chunk(chunk)
            index = text_id - self._first_texts[chunk]
            example = _with_labels(texts[index], records[index] if records else {}, text_id)
            document = _Document(example, first, stop - first)
            self._last_document = document
        return document

    def wait_for(self, number: int) -> None:
        """Block while the part of that number may be still to come."""
        if number >= self.cells:
            self.is_read.wait()

    def parts(self, numbers: Iterable[int]) -> Iterator[Part]:
        """Yield the parts that have these numbers. It is fastest if they rise."""
        for number in numbers:
            if 0 <= number < self.cells and (part := self._document_with(number).part(number)):
                yield part

    def search(self, query: "Query") -> Iterator[Part]:
        """Yield the parts that hold a text, in the pool's order."""
        self.is_read.wait()
        for chunk, first_text in enumerate(self._first_texts[:-1]):
            texts, _ = self._chunk(chunk)
            if not query.is_in("\0".join(texts)):
                continue
            for text_id, text in enumerate(texts, first_text):
                numbers = range(self._first_cells[text_id], self._first_cells[text_id + 1])
                if numbers and query.is_in(text):
                    yield from (p for p in self.parts(numbers) if query.is_in(p.example.text))


class Query:
    """What a search looks for, in any letter case, Unicode form and spacing."""

    def __init__(self, text: str) -> None:
        self._pattern = re.compile(r"\s++".join(map(re.escape, _folded(text).split())))

    def is_in(self, text: str) -> bool:
        return self._pattern.search(_folded(text)) is not None


def _folded(text: str) -> str:
    return (text if text.isascii() else normalize("NFKC", text)).casefold().replace("’", "'")


def blocks_of(source: TextFile | Iterable[str | Example]) -> Iterator[Block]:
    """Yield the texts of a file or of a list, with any first labels in their records."""
    if isinstance(source, TextFile):
        yield from text_blocks(source)
        return
    check_is_list(source)
    items = iter(source)
    while block := list(islice(items, _TEXTS_A_CHUNK)):
        if others := [item for item in block if not isinstance(item, str | Example)]:
            raise TypeError(f"a text is a string or an Example, not {quote(others[0])}")
        texts = [item if isinstance(item, str) else item.text for item in block]
        yield texts, [{} if isinstance(item, str) else _record_of(item) for item in block]


def _record_of(example: Example) -> Record:
    entities = [entity.to_dict() for entity in example.entities]
    unknown = [span[:2] for span in example.unknown_spans]
    return {"entities": entities, "unknown": unknown, "meta": example.meta or {}}


def _with_labels(text: str, record: Record, text_id: int) -> Example:
    """Return a text with the first labels that `prelabel` or `predict` wrote into its record."""
    if not isinstance(entities := record.get("entities"), list):
        return Example(text).replace(meta=record)
    meta = {key: value for key, value in record.items() if key not in _LABEL_KEYS}
    if isinstance(meta.get("meta"), dict):
        meta |= meta.pop("meta")
    meta.pop("prelabel", None)
    try:
        example = Example(text, entities).replace(meta=meta)
        for entity in entities:
            is_named = isinstance(entity, Mapping) and "text" in entity
            if is_named and text[entity["start"] : entity["end"]] != entity["text"]:
                raise UserError(f"{quote(entity['text'])} is not at its offsets.")
        # In a record of tokens, `unknown` holds their indices, which say nothing here.
        pairs = [pair for pair in record.get("unknown") or () if not isinstance(pair, int)]
        unknown = Example(text, [(*pair, UNKNOWN_TAG) for pair in pairs]).spans if pairs else ()
        return example.with_unknown(unknown) if unknown else example
    except (UserError, TypeError) as error:
        raise UserError(
            f"text {text_id + 1:,} of the pool has labels that cannot be read: {error} Make "
            "nertagger's own records of the file with `convert`, or remove its `entities`."
        ) from None


class _Document:
    """A text with any first labels, which no cut may fall inside."""

    def __init__(self, example: Example, first_cell: int, cells: int) -> None:
        self._example = example
        self.numbers = range(first_cell, first_cell + cells)
        self._is_inside = bytearray(len(example.text) + 1)
        for start, end, _ in example.spans:
            self._is_inside[start + 1 : end] = b"\1" * (end - start - 1)

    def part(self, number: int) -> Part | None:
        if len(self.numbers) == 1:
            return Part(self._example, number)
        cell = number - self.numbers.start
        start = self._break_near(cell)
        if start is None:
            return None
        later = map(self._break_near, range(cell + 1, len(self.numbers) + 1))
        end = next(offset for offset in later if offset is not None)
        text, spans = self._example.text, self._example.spans
        start, end = stripped(text, start, end)
        if start >= end:
            return None
        first, stop = (bisect_left(spans, offset, key=itemgetter(0)) for offset in (start, end))
        inside = shifted((span for span in spans[first:stop] if span.end <= end), -start)
        example = part_of(self._example, start, end).replace(spans=inside)
        return Part(example, number, start, *_context(text, start, end))

    def _break_near(self, cell: int) -> int | None:
        """Return the best break within half a cell of that one's start."""
        text, cells = self._example.text, len(self.numbers)
        middle = len(text) * cell // cells
        if cell in (0, cells):
            return middle
        low, high = (len(text) * (2 * cell + side) // (2 * cells) for side in (-1, 1))
        for pattern in _SAFE_BREAKS + (() if cell % _FORCED_EVERY else _OTHER_BREAKS):
            ends = (match.end() for match in pattern.finditer(text, low, high))
            if offsets := [end for end in ends if not self._is_inside[end]]:
                return min(offsets, key=lambda offset: abs(offset - middle))
        return None


def _context(text: str, start: int, end: int) -> tuple[str, str]:
    """Return some whole words from before a stretch, and from after it."""
    before = text[max(start - _CONTEXT, 0) : start].rstrip()
    after = text[end : end + _CONTEXT].lstrip()
    if start > _CONTEXT:
        before = re.sub(r"^\S{0,30}\s|^", "…", before, count=1)
    if end + _CONTEXT < len(text):
        after = re.sub(r"\s\S{0,30}\Z|\Z", "…", after, count=1)
    return before, after
