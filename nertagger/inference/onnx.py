"""The back end that runs an ONNX export. It needs neither torch nor Numba."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nertagger.crf.posterior import Floats, Posterior
from nertagger.errors import UserError, needs_extra
from nertagger.features.batch import Batch, Integers


class OnnxBackend:
    batch_tokens = 2048

    def __init__(self, graph: bytes) -> None:
        with needs_extra("onnx"):
            import onnxruntime

        options = onnxruntime.SessionOptions()
        # Whole batches run side by side, which scales better than threads inside an operator.
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # It remembers every shape that it has seen.
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def decode(self, batch: Batch) -> tuple[Integers, Posterior]:
        real = _real(batch.lengths)
        inputs = {"lengths": batch.lengths, "attributes": _padded(batch.attributes, real, 0)}
        for name, part in batch.parts.items():
            inputs[name] = _padded(part.values, _real(part.lengths), -1)
        if batch.parts:
            inputs["forms"] = _padded(batch.forms, real, 0)
        tags, alpha, marginals, transitions = self._session.run(None, inputs)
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
