"""The back end for a CPU. It needs Numba, and no torch."""

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.tensors import Arrays
from nertagger.chain.decoder import Decoder
from nertagger.inference.backends.backend import MOST_SCORES
from nertagger.runtime.emitter import Emitter


class RuntimeBackend:
    def __init__(self, spec: ModelSpec, weights: Arrays, decoder: Decoder, int8: bool) -> None:
        self.emit, self.decoder, self.int8 = Emitter(spec, weights, int8), decoder, int8
        self.chunk_tokens = min(4096, MOST_SCORES // spec.outputs)
