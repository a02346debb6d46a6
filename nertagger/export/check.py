"""Holding an export to the model that it came from."""

from collections.abc import Iterator

import numpy as np

from nertagger.crf.posterior import END, START, Floats, Posterior
from nertagger.errors import UserError
from nertagger.features.batch import Batch, Integers
from nertagger.inference.engine import Engine

_LENGTHS = [[1], [2], [9], [150], [4, 4], [30, 1, 7], list(range(1, 41))]
# The most by which the marginals of any one token, or in int8 of the average token, may differ.
_EXACT, _QUANTIZED = 2e-3, 0.05


def check_export(source: Engine, export: Engine, quantized: bool) -> None:
    """Compare both on made-up sentences, at several lengths and batch sizes."""
    differences, losses = [], []
    for batch in _batches(source):
        (best, expected), (tags, actual) = (side.backend.decode(batch) for side in (source, export))
        differences.append(np.abs(expected.marginals - actual.marginals).sum(1) / 2)
        # Paths may tie, so it is their probabilities that have to agree.
        losses.append(
            (_log_probabilities(best, expected) - _log_probabilities(tags, expected))
            / batch.lengths
        )
    summary, limit = (np.mean, _QUANTIZED) if quantized else (np.max, _EXACT)
    worst = np.max([summary(np.concatenate(figures)) for figures in (differences, losses)])
    if not worst <= limit:
        raise UserError(
            f"the ONNX graph differs from the model by {worst:.2g}, where {limit} is allowed, so "
            "nothing was written. Export " + ("without --quantize." if quantized else "a bundle.")
        )


def _batches(engine: Engine) -> Iterator[Batch]:
    featurizer, random = engine.blueprint.featurizer, np.random.default_rng(0)
    known = next(iter(featurizer.vocabularies.values())).entries[:2000]
    words = [*known, *map(str.title, known), *["Qzx-9", "ø", "李", "x" * 40] * 20]
    for lengths in _LENGTHS:
        sentences = [[words[n] for n in random.integers(len(words), size=size)] for size in lengths]
        batch = featurizer.encode(sentences, [sentences] * len(engine.blueprint.config.columns))
        for row in featurizer.rows(featurizer.extras):
            size = len(list(featurizer.vocabularies.values())[row])
            batch.attributes[row] = random.integers(size, size=sum(lengths))
        yield batch


def _log_probabilities(tags: Integers, posterior: Posterior) -> Floats:
    """[sentence], up to a constant that is the same for every path."""
    alpha, _, lengths, transitions = posterior
    ends, tokens = lengths.cumsum() - 1, np.arange(len(tags))
    following = np.append(tags[1:], END)
    following[ends] = END
    arriving = alpha + transitions[:START, following].T
    steps = arriving[tokens, tags] - np.logaddexp.reduce(arriving, 1)
    return np.add.reduceat(steps, ends + 1 - lengths)
