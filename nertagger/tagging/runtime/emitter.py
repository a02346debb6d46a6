"""From tokens to emissions. What is worked out for a word form is remembered, in bounded memory.

What depends on a word's form alone is worked out once for that form: its attributes, its spelling,
its part in the first layer's gates, and its features' weights. Bigrams, columns, gazetteers and
word sets depend on the context, and are added for each token.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import count, repeat
from threading import Lock

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.storage import Arrays
from nertagger.config.models import HmmConfig, NeuralConfig
from nertagger.features.attributes import OF_TOKEN, UNKNOWN
from nertagger.features.batch import Ragged
from nertagger.features.featurizer import Columns
from nertagger.kernels.arrays import Float32Array, Integers
from nertagger.kernels.embeddings import add_windows, sum_rows
from nertagger.tagging.runtime import layers
from nertagger.tagging.runtime.layers import Float32Encoder, Int8Encoder, under

Compute = Callable[[Sequence[str]], Sequence[np.ndarray]]

_MOST_BYTES = 48 * 2**20
# What a form costs beside its rows: its string, its number and its place in the dictionary.
_BYTES_OF_A_KEY = 150

Attributes = Mapping[str, Integers]
TagTables = layers.StaticVectors | layers.WordSets | layers.CharacterCNN | layers.CharacterLSTM
# How many of the commonest values stand for all, where int8 needs their spread.
_SAMPLE = 200


class FormCache:
    """Threads may share it. A full cache starts anew, and frequent forms soon return to it."""

    def __init__(self, compute: Compute) -> None:
        """`compute` gives some tables [form, ...], in which a row depends on its form alone."""
        self._compute, self._store = compute, _Store()

    def look_up(self, tokens: Sequence[str]) -> tuple[Sequence[np.ndarray], Integers]:
        """The tables, and each token's row in them. Those rows will never change."""
        store = self._store
        rows = np.fromiter(map(store.rows.get, tokens, repeat(-1)), np.int64, len(tokens))
        if rows.item(rows.argmin()) < 0:
            places = np.flatnonzero(rows < 0)
            missing = list(map(tokens.__getitem__, places.tolist()))
            new = list(dict.fromkeys(missing))
            # Two threads may work out one form at once, which costs less than waiting would.
            if not store.add(new, self._compute(new)):
                if self._store is store:  # Other threads may still be reading the full one.
                    self._store = _Store()
                return self.look_up(tokens)
            rows[places] = list(map(store.rows.__getitem__, missing))
        return store.tables, rows


class _Store:
    def __init__(self) -> None:
        self.rows: dict[str, int] = {}
        self.tables: Sequence[np.ndarray] = ()
        self._used, self._room, self._lock = 0, _MOST_BYTES, Lock()

    def add(self, forms: Sequence[str], computed: Sequence[np.ndarray]) -> bool:
        """Return whether there was room. An empty store has room for anything."""
        cost = len(forms) * _row_bytes(computed) + sum(map(len, forms))
        with self._lock:
            if not self.tables:
                size = max(_MOST_BYTES // _row_bytes(computed), len(forms))
                self.tables = [np.empty((size, *part.shape[1:]), part.dtype) for part in computed]
            elif cost > self._room:
                return False
            first, self._used, self._room = self._used, self._used + len(forms), self._room - cost
        for table, part in zip(self.tables, computed, strict=True):
            table[first : first + len(forms)] = part
        self.rows.update(zip(forms, count(first)))
        return True


def _row_bytes(tables: Sequence[np.ndarray]) -> int:
    return _BYTES_OF_A_KEY + sum(table[0].nbytes for table in tables)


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

    def __call__(self, tokens: Sequence[str], lengths: Integers, columns: Columns) -> Float32Array:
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

    def _of_forms(self, forms: Sequence[str]) -> list[Float32Array]:
        attributes, parts = self._featurizer.of_forms(forms)
        scores = self._window(attributes) if self._window else np.empty((len(forms), 0), np.float32)
        return [scores, *(self._network.project(attributes, parts) if self._network else ())]


class Network:
    """`model.bilstm_crf.BiLSTMEmitter` without its window."""

    def __init__(self, spec: ModelSpec, config: NeuralConfig, weights: Arrays, int8: bool) -> None:
        self._tables = {name: weights[f"embeddings.{name}.weight"] for name in spec.embedded()}
        self._readers: dict[str, TagTables] = {}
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

        def common_forms() -> Float32Array:
            words = spec.featurizer.vocabularies["word"].entries[:_SAMPLE]
            return self._inputs(*spec.featurizer.of_forms([*words, *map(str.title, words)]))

        def common_contexts() -> Float32Array:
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
        projected: Sequence[Float32Array],
        forms: Integers,
        context: Attributes,
        parts: Mapping[str, Ragged],
        lengths: Integers,
    ) -> Float32Array:
        if self._from_context:
            pairs = zip(self._from_context(self._inputs(context, parts)), projected, strict=True)
            projected = [self._encoder.add(own, of_forms[forms]) for own, of_forms in pairs]
            forms = np.arange(len(forms))
        return self._encoder(projected, forms, lengths)

    def _inputs(self, attributes: Attributes, parts: Mapping[str, Ragged]) -> Float32Array:
        """[item, feature]: the features that these give, in the model's order."""
        embedded = [t.take(attributes[n], 0) for n, t in self._tables.items() if n in attributes]
        read = [reader(parts[name]) for name, reader in self._readers.items() if name in parts]
        return np.concatenate([*embedded, *read], 1)


class Window:
    """`model.feature_crf.WindowFeatures`: the summed weights [item, offset * tag] of attributes."""

    def __init__(self, spec: ModelSpec, table: Float32Array) -> None:
        sizes = [len(spec.featurizer.vocabularies[name]) for name in spec.windowed()]
        self._firsts = dict(zip(spec.windowed(), np.cumsum([0, *sizes]), strict=False))
        self._table = table

    def __call__(self, attributes: Attributes) -> Float32Array:
        count = len(next(iter(attributes.values())))
        rows = [
            attributes[name] + first for name, first in self._firsts.items() if name in attributes
        ]
        return sum_rows(self._table, np.array(rows, np.int64).reshape(len(rows), count))


class Counts:
    """`model.hmm.HmmEmitter`, as a window of one token."""

    def __init__(self, weights: Arrays) -> None:
        self._words, self._shapes = weights["words"], weights["shapes"]

    def __call__(self, attributes: Attributes) -> Float32Array:
        words, shapes = attributes["token"], attributes["shape"]
        return np.where((words != UNKNOWN)[:, None], self._words[words], self._shapes[shapes])
