"""The back end that runs an ONNX export. It needs neither torch nor Numba."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nertagger.crf.decoder import Decoder
from nertagger.crf.posterior import Floats, Posterior
from nertagger.errors import UserError, needs_extra
from nertagger.features.batch import Batch, Dataset, Integers
from nertagger.inference.cutting import EMISSIONS, count_tags, without_decoder

# With more tags, decoding in NumPy is faster than in the graph, which tries every possible move.
_MOST_TAGS_IN_GRAPH = 128
# A step of the graph may hold a score for each sentence and pair of tags. A call has at most this
# many, which bounds its memory.
_MOST_MOVES = 2**21
# A batch's tokens times its tags stay under this.
_MOST_SCORES = 2**19


class OnnxBackend:
    def __init__(self, graph: bytes) -> None:
        with needs_extra("onnx"):
            import onnxruntime

        options = onnxruntime.SessionOptions()
        # Whole batches run side by side, which scales better than threads inside an operator.
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # It remembers every shape that it has seen.
        tags = count_tags(graph)
        self._whole = tags <= _MOST_TAGS_IN_GRAPH
        self._decoder: Decoder | None = None
        if not self._whole:
            graph = without_decoder(graph)
            options.log_severity_level = 3  # Or it warns of each constant that is now unused.
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.batch_tokens = min(2048, _MOST_SCORES // tags)
        self._most_sentences = max(1, _MOST_MOVES // tags**2)

    def decode(self, batch: Batch) -> tuple[Integers, Posterior]:
        count, most = len(batch.lengths), self._most_sentences
        if count <= most or not self._whole:
            return self._run(batch)
        dataset = Dataset(batch)
        tags, alpha, marginals = [], [], []
        for group in np.split(np.arange(count), range(most, count, most)):
            best, posterior = self._run(dataset.batch(group)[0])
            tags.append(best)
            alpha.append(posterior.alpha)
            marginals.append(posterior.marginals)
        return np.concatenate(tags), Posterior(
            np.concatenate(alpha), np.concatenate(marginals), batch.lengths, posterior.transitions
        )

    def _run(self, batch: Batch) -> tuple[Integers, Posterior]:
        real = _real(batch.lengths)
        inputs = {"lengths": batch.lengths, "attributes": _padded(batch.attributes, real, 0)}
        for name, part in batch.parts.items():
            inputs[name] = _padded(part.values, _real(part.lengths), -1)
        if batch.parts:
            inputs["forms"] = _padded(batch.forms, real, 0)
        if not self._whole:
            emissions, transitions = self._session.run([EMISSIONS, "transitions"], inputs)
            self._decoder = self._decoder or Decoder(transitions)
            return self._decoder.decode(emissions.swapaxes(0, 1)[real], batch.lengths)
        names = ["tags", "alpha", "marginals", "transitions"]
        tags, alpha, marginals, transitions = self._session.run(names, inputs)
        return tags[real], Posterior(alpha[real], marginals[real], batch.lengths, transitions)

    def log_partition(self, batch: Batch) -> Floats:
        raise UserError(
            "an ONNX export does not give likelihoods. Load the run folder or a bundle."
        )

    def pool(self, threads: int) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(threads)


def _real(lengths: Integers) -> np.ndarray:
    return np.arange(lengths.max()) < lengths[:, None]


def _padded(values: Integers, real: np.ndarray, filler: int) -> Integers:
    padded = np.full(values.shape[:-1] + real.shape, filler)
    padded[..., real] = values
    return padded
