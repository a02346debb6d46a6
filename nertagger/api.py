"""The tagger that `nertagger.load` returns."""

import logging
import os
from collections import deque
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from nertagger.io.limits import MAX_READINGS
from nertagger.tagging.chunks import Texts
from nertagger.tagging.engine import Engine
from nertagger.tagging.loading import ModelFiles, Precision, warn_of_precision
from nertagger.tagging.readings import best_readings, log_likelihoods
from nertagger.tagging.redaction import redacted
from nertagger.text.entity import Entity, Reading, confident
from nertagger.text.paragraphs import holds_wrapped
from nertagger.text.rules import RulesSource
from nertagger.text.splitting import Content, Newlines

log = logging.getLogger(__name__)

Input = str | Sequence[str] | Sequence[Sequence[str]]
Opening = tuple[ModelFiles, str, int | None, Precision]
"""What a tagger was made from, and is made from again in another process."""


class Tagger:
    """Finds entities in text. Get one from `nertagger.load`.

    Threads may share it, and it pickles with the model's own bytes.

    Each method takes a list of texts. A text is a string of any length, or a list of tokens. For a
    model that reads further columns, each token is a tuple such as `("Ada", "NNP")`.

    `documents` has a key for each text, and texts with equal keys make one document. Without it,
    each text is a document of its own. `newlines` says whether a single line break ends a sentence
    (`break`, the default) or is a `space`.
    """

    def __init__(self, engine: Engine, opening: Opening | None = None) -> None:
        self._engine, self._opening, self._warned = engine, opening, False

    def __reduce__(self) -> tuple[Any, ...]:
        return (opened, self._opening) if self._opening else (Tagger, (self._engine,))

    @property
    def labels(self) -> tuple[str, ...]:
        """The entity types that the model and its rules know."""
        return self._engine.spec.types

    def predict(
        self,
        texts: Iterable[Input],
        *,
        min_confidence: float = 0.0,
        documents: Iterable[Hashable] | None = None,
        newlines: Newlines | None = None,
    ) -> list[list[Entity]]:
        """The entities of each text: by start, then the longer first, then by type."""
        if not 0 <= min_confidence <= 1:
            raise ValueError(f"min_confidence must be from 0 to 1, got {min_confidence}")
        checked = _checked(texts, documents)
        found, _ = self._engine_for(checked, newlines).tag(checked)
        return confident(found, min_confidence)

    def n_best(
        self,
        texts: Iterable[Input],
        n: int,
        *,
        documents: Iterable[Hashable] | None = None,
        newlines: Newlines | None = None,
    ) -> list[list[Reading]]:
        """The `n` likeliest readings of each text, each its `entities` and their `probability`."""
        if not 1 <= n <= MAX_READINGS:
            raise ValueError(f"n must be from 1 to {MAX_READINGS}, got {n}")
        checked = _checked(texts, documents)
        return best_readings(self._engine_for(checked, newlines), checked, n)

    def redact(
        self,
        texts: Iterable[str],
        *,
        types: Iterable[str] | None = None,
        number: bool = False,
        threshold: float | None = None,
        newlines: Newlines | None = None,
    ) -> list[str]:
        """Each string with its entities replaced by their types, as `[PER]`. Some will be missed.

        With `number`, a name has one placeholder throughout its text, as `[PER_1]`. With a
        `threshold`, every token goes too that is at least so likely to lie in an entity.
        """
        checked = _checked(texts)
        if not all(isinstance(text, str) for text in checked.contents):
            raise TypeError("redact takes strings, not lists of tokens")
        if threshold is not None and not 0 < threshold <= 1:
            raise ValueError(f"threshold must be above 0 and at most 1, got {threshold}")
        chosen = [types] if isinstance(types, str) else self.labels if types is None else [*types]
        return redacted(self._engine_for(checked, newlines), checked, chosen, number, threshold)

    def log_likelihood(self, texts: Iterable[Input]) -> list[float]:
        """The log probability of each text's words under an HMM. An empty token is any word."""
        return log_likelihoods(self._engine, _checked(texts))

    def _engine_for(self, texts: Texts, newlines: Newlines | None) -> Engine:
        if newlines is not None:
            _check_choice("newlines", newlines, Newlines)
            return replace(self._engine, newlines=newlines)
        if not self._warned and holds_wrapped(texts.contents):
            self._warned = True
            log.warning(
                "The text looks wrapped, and each line break ends a sentence. Pass "
                "newlines='space' to read across them, or newlines='break' if they are meant."
            )
        return self._engine


def load(
    model: str | os.PathLike[str],
    device: str = "auto",
    *,
    threads: int | None = None,
    precision: Precision = "auto",
    rules: RulesSource | None = None,
) -> Tagger:
    """Open a run folder, a bundle or an ONNX export.

    Args:
        model: The folder.
        device: `auto`, `cpu`, `cuda` or `cuda:N`. `auto` takes a GPU only for a model with a
            transformer inside. An ONNX export runs on the CPU.
        threads: How many CPU threads one call may use. By default, one for each core that the
            process may use, up to 4.
        precision: `int8`, `float32`, or `auto`, which takes int8 for a model that lost next to
            nothing by it on its dev set. Only an LSTM on a CPU has int8.
        rules: A YAML file of `patterns`, and of names that are `always` or `never` entities, or a
            mapping with those keys. They replace any that were exported with the model.
    """
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, got {threads}")
    _check_choice("precision", precision, Precision)
    tagger = opened(ModelFiles.read(Path(model), rules), str(device), threads, precision)
    warn_of_precision(tagger._engine, Path(model), precision)
    return tagger


def opened(saved: ModelFiles, device: str, threads: int | None, precision: Precision) -> Tagger:
    return Tagger(saved.engine(device, threads, precision), (saved, device, threads, precision))


def _check_choice(name: str, value: object, choices: Any) -> None:
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {', '.join(get_args(choices))}, got {value!r}")


def _checked(texts: Iterable[Input], documents: Iterable[Hashable] | None = None) -> Texts:
    if isinstance(texts, str):
        raise TypeError("expected a list of texts; for one, call predict([text])[0]")
    if not isinstance(texts, list) and _is_table(texts):
        raise TypeError(
            f"expected a list of texts, got a {type(texts).__name__}. Give the column or the "
            'values that hold them, as in predict(table["text"]).'
        )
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
