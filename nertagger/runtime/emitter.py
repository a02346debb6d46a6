"""From tokens to emissions.

What depends on a word's form alone is worked out once for that form: its attributes, its spelling,
its part in the first layer's gates, and its features' weights. Bigrams, columns and gazetteers
depend on the context, and are added for each token.
"""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.tensors import Arrays
from nertagger.config.models import HmmConfig, NeuralConfig
from nertagger.features.attributes import OF_TOKEN
from nertagger.features.batch import Ragged
from nertagger.features.featurizer import Columns, Sentences
from nertagger.features.vocabulary import UNKNOWN
from nertagger.kernels.arrays import Integers, Singles
from nertagger.kernels.windows import add_windows, sum_rows
from nertagger.runtime import layers
from nertagger.runtime.forms import FormCache
from nertagger.runtime.layers import numbered, under

Attributes = Mapping[str, Integers]


class Emitter:
    """Any kind of model's. Its emissions are a network's, a window's, or the sum of both."""

    def __init__(self, spec: ModelSpec, weights: Arrays) -> None:
        weights, config = under(weights, "emitter"), spec.config
        self._featurizer, self._tags = spec.featurizer, len(spec.tagset)
        self._network = Network(spec, config, weights) if isinstance(config, NeuralConfig) else None
        self._window: Window | Counts | None = None
        if isinstance(config, HmmConfig):
            self._window = Counts(weights)
        elif "window.table.weight" in weights:
            self._window = Window(spec, weights["window.table.weight"])
        self._cache = FormCache(self._of_forms)

    def __call__(self, sentences: Sentences, columns: Columns, lengths: Integers) -> Singles:
        """[token, tag]"""
        (scores, *projected), forms = self._cache.look_up(list(chain.from_iterable(sentences)))
        context = self._featurizer.in_context(sentences, columns)
        if self._network:
            emissions = self._network(projected, forms, context, lengths)
        else:
            emissions = np.zeros((len(forms), self._tags), np.float32)
        if self._window:
            add_windows(scores, forms, lengths, emissions)
            if context:
                add_windows(self._window(context), np.arange(len(forms)), lengths, emissions)
        return emissions

    def _of_forms(self, forms: Sequence[str]) -> list[Singles]:
        attributes, parts = self._featurizer.of_forms(forms)
        scores = self._window(attributes) if self._window else np.empty((len(forms), 0), np.float32)
        return [scores, *(self._network.project(attributes, parts) if self._network else ())]


class Network:
    """`model.bilstm_crf.BiLSTMEmitter` without its window."""

    def __init__(self, spec: ModelSpec, config: NeuralConfig, weights: Arrays) -> None:
        self._tables = {name: weights[f"embeddings.{name}.weight"] for name in spec.embedded()}
        self._readers: dict[str, layers.StaticVectors | layers.CharacterCNN | layers.CharacterLSTM]
        self._readers = {
            name: layers.StaticVectors(under(weights, f"readers.{name}"))
            for name in spec.featurizer.lexicons
        }
        if spec.featurizer.alphabet is not None:
            speller = layers.CharacterCNN if config.characters == "cnn" else layers.CharacterLSTM
            self._readers["characters"] = speller(under(weights, "readers.characters"))

        self._first, *upper = map(layers.Recurrent, numbered(under(weights, "layers")))
        self._upper = list(map(layers.WholeRecurrent, upper))
        self._output = layers.Linear(weights["output.weight"], weights["output.bias"])
        # For each feature of the first layer's input, whether it depends on the context.
        sizes = spec.embedded() | {name: reader.size for name, reader in self._readers.items()}
        contextual = [name in self._tables and name not in OF_TOKEN for name in sizes]
        placed = np.repeat(contextual, list(sizes.values()))
        self._from_form = self._first.projections(np.flatnonzero(~placed))
        self._from_context = []
        if placed.any():
            self._from_context = self._first.projections(np.flatnonzero(placed), biased=False)

    def project(self, attributes: Attributes, parts: Mapping[str, Ragged]) -> list[Singles]:
        """For each direction, what each form adds to the first layer's gates."""
        read = [reader(parts[name]) for name, reader in self._readers.items()]
        inputs = np.concatenate([*self._embed(attributes), *read], 1)
        return [project(inputs) for project in self._from_form]

    def __call__(
        self, projected: Sequence[Singles], forms: Integers, context: Attributes, lengths: Integers
    ) -> Singles:
        if self._from_context:
            inputs = np.concatenate(self._embed(context), 1)
            pairs = zip(self._from_context, projected, strict=True)
            projected = [project(inputs) + of_forms[forms] for project, of_forms in pairs]
            forms = np.arange(len(forms))
        states = self._first(projected, forms, lengths)
        for layer in self._upper:
            states = layer(states, lengths)
        return self._output(states)

    def _embed(self, attributes: Attributes) -> list[Singles]:
        return [
            table[attributes[name]] for name, table in self._tables.items() if name in attributes
        ]


class Window:
    """`model.feature_crf.WindowFeatures`: the summed weights [item, offset * tag] of attributes."""

    def __init__(self, spec: ModelSpec, table: Singles) -> None:
        sizes = [len(spec.featurizer.vocabularies[name]) for name in spec.windowed()]
        self._firsts = dict(zip(spec.windowed(), np.cumsum([0, *sizes]), strict=False))
        self._table = table

    def __call__(self, attributes: Attributes) -> Singles:
        count = len(next(iter(attributes.values())))
        rows = [
            attributes[name] + first for name, first in self._firsts.items() if name in attributes
        ]
        return sum_rows(self._table, np.array(rows, np.int64).reshape(len(rows), count))


class Counts:
    """`model.hmm.HmmEmitter`, as a window of one token."""

    def __init__(self, weights: Arrays) -> None:
        self._words, self._shapes = weights["words"], weights["shapes"]

    def __call__(self, attributes: Attributes) -> Singles:
        words, shapes = attributes["token"], attributes["shape"]
        return np.where((words != UNKNOWN)[:, None], self._words[words], self._shapes[shapes])
