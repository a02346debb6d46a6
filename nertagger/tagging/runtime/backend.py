"""The backend for a CPU. It needs Numba, and no torch."""

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.storage import Arrays
from nertagger.kernels.chain import Decoder
from nertagger.tagging.backend import MOST_SCORES
from nertagger.tagging.runtime.emitter import Emitter
from nertagger.tagging.runtime.scanner import Scanner


class RuntimeBackend:
    compiled = True

    def __init__(self, spec: ModelSpec, weights: Arrays, decoder: Decoder, int8: bool) -> None:
        self.splitter = Scanner(spec.tokenizer)
        self.emit = Emitter(spec, weights, int8)
        self.decoder = decoder
        self.int8 = int8
        # What depends on the context takes some kilobytes for each token.
        tokens = 16_384 if int8 and self.emit.reads_forms_alone else 4096
        self.chunk_tokens = min(tokens, MOST_SCORES // spec.outputs)
