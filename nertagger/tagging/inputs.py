"""Checking the texts that a caller gives a tagger, and taking a stream of them in batches."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

from nertagger.corpus.example import Example
from nertagger.tagging.chunks import Texts
from nertagger.text.splitting import Content

Input = str | Sequence[str] | Sequence[Sequence[str]]

_BATCH_TEXTS, _BATCH_CHARACTERS = 2048, 2**18


def example_batches(texts: Iterable[str | Example]) -> Iterator[list[Example]]:
    """Yield examples of raw text, in batches of bounded size. Any spans are left behind."""
    check_is_list(texts)
    batch: list[Example] = []
    size = 0
    for number, text in enumerate(texts):
        if isinstance(text, Example):
            batch.append(Example(text.text).replace(meta=text.meta))
        elif isinstance(text, str):
            batch.append(Example(text))
        else:
            raise TypeError(f"a text is a string, but number {number} is {text!r:.60}")
        size += len(batch[-1].content)
        if len(batch) >= _BATCH_TEXTS or size >= _BATCH_CHARACTERS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def checked_texts(texts: Iterable[Input], documents: Iterable[Hashable] | None = None) -> Texts:
    """Return strings, or lists of tokens with any further columns, as the engine takes them."""
    check_is_list(texts)
    contents: Sequence[Any] = list(texts)
    columns: Sequence[Sequence[Sequence[str]]] = ()
    if not _are_plain(contents):
        pairs = [(text, ()) if isinstance(text, str) else _tokenised(text) for text in contents]
        contents, columns = zip(*pairs, strict=True)
    if documents is None:
        return Texts(contents, columns)
    listed = isinstance(documents, Iterable) and not isinstance(documents, str | Set | Mapping)
    keys = list(documents) if listed else []
    if not listed or not all(isinstance(key, Hashable) for key in keys):
        raise TypeError(f"documents is a list with a key for each text, got {documents!r:.60}")
    if len(keys) != len(contents):
        raise ValueError(f"documents has {len(keys)} keys for {len(contents)} texts")
    return Texts(contents, columns, keys)


def check_is_list(texts: object) -> None:
    if isinstance(texts, str):
        raise TypeError(
            "expected a list of texts; for one, give [text], or to tag it call tagger(text)"
        )
    if not isinstance(texts, list) and _is_table(texts):
        raise TypeError(
            f"expected a list of texts, got a {type(texts).__name__}. Give the column or the "
            'values that hold them, as in table["text"].'
        )


def _are_plain(texts: Sequence[Any]) -> bool:
    """Whether each is a string or a list of strings, found without a step in Python for each."""
    kinds = set(map(type, texts))
    if not kinds <= {list, tuple}:
        return kinds == {str}
    try:
        deque(map("".join, texts), maxlen=0)
    except TypeError:
        return False
    return True


def _is_table(value: object) -> bool:
    """Walking a mapping or a data frame gives its keys or its columns, and not its texts."""
    return isinstance(value, Mapping) or hasattr(type(value), "columns")


def _tokenised(text: Iterable[str | Sequence[str]]) -> tuple[Content, Sequence[Sequence[str]]]:
    try:
        if not isinstance(text, list | tuple) and (_is_table(text) or isinstance(text, Set)):
            raise TypeError
        rows: Any = text if isinstance(text, list | tuple) else list(text)
        tupled = rows and not isinstance(rows[0], str) and not any(isinstance(r, str) for r in rows)
        if tupled and _is_table(rows[0]):
            raise TypeError
        tokens, *columns = zip(*rows, strict=True) if tupled else [rows]
        for cells in (tokens, *columns):
            "".join(cells)
    except (TypeError, ValueError):
        raise TypeError(f"a text is a string or a list of strings, got {text!r:.60}") from None
    return tokens, columns
