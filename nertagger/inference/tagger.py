"""The tagger that `nertagger.load` returns."""

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from nertagger import machine
from nertagger.bundle.storage import is_graph, load_bundle, load_graph
from nertagger.errors import UserError, quote
from nertagger.inference.backends.choice import backend_for
from nertagger.inference.backends.onnx import OnnxBackend
from nertagger.inference.engine import Engine, Entity, Text
from nertagger.inference.likelihood import log_likelihoods
from nertagger.inference.readings import Reading, best_readings
from nertagger.limits import MAX_READINGS

Input = str | Sequence[str] | Sequence[Sequence[str]]

# Beyond this, the work that Python does for each token keeps further threads waiting.
_MOST_THREADS = 4


class Tagger:
    """Finds entities in text. Get one from `nertagger.load`. Threads may share it.

    Each method takes a list of texts. A text is a string of any length, or a list of tokens. For a
    model that reads further columns, each token is a tuple such as `("Ada", "NNP")`.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @property
    def labels(self) -> tuple[str, ...]:
        """The entity types that the model knows."""
        return self._engine.spec.tagset.types

    def predict(self, texts: Iterable[Input], *, min_confidence: float = 0.0) -> list[list[Entity]]:
        """The entities of each text, in order."""
        if not 0 <= min_confidence <= 1:
            raise ValueError(f"min_confidence must be from 0 to 1, got {min_confidence}")
        found, _ = self._engine.tag(_checked(texts))
        if min_confidence:
            return [[e for e in entities if e.confidence >= min_confidence] for entities in found]
        return found

    def n_best(self, texts: Iterable[Input], n: int) -> list[list[Reading]]:
        """The `n` likeliest readings of each text, each its `entities` and their `probability`."""
        if not 1 <= n <= MAX_READINGS:
            raise ValueError(f"n must be from 1 to {MAX_READINGS}, got {n}")
        return best_readings(self._engine, _checked(texts), n)

    def log_likelihood(self, texts: Iterable[Input]) -> list[float]:
        """The log probability of each text's words under an HMM. An empty token is any word."""
        return log_likelihoods(self._engine, _checked(texts))


def load(
    model: str | os.PathLike[str], device: str = "auto", *, threads: int | None = None
) -> Tagger:
    """Open a run folder, a bundle or an ONNX export.

    Args:
        model: The folder.
        device: `auto`, `cpu`, `cuda` or `cuda:N`. An ONNX export runs on the CPU.
        threads: How many CPU threads one call may use. By default, one for each core that the
            process may use, up to 4.
    """
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, got {threads}")
    return Tagger(load_engine(Path(model), str(device), threads))


def load_engine(model: Path, device: str = "auto", threads: int | None = None) -> Engine:
    threads = threads or min(machine.cores(), _MOST_THREADS)
    if is_graph(model):
        if device.lower() not in ("auto", "cpu"):
            raise UserError(
                f"an ONNX export runs on the CPU, not on {quote(device)}. Export a bundle."
            )
        spec, graph = load_graph(model)
        return Engine(spec, OnnxBackend(spec, graph), threads)
    spec, weights = load_bundle(model)
    return Engine(spec, backend_for(spec, weights, device, threads), threads)


def _checked(texts: Iterable[Input]) -> list[Text]:
    if isinstance(texts, str):
        raise TypeError("expected a list of texts; for one, call predict([text])[0]")
    if _is_table(texts):
        raise TypeError(
            f"expected a list of texts, got a {type(texts).__name__}. Give the column or the "
            'values that hold them, as in predict(table["text"]).'
        )
    return [Text(text) if isinstance(text, str) else _tokenised(text) for text in texts]


def _is_table(value: object) -> bool:
    """Walking a mapping or a data frame gives its keys or its columns, and not its texts."""
    return isinstance(value, Mapping) or hasattr(type(value), "columns")


def _tokenised(text: Iterable[str | Sequence[str]]) -> Text:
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
    return Text(tokens, columns)
