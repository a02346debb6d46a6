"""Holding an export to the model that it came from."""

from collections.abc import Iterator

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.errors import UserError
from nertagger.features.batch import Batch
from nertagger.inference.backends.onnx import OnnxBackend
from nertagger.inference.backends.torch import TorchBackend

_LENGTHS = [[1], [2], [9], [150], [4, 4], [30, 1, 7], list(range(1, 41))]
# The most by which the marginals of any one token, or in int8 of the average token, may differ.
_EXACT, _QUANTIZED = 2e-3, 0.05


def check_export(
    spec: ModelSpec, source: TorchBackend, export: OnnxBackend, quantized: bool
) -> None:
    """Compare both on made-up sentences, at several lengths and batch sizes."""
    differences, losses = [], []
    for batch in _batches(spec):
        best, expected, _ = source.decode_batch(batch)
        tags, actual, _ = export.decode_batch(batch)
        differences.append(np.abs(expected.marginals - actual.marginals).sum(1) / 2)
        # Paths may tie, so it is their probabilities that have to agree.
        losses.append(
            (expected.log_probabilities(best) - expected.log_probabilities(tags)) / batch.lengths
        )
    summary, limit = (np.mean, _QUANTIZED) if quantized else (np.max, _EXACT)
    worst = np.max([summary(np.concatenate(figures)) for figures in (differences, losses)])
    if not worst <= limit:
        raise UserError(
            f"the ONNX graph differs from the model by {worst:.2g}, where {limit} is allowed, so "
            "nothing was written. Export " + ("without --quantize." if quantized else "a bundle.")
        )


def _batches(spec: ModelSpec) -> Iterator[Batch]:
    featurizer, random = spec.featurizer, np.random.default_rng(0)
    known = next(iter(featurizer.vocabularies.values())).entries[:2000]
    words = [*known, *map(str.title, known), *["Qzx-9", "ø", "李", "x" * 40] * 20]
    for lengths in _LENGTHS:
        sentences = [[words[n] for n in random.integers(len(words), size=size)] for size in lengths]
        batch = featurizer.encode(sentences, [sentences] * len(spec.config.columns))
        for row in featurizer.rows(featurizer.extras):
            size = len(list(featurizer.vocabularies.values())[row])
            batch.attributes[row] = random.integers(size, size=sum(lengths))
        yield batch
