"""The runtime's emitter: from tokens to emissions, with a bounded cache of word forms.

What depends on a word's form alone is computed once for that form: its attributes, its characters,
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
from nertagger.tagging.runtime.layers import Float32Encoder, Int8Encoder, with_prefix

_Compute = Callable[[Sequence[str]], Sequence[np.ndarray]]

_MOST_BYTES = 48 * 2**20
# What a form costs beside its rows: its string, its row number and its slot in the dictionary.
_KEY_BYTES = 150

_Attributes = Mapping[str, Integers]
_Reader = layers.StaticVectors | layers.WordSets | layers.CharacterCNN | layers.CharacterLSTM
# int8 calibrates the scale of each input feature on this many of the commonest values.
_SAMPLE_SIZE = 200


class Emitter:
    """The emitter of any kind of model: a network, a feature window, or the sum of both."""

    def __init__(self, spec: ModelSpec, weights: Arrays, int8: bool = False) -> None:
        weights = with_prefix(weights, "emitter")
        config = spec.config
        self._featurizer = spec.featurizer
        self._num_outputs = spec.outputs
        self._network = None
        if isinstance(config, NeuralConfig):
            self._network = _Network(spec, config, weights, int8)
        self._window: _Window | _Hmm | None = None
        if isinstance(config, HmmConfig):
            self._window = _Hmm(weights)
        elif "window.table.weight" in weights:
            self._window = _Window(spec, weights["window.table.weight"])
        self._cache = _FormCache(self._of_forms)

    def __call__(self, tokens: Sequence[str], lengths: Integers, columns: Columns) -> Float32Array:
        """Return the emissions [token, tag]."""
        (scores, *projected), forms = self._cache.look_up(tokens)
        context = self._featurizer.in_context(tokens, lengths, columns)
        if self._network:
            parts = self._featurizer.parts_in_context(tokens, lengths)
            emissions = self._network(projected, forms, context, parts, lengths)
        else:
            emissions = np.zeros((len(forms), self._num_outputs), np.float32)
        if self._window:
            add_windows(scores, forms, lengths, emissions)
            if context:
                add_windows(self._window(context), np.arange(len(forms)), lengths, emissions)
        return emissions

    def _of_forms(self, forms: Sequence[str]) -> list[Float32Array]:
        """Return the tables to cache: the window's scores, and then the network's projections."""
        attributes, parts = self._featurizer.of_forms(forms)
        scores = self._window(attributes) if self._window else np.empty((len(forms), 0), np.float32)
        projected = self._network.project(attributes, parts) if self._network else ()
        return [scores, *projected]


class _Network:
    """The runtime's `model.bilstm_crf.BiLSTMEmitter`, without its window."""

    def __init__(self, spec: ModelSpec, config: NeuralConfig, weights: Arrays, int8: bool) -> None:
        self._tables = {name: weights[f"embeddings.{name}.weight"] for name in spec.embedded()}
        self._readers: dict[str, _Reader] = {}
        word_sets = {}
        for name, lexicon in spec.featurizer.lexicons.items():
            reader_weights = with_prefix(weights, f"readers.{name}")
            if lexicon.covers:
                self._readers[name] = word_sets[name] = layers.WordSets(reader_weights)
            else:
                self._readers[name] = layers.StaticVectors(reader_weights)
        if spec.featurizer.alphabet is not None:
            character_weights = with_prefix(weights, "readers.characters")
            if config.characters == "cnn":
                self._readers["characters"] = layers.CharacterCNN(character_weights)
            else:
                self._readers["characters"] = layers.CharacterLSTM(character_weights)

        self._encoder = Int8Encoder(weights) if int8 else Float32Encoder(weights)
        # For each feature of the first layer's input, whether it depends on the context.
        sizes = spec.embedded() | {name: reader.size for name, reader in self._readers.items()}
        contextual = [name for name in self._tables if name not in OF_TOKEN]
        flags = [name in contextual or name in word_sets for name in sizes]
        is_contextual = np.repeat(flags, list(sizes.values()))
        of_form = np.flatnonzero(~is_contextual)
        of_context = np.flatnonzero(is_contextual)

        def common_forms() -> Float32Array:
            words = spec.featurizer.vocabularies["word"].entries[:_SAMPLE_SIZE]
            return self._inputs(*spec.featurizer.of_forms([*words, *map(str.title, words)]))

        def common_contexts() -> Float32Array:
            rows = {name: np.arange(_SAMPLE_SIZE) % len(self._tables[name]) for name in contextual}
            parts = {name: sets.sample(_SAMPLE_SIZE) for name, sets in word_sets.items()}
            return self._inputs(rows, parts)

        self._from_form = self._encoder.projection(of_form, biased=True, sample=common_forms)
        self._from_context = None
        if len(of_context):
            self._from_context = self._encoder.projection(
                of_context, biased=False, sample=common_contexts
            )

    def project(self, attributes: _Attributes, parts: Mapping[str, Ragged]) -> Sequence[np.ndarray]:
        """Return what each form adds to the first layer's gates."""
        return self._from_form(self._inputs(attributes, parts))

    def __call__(
        self,
        projected: Sequence[Float32Array],
        forms: Integers,
        context: _Attributes,
        parts: Mapping[str, Ragged],
        lengths: Integers,
    ) -> Float32Array:
        if self._from_context:
            of_context = self._from_context(self._inputs(context, parts))
            projected = [
                self._encoder.add(per_token, per_form[forms])
                for per_token, per_form in zip(of_context, projected, strict=True)
            ]
            forms = np.arange(len(forms))
        return self._encoder(projected, forms, lengths)

    def _inputs(self, attributes: _Attributes, parts: Mapping[str, Ragged]) -> Float32Array:
        """Return the input features [item, feature] that these give, in the model's order."""
        embedded = [
            table.take(attributes[name], 0)
            for name, table in self._tables.items()
            if name in attributes
        ]
        read = [reader(parts[name]) for name, reader in self._readers.items() if name in parts]
        return np.concatenate([*embedded, *read], 1)


class _Window:
    """The runtime's `model.feature_crf.WindowFeatures`. It returns [item, offset * tag]."""

    def __init__(self, spec: ModelSpec, table: Float32Array) -> None:
        sizes = [len(spec.featurizer.vocabularies[name]) for name in spec.windowed()]
        self._firsts = dict(zip(spec.windowed(), np.cumsum([0, *sizes]), strict=False))
        self._table = table

    def __call__(self, attributes: _Attributes) -> Float32Array:
        count = len(next(iter(attributes.values())))
        rows = [
            attributes[name] + first for name, first in self._firsts.items() if name in attributes
        ]
        return sum_rows(self._table, np.array(rows, np.int64).reshape(len(rows), count))


class _Hmm:
    """The runtime's `model.hmm.HmmEmitter`, as a window of one token."""

    def __init__(self, weights: Arrays) -> None:
        self._words = weights["words"]
        self._shapes = weights["shapes"]

    def __call__(self, attributes: _Attributes) -> Float32Array:
        words = attributes["token"]
        shapes = attributes["shape"]
        return np.where((words != UNKNOWN)[:, None], self._words[words], self._shapes[shapes])


class _FormCache:
    """A thread-safe cache of rows by word form.

    When it is full it starts empty again, and frequent forms soon return to it.
    """

    def __init__(self, compute: _Compute) -> None:
        """`compute` returns tables [form, ...], in which a row depends on its form alone."""
        self._compute = compute
        self._store = _Store()

    def look_up(self, tokens: Sequence[str]) -> tuple[Sequence[np.ndarray], Integers]:
        """Return the tables, and each token's row in them. Those rows will never change."""
        store = self._store
        rows = np.fromiter(map(store.rows.get, tokens, repeat(-1)), np.int64, len(tokens))
        if rows.item(rows.argmin()) < 0:
            positions = np.flatnonzero(rows < 0)
            missing = list(map(tokens.__getitem__, positions.tolist()))
            new = list(dict.fromkeys(missing))
            # Two threads may compute one form at once, which costs less than waiting would.
            if not store.add(new, self._compute(new)):
                if self._store is store:  # Other threads may still be reading the full one.
                    self._store = _Store()
                return self.look_up(tokens)
            rows[positions] = list(map(store.rows.__getitem__, missing))
        return store.tables, rows


class _Store:
    def __init__(self) -> None:
        self.rows: dict[str, int] = {}
        self.tables: Sequence[np.ndarray] = ()
        self._used = 0
        self._free_bytes = _MOST_BYTES
        self._lock = Lock()

    def add(self, forms: Sequence[str], computed: Sequence[np.ndarray]) -> bool:
        """Return whether there was room. An empty store has room for anything."""
        cost = len(forms) * _row_bytes(computed) + sum(map(len, forms))
        with self._lock:
            if not self.tables:
                size = max(_MOST_BYTES // _row_bytes(computed), len(forms))
                self.tables = [np.empty((size, *part.shape[1:]), part.dtype) for part in computed]
            elif cost > self._free_bytes:
                return False
            first_row = self._used
            self._used += len(forms)
            self._free_bytes -= cost
        for table, part in zip(self.tables, computed, strict=True):
            table[first_row : first_row + len(forms)] = part
        self.rows.update(zip(forms, count(first_row)))
        return True


def _row_bytes(tables: Sequence[np.ndarray]) -> int:
    return _KEY_BYTES + sum(table[0].nbytes for table in tables)
