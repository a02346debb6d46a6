"""The back end for a CPU. It needs Numba, and no torch."""

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.tensors import Arrays
from nertagger.chain.decoder import Decoded, Decoder
from nertagger.features.featurizer import Columns, Sentences
from nertagger.inference.backends.backend import MOST_SCORES
from nertagger.runtime.emitter import Emitter


class RuntimeBackend:
    def __init__(self, spec: ModelSpec, weights: Arrays, decoder: Decoder) -> None:
        self.emitter, self.decoder = Emitter(spec, weights), decoder
        self.chunk_tokens = min(4096, MOST_SCORES // len(spec.tagset))

    def decode(self, sentences: Sentences, columns: Columns) -> Decoded:
        lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
        return self.decoder.decode(self.emitter(sentences, columns, lengths), lengths)
