"""From tokens to emissions.

What depends on a word's form alone is worked out once for that form: its attributes, its spelling,
its part in the first layer's gates, and its features' weights. Bigrams, columns, gazetteers and
word sets depend on the context, and are added for each token.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.tensors import Arrays
from nertagger.config.models import HmmConfig, NeuralConfig
from nertagger.features.attributes import OF_TOKEN
from nertagger.features.batch import Ragged
from nertagger.features.featurizer import Columns
from nertagger.features.vocabulary import UNKNOWN
from nertagger.kernels.arrays import Integers, Singles
from nertagger.kernels.windows import add_windows, sum_rows
from nertagger.runtime import layers
from nertagger.runtime.encoders import Float32Encoder, Int8Encoder
from nertagger.runtime.forms import FormCache
from nertagger.runtime.layers import under

Attributes = Mapping[str, Integers]
Reader = layers.StaticVectors | layers.WordSets | layers.CharacterCNN | layers.CharacterLSTM
# How many of the commonest values stand for all, where int8 needs their spread.
_SAMPLE = 200


class Emitter:
    """Any kind of model's. Its emissions are a network's, a window's, or the sum of both."""

    def __init__(self, spec: ModelSpec, weights: Arrays, int8: bool = False) -> None:
        weights, config = under(weights, "emitter"), spec.config
        self._featurizer, self._tags = spec.featurizer, spec.outputs
        self._network = None
        if isinstance(config, NeuralConfig):
            self._network = Network(spec, config, weights, int8)
        self._window: Window | Counts | None = None
        if isinstance(config, HmmConfig):
            self._window = Counts(weights)
        elif "window.table.weight" in weights:
            self._window = Window(spec, weights["window.table.weight"])
        self._cache = FormCache(self._of_forms)

    def __call__(self, tokens: Sequence[str], lengths: Integers, columns: Columns) -> Singles:
        """[token, tag]"""
        (scores, *projected), forms = self._cache.look_up(tokens)
        context = self._featurizer.in_context(tokens, lengths, columns)
        if self._network:
            parts = self._featurizer.parts_in_context(tokens, lengths)
            emissions = self._network(projected, forms, context, parts, lengths)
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

    def __init__(self, spec: ModelSpec, config: NeuralConfig, weights: Arrays, int8: bool) -> None:
        self._tables = {name: weights[f"embeddings.{name}.weight"] for name in spec.embedded()}
        self._readers: dict[str, Reader] = {}
        word_sets = {}
        for name, lexicon in spec.featurizer.lexicons.items():
            own = under(weights, f"readers.{name}")
            if lexicon.covers:
                self._readers[name] = word_sets[name] = layers.WordSets(own)
            else:
                self._readers[name] = layers.StaticVectors(own)
        if spec.featurizer.alphabet is not None:
            speller = layers.CharacterCNN if config.characters == "cnn" else layers.CharacterLSTM
            self._readers["characters"] = speller(under(weights, "readers.characters"))

        self._encoder = Int8Encoder(weights) if int8 else Float32Encoder(weights)
        # For each feature of the first layer's input, whether it depends on the context.
        sizes = spec.embedded() | {name: reader.size for name, reader in self._readers.items()}
        contextual = [name for name in self._tables if name not in OF_TOKEN]
        placed = np.repeat([n in contextual or n in word_sets for n in sizes], [*sizes.values()])
        of_form, of_context = np.flatnonzero(~placed), np.flatnonzero(placed)

        def common_forms() -> Singles:
            words = spec.featurizer.vocabularies["word"].entries[:_SAMPLE]
            return self._inputs(*spec.featurizer.of_forms([*words, *map(str.title, words)]))

        def common_contexts() -> Singles:
            rows = {name: np.arange(_SAMPLE) % len(self._tables[name]) for name in contextual}
            return self._inputs(rows, {n: sets.sample(_SAMPLE) for n, sets in word_sets.items()})

        self._from_form = self._encoder.projection(of_form, True, common_forms)
        self._from_context = None
        if len(of_context):
            self._from_context = self._encoder.projection(of_context, False, common_contexts)

    def project(self, attributes: Attributes, parts: Mapping[str, Ragged]) -> Sequence[np.ndarray]:
        """What each form adds to the first layer's gates."""
        return self._from_form(self._inputs(attributes, parts))

    def __call__(
        self,
        projected: Sequence[Singles],
        forms: Integers,
        context: Attributes,
        parts: Mapping[str, Ragged],
        lengths: Integers,
    ) -> Singles:
        if self._from_context:
            pairs = zip(self._from_context(self._inputs(context, parts)), projected, strict=True)
            projected = [self._encoder.add(own, of_forms[forms]) for own, of_forms in pairs]
            forms = np.arange(len(forms))
        return self._encoder(projected, forms, lengths)

    def _inputs(self, attributes: Attributes, parts: Mapping[str, Ragged]) -> Singles:
        """[item, feature]: the features that these give, in the model's order."""
        embedded = [t.take(attributes[n], 0) for n, t in self._tables.items() if n in attributes]
        read = [reader(parts[name]) for name, reader in self._readers.items() if name in parts]
        return np.concatenate([*embedded, *read], 1)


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
