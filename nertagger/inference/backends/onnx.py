"""The back end that runs an ONNX export. It needs neither torch nor Numba."""

from functools import cached_property

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.chain.decoder import Decoded, NumpyDecoder
from nertagger.chain.posterior import Floats, Posterior
from nertagger.errors import needs_extra
from nertagger.features.batch import Batch, Integers
from nertagger.features.featurizer import Columns, Sentences
from nertagger.inference.backends.backend import MOST_SCORES, in_batches
from nertagger.inference.backends.cutting import EMISSIONS, without_decoder

# With more tags, decoding in NumPy is faster than in the graph, which holds a score for each
# sentence and pair of tags.
_MOST_TAGS_IN_GRAPH = 128
_BATCH_TOKENS = 2048
# A call's sentences times its pairs of tags stay under this.
_MOST_MOVES = 2**22


class OnnxBackend:
    def __init__(self, spec: ModelSpec, graph: bytes) -> None:
        with needs_extra("onnx"):
            import onnxruntime

        options = onnxruntime.SessionOptions()
        # Whole chunks run side by side, which scales better than threads inside an operator.
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # It remembers every shape that it has seen.
        tags, self._featurizer = len(spec.tagset), spec.featurizer
        self._graph_decodes = tags <= _MOST_TAGS_IN_GRAPH
        if not self._graph_decodes:
            graph = without_decoder(graph)
            options.log_severity_level = 3  # Or it warns of each constant that is now unused.
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.chunk_tokens = min(8192, MOST_SCORES // tags)
        self._batch_sentences = _MOST_MOVES // tags**2
        columns = [[["a"]]] * len(spec.config.columns)
        inputs = _inputs(spec.featurizer.encode([["a"]], columns))
        self._transitions: Floats = self._session.run(["transitions"], inputs)[0]

    @cached_property
    def decoder(self) -> NumpyDecoder:
        """The graph's scores are already divided by the temperature."""
        return NumpyDecoder(self._transitions, 1.0)

    def decode(self, sentences: Sentences, columns: Columns) -> Decoded:
        return self.decode_batch(self._featurizer.encode(sentences, columns))

    def decode_batch(self, whole: Batch) -> Decoded:
        if not self._graph_decodes:
            (emissions,) = in_batches(self._emit, whole, _BATCH_TOKENS)
            return self.decoder.decode(emissions, whole.lengths)
        tags, alpha, marginals = in_batches(
            self._decode, whole, _BATCH_TOKENS, self._batch_sentences
        )
        return Decoded(tags, Posterior(alpha, marginals, whole.lengths, self._transitions), None)

    def _decode(self, batch: Batch) -> list[np.ndarray]:
        outputs = self._session.run(["tags", "alpha", "marginals"], _inputs(batch))
        return [output[_real(batch.lengths)] for output in outputs]

    def _emit(self, batch: Batch) -> list[np.ndarray]:
        (emissions,) = self._session.run([EMISSIONS], _inputs(batch))
        return [emissions.swapaxes(0, 1)[_real(batch.lengths)]]


def _inputs(batch: Batch) -> dict[str, Integers]:
    real = _real(batch.lengths)
    inputs = {"lengths": batch.lengths, "attributes": _padded(batch.attributes, real, 0)}
    for name, part in batch.parts.items():
        inputs[name] = _padded(part.values, _real(part.lengths), -1)
    if batch.parts:
        inputs["forms"] = _padded(batch.forms, real, 0)
    return inputs


def _real(lengths: Integers) -> np.ndarray:
    return np.arange(lengths.max()) < lengths[:, None]


def _padded(values: Integers, real: np.ndarray, filler: int) -> Integers:
    padded = np.full(values.shape[:-1] + real.shape, filler)
    padded[..., real] = values
    return padded
