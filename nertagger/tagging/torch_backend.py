"""The backend for a GPU, and for a model that the runtime does not cover."""

from threading import Lock

import numpy as np
import torch

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.storage import Arrays
from nertagger.features.batch import Batch
from nertagger.features.featurizer import Columns
from nertagger.kernels.chain import Decoder
from nertagger.model.accelerated import accelerate
from nertagger.model.bilstm_crf import CrfTagger
from nertagger.model.building import load_model
from nertagger.model.device import choose_device, torch_settings
from nertagger.tagging.backend import MOST_SCORES, in_batches
from nertagger.text.batch import TokenBatch
from nertagger.text.splitting import Splitter

# torch's settings belong to the whole process, so calls that change them take turns.
_SETTINGS_LOCK = Lock()


class TorchBackend:
    """Runs the emitter on the model's device, and the decoder on the host."""

    int8 = False
    compiled = False

    def __init__(self, spec: ModelSpec, model: CrfTagger, decoder: Decoder, threads: int) -> None:
        self.splitter = Splitter(spec.tokenizer)
        self._featurizer = spec.featurizer
        self._model = model
        self._threads = threads
        self.decoder = decoder
        on_cpu = model.temperature.is_cpu
        self.chunk_tokens = min(32_768, MOST_SCORES // spec.outputs)
        self._batch_tokens = 8192 if on_cpu else 65_536

    @classmethod
    def load(
        cls, spec: ModelSpec, weights: Arrays, decoder: Decoder, device: str, threads: int
    ) -> "TorchBackend":
        chosen = choose_device(device)
        return cls(spec, accelerate(load_model(spec, weights), chosen), decoder, threads)

    def emit(self, batch: TokenBatch, columns: Columns) -> np.ndarray:
        return self.emit_batch(self._featurizer.encode_flat(batch.tokens(), batch.lengths, columns))

    def emit_batch(self, whole: Batch) -> np.ndarray:
        with _SETTINGS_LOCK, torch_settings(self._threads), torch.inference_mode():
            return in_batches(self._emit, whole, self._batch_tokens)

    def _emit(self, batch: Batch) -> np.ndarray:
        return self._model.emitter(batch).numpy(force=True)
