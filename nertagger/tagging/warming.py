"""Compiling all the loops that tagging can need, by tagging with a model that has every layer."""

from dataclasses import replace

import numpy as np

from nertagger.bundle.spec import ModelSpec, Tuning
from nertagger.bundle.storage import Arrays
from nertagger.config.models import NeuralConfig
from nertagger.errors import UserError
from nertagger.features.featurizer import Featurizer
from nertagger.features.gazetteer import Gazetteer
from nertagger.features.lexicon import SETS, Lexicon
from nertagger.kernels import compiling
from nertagger.kernels.decoding import CompiledDecoder
from nertagger.tagging.chunks import Texts
from nertagger.tagging.engine import Engine
from nertagger.tagging.records import record_lines
from nertagger.tagging.runtime.backend import RuntimeBackend
from nertagger.text.tags import TagSet
from nertagger.text.tokenizer import Tokenizer

_TEXT = "Ada left. Ada came back."


def compile_all() -> None:
    """Tag with a tiny model in each precision. Its scores mean nothing."""
    config = NeuralConfig(word_dim=1, extra_dim=1, window=0)
    empty = Featurizer.empty(config.attributes("word"), True, 0, [Gazetteer.of(["ada left"])])
    lexicons = {"vectors0": Lexicon.of(["Ada"], 1, covers=True)}
    featurizer = replace(empty.learn([_TEXT.split()]), lexicons=lexicons)
    spec = ModelSpec(config, Tokenizer(non_breaking=("a.",)), TagSet(["A"], "bio"), featurizer)
    decoder = CompiledDecoder(np.zeros((spec.outputs + 2,) * 2), 1.0)
    for gap in 1, 500:  # Scores that lie far apart are computed in logs.
        decoder.decode(np.array([[0, -gap, -gap]], np.float32), np.array([1]))
    for int8, tuning in (False, Tuning(1.0)), (True, Tuning(1.0)), (True, Tuning(1.0, int8_bits=7)):
        tuned = replace(spec, tuning=tuning)
        engine = Engine(tuned, RuntimeBackend(tuned, _weights(spec), decoder, int8))
        record_lines([_TEXT], engine.find(Texts([_TEXT])), compiled=True)
    if compiling.unsaved:
        raise UserError(compiling.NOT_SAVED)


def _weights(spec: ModelSpec) -> Arrays:
    rows = sum(map(len, spec.featurizer.vocabularies.values()))
    inputs = len(spec.embedded()) + SETS + 1
    shapes = {
        **{f"embeddings.{name}.weight": (rows, 1) for name in spec.embedded()},
        "readers.vectors0.table": (2, 1),
        "readers.characters.embedding.weight": (len(_TEXT), 1),
        "readers.characters.filters.weight": (1, 1),
        "readers.characters.filters.bias": (1,),
        "layers.0.directions.0.weight_ih_l0": (4, inputs),
        "layers.0.directions.0.weight_hh_l0": (4, 1),
        "layers.0.directions.0.bias_ih_l0": (4,),
        "layers.0.directions.0.bias_hh_l0": (4,),
        "output.weight": (spec.outputs, 1),
        "output.bias": (spec.outputs,),
        "window.table.weight": (rows, spec.outputs),
    }
    return {f"emitter.{name}": np.ones(shape, np.float32) for name, shape in shapes.items()}
