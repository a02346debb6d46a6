"""From whatever a user calls labelled data, in files or in memory, to a corpus."""

import math
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.corpus import Corpus
from nertagger.corpus.example import Example, Location
from nertagger.corpus.findings import Findings, Source
from nertagger.corpus.formats.shapes import read_items
from nertagger.corpus.passages import make_passage, resolve_overlaps
from nertagger.corpus.reading import check_limits, finish_corpus, finish_examples, read_corpus
from nertagger.errors import UserError, quote
from nertagger.io.notebook import as_path
from nertagger.text.entity import Document

Data = str | os.PathLike[str] | Iterable[Any]
"""A path, a list of paths, a table, or any iterable of examples, pairs or records."""


def paths_of(data: object) -> list[Path] | None:
    """Return the files and folders that the data names, or None if it is in memory."""
    if isinstance(data, str | os.PathLike):
        return [as_path(data)]
    if not (isinstance(data, list | tuple) and data):
        return None
    if not all(isinstance(item, str | os.PathLike) for item in data):
        return None
    # Sentences with marks inside them are strings too.
    is_text = isinstance(data[0], str) and len(data[0].split()) > 1 and not os.path.exists(data[0])  # noqa: PTH110
    return None if is_text else [as_path(item) for item in data]


def name_of(data: object, in_memory: str = "the data") -> str:
    """Return what a message calls the data."""
    paths = paths_of(data)
    return ", ".join(map(str, paths)) if paths else in_memory


def read_data(
    data: Data,
    options: ReadingOptions,
    findings: Findings | None = None,
    *,
    name: str = "data",
    inputs: Mapping[str, int | str] | None = None,
    training: bool = False,
    merge: bool = True,
) -> Corpus:
    """Return the data as a corpus. Messages call data in memory by its `name`.

    See `read_corpus` for the other keywords.
    """
    if paths := paths_of(data):
        return read_corpus(paths, options, findings, inputs=inputs, training=training, merge=merge)
    corpus = Corpus(findings=findings or Findings())
    source = Source(Path(name), options, corpus.findings, inputs or {}, training)
    items = _items_of(data, name)
    if all(isinstance(item, Example) for item in items):
        corpus.examples = _sound_examples(items, source)
        corpus.formats = dict(data.formats) if isinstance(data, Corpus) else {}
        check_limits(corpus.examples, options)
        return corpus
    locations = [source.at(0, number) for number in range(1, len(items) + 1)]
    located = zip(map(_record, map(_plain, items), locations), locations, strict=True)
    examples, _ = read_items(located, "Python", source)
    corpus.examples = list(finish_examples(examples, source))
    if not corpus.examples:
        raise UserError(f"{name}: holds no sentences.")
    return finish_corpus(corpus, options, merge)


def _items_of(data: Any, name: str) -> list[Any]:
    """Return the rows of a table, or the items of anything else."""
    if isinstance(data, Mapping) or not (isinstance(data, Iterable) or hasattr(data, "columns")):
        keys = (
            f" Give one of its values: it has {quote(list(data))}."
            if isinstance(data, Mapping)
            else ""
        )
        raise TypeError(
            f"{name} is a path, a table, or a list of (text, spans) pairs, records or Examples, "
            f"not a {type(data).__name__}.{keys}"
        )
    if hasattr(data, "to_pylist"):  # Arrow
        items = data.to_pylist()
    elif hasattr(data, "to_dicts"):  # Polars
        items = data.to_dicts()
    elif hasattr(data, "columns"):  # pandas
        items = data.to_dict("records")
    else:
        items = _with_tag_names(list(data), getattr(data, "features", None) or {})
    if not items:
        raise UserError(f"{name} is empty.")
    return [Example(i.text, i.entities) if isinstance(i, Document) else i for i in items]


def _with_tag_names(rows: list[Any], features: Mapping[str, Any]) -> list[Any]:
    """A Hugging Face dataset numbers its tags, and keeps their names in its `features`."""
    for key, feature in features.items():
        inner = feature[0] if isinstance(feature, list) else getattr(feature, "feature", None)
        if names := dict(enumerate(getattr(inner, "names", None) or ())):
            rows = [row | {key: [names.get(n, n) for n in _plain(row[key]) or ()]} for row in rows]
    return rows


def _record(item: Any, location: Location) -> Any:
    """Return a pair of a text and its spans as our own record, whose offsets count code points."""
    match item:
        case [str(), [int(), int(), str()] as span]:
            raise UserError(f"{location}: put the spans in a list, as in [{quote(tuple(span))}].")
        case [str(text), list(spans)] if not any(isinstance(span, str) for span in spans):
            return {"text": text, "entities": spans}
    return item


def _plain(value: Any) -> Any:
    """Return the value as JSON would have it: without NumPy's types, tuples or NaN."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Example):
        unknown = [list(span[:2]) for span in value.unknown_spans]
        record = {"text": value.text, "entities": _plain(value.entities), "unknown": unknown}
        return record | {"unknown_types": list(value.unknown_types)}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, list | tuple | set):
        return list(map(_plain, value))
    return None if isinstance(value, float) and math.isnan(value) else value


def _sound_examples(examples: Sequence[Example], source: Source) -> list[Example]:
    """Return them as a reader would: located, with numbered documents, and flat unless nested."""
    has_documents = any(example.document or not example.is_tokenized for example in examples)
    numbers: dict[Hashable, int] = {}
    sound = []
    for number, example in enumerate(examples, 1):
        if not example.location.line:
            is_alone = example.document is None or (example.location.file and not example.document)
            key = number if is_alone else (example.location.file, example.document)
            document = numbers.setdefault(key, len(numbers) + 1) if has_documents else 0
            example = example.replace(location=source.at(0, number), document=document)
        sound.append(_with_sound_spans(example, source))
    return sound


def _with_sound_spans(example: Example, source: Source) -> Example:
    located = [(span, example.location) for span in (*example.spans, *example.left_out)]
    findings, nested = source.findings, source.options.nested
    if example.is_tokenized:
        spans, left_out = resolve_overlaps(example.content, located, findings, nested)
    else:
        passage = make_passage(example.text, located, example.location, findings, nested)
        spans, left_out = passage.spans, passage.left_out
    return example.replace(spans=spans, left_out=left_out, predicted=None)
