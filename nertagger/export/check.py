"""Holding an export to the model that it came from."""

from collections.abc import Iterator

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.errors import UserError
from nertagger.features.batch import Batch
from nertagger.features.featurizer import flat
from nertagger.tagging.nested import by_chain
from nertagger.tagging.onnx_backend import OnnxBackend, inputs_of, real_tokens, session
from nertagger.tagging.torch_backend import TorchBackend

_LENGTHS = [[1], [2], [9], [150], [4, 4], [30, 1, 7], list(range(1, 41))]
# The most by which the marginals of any one token, or in int8 of the average token, may differ.
_EXACT, _QUANTIZED = 2e-3, 0.05
# The graph's own decoder holds a score for each sentence and pair of tags.
_MOST_TAGS_CHECKED = 128


def check_export(spec: ModelSpec, source: TorchBackend, graph: bytes, quantized: bool) -> None:
    """Compare both on made-up sentences, at several lengths and batch sizes."""
    differences, losses, export = [], [], OnnxBackend(spec, graph)
    whole = session(graph) if len(spec.tagset) <= _MOST_TAGS_CHECKED else None
    for batch in _batches(spec):
        lengths, size = np.tile(batch.lengths, spec.chains), len(spec.tagset)
        (best, expected), (tags, actual) = (
            own.decoder.decode(
                by_chain(own.emit_batch(batch), spec.chains).reshape(-1, size), lengths
            )
            for own in (source, export)
        )
        results = [(tags, actual.marginals)]
        if whole:
            rows = np.arange(len(lengths)).reshape(-1, spec.chains).T.ravel()
            outputs = whole.run(["tags", "marginals"], inputs_of(batch))
            results.append(tuple(output[rows][real_tokens(lengths)] for output in outputs))
        for tags, marginals in results:
            differences.append(np.abs(expected.marginals - marginals).sum(1) / 2)
            # Paths may tie, so it is their probabilities that have to agree.
            loss = expected.log_probabilities(best) - expected.log_probabilities(tags)
            losses.append(loss / lengths)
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
        batch = featurizer.encode(sentences, [flat(sentences)[0]] * len(spec.config.columns))
        for row in featurizer.rows(featurizer.extras):
            size = len(list(featurizer.vocabularies.values())[row])
            batch.attributes[row] = random.integers(size, size=sum(lengths))
        yield batch
