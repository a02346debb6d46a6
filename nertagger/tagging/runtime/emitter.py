"""The runtime's emitter: from tokens to emissions, with a bounded cache of word forms.

What depends on a word's form alone is computed once for that form: its attributes, its characters,
its part in the first layer's gates, and its features' weights. Bigrams, columns, gazetteers and
word sets depend on the context, and are added for each token.
"""

from collections.abc import Callable, Mapping, Sequence
from threading import Lock
from weakref import WeakKeyDictionary

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.storage import Arrays
from nertagger.config.models import HmmConfig, NeuralConfig
from nertagger.features.attributes import OF_TOKEN, UNKNOWN
from nertagger.features.batch import Ragged
from nertagger.features.featurizer import Columns
from nertagger.kernels.arrays import Float32Array, Integers
from nertagger.kernels.embeddings import add_windows, sum_rows
from nertagger.kernels.int8 import Coding
from nertagger.tagging.runtime import layers
from nertagger.tagging.runtime.features import CompiledFeaturizer
from nertagger.tagging.runtime.layers import Float32Encoder, Int8Encoder, with_prefix
from nertagger.text.batch import Forms, TokenBatch

_Fill = Callable[[Sequence[str], Sequence[np.ndarray]], None]

_MOST_BYTES = 40 * 2**20

_Attributes = Mapping[str, Integers]
_Reader = layers.StaticVectors | layers.WordSets | layers.CharacterCNN | layers.CharacterLSTM
# int8 calibrates the scale of each input feature on this many of the commonest values.
_SAMPLE_SIZE = 200


class Emitter:
    """The emitter of any kind of model: a network, a feature window, or the sum of both."""

    def __init__(self, spec: ModelSpec, weights: Arrays, int8: bool = False) -> None:
        weights = with_prefix(weights, "emitter")
        config = spec.config
        self._featurizer = CompiledFeaturizer.of(spec.featurizer)
        self._num_outputs = spec.outputs
        covers = any(lexicon.covers for lexicon in spec.featurizer.lexicons.values())
        self.reads_forms_alone = not (spec.featurizer.contextual or covers)
        self._network = _Network(spec, weights, int8) if isinstance(config, NeuralConfig) else None
        self._window: _Window | _Hmm | None = None
        if isinstance(config, HmmConfig):
            self._window = _Hmm(weights)
        elif "window.table.weight" in weights:
            self._window = _Window(spec, weights["window.table.weight"])
        scores = np.empty((0, self._window.size if self._window else 0), np.float32)
        projected = self._network.from_form.empty(0) if self._network else []
        self._cache = _FormCache([scores, *projected])

    def __call__(self, batch: TokenBatch, columns: Columns) -> Float32Array:
        """Return the emissions [token, tag]."""
        lengths = batch.lengths
        (scores, *projected), rows = self._cache.look_up(batch.forms, batch.form_ids, self._fill)
        context, parts = (
            ({}, {}) if self.reads_forms_alone else self._featurizer.in_context(batch, columns)
        )
        if self._network:
            emissions = self._network(projected, rows, context, parts, lengths)
        else:
            emissions = np.zeros((len(rows), self._num_outputs), np.float32)
        if self._window:
            add_windows(scores, rows, lengths, emissions)
            if context:
                add_windows(self._window(context), np.arange(len(rows)), lengths, emissions)
        return emissions

    def _fill(self, forms: Sequence[str], tables: Sequence[np.ndarray]) -> None:
        """Fill the forms' rows: the window's scores, and then the network's projections."""
        scores, *projected = tables
        attributes, parts = self._featurizer.of_forms(forms)
        if self._window:
            scores[:] = self._window(attributes)
        if self._network:
            self._network.from_form.fill(self._network.inputs(attributes, parts), projected)


def input_rms(spec: ModelSpec, weights: Arrays, words: Sequence[str]) -> list[float]:
    """Return `Tuning.input_rms`, measured on the first of these words, which are the commonest."""
    common = words[:_SAMPLE_SIZE]
    attributes, parts = spec.featurizer.of_forms([*common, *map(str.title, common)])
    return _rms(_Inputs(spec, with_prefix(weights, "emitter"))(attributes, parts)).tolist()


def _rms(inputs: Float32Array) -> Float32Array:
    return np.sqrt(np.square(inputs).mean(0))


class _Inputs:
    """The layers under the encoder."""

    def __init__(self, spec: ModelSpec, weights: Arrays) -> None:
        assert isinstance(spec.config, NeuralConfig)
        self._tables = {name: weights[f"embeddings.{name}.weight"] for name in spec.embedded()}
        self._readers: dict[str, _Reader] = {}
        self._word_sets = {}
        for name, lexicon in spec.featurizer.lexicons.items():
            reader_weights = with_prefix(weights, f"readers.{name}")
            if lexicon.covers:
                self._readers[name] = self._word_sets[name] = layers.WordSets(reader_weights)
            else:
                self._readers[name] = layers.StaticVectors(reader_weights)
        if spec.featurizer.alphabet is not None:
            character_weights = with_prefix(weights, "readers.characters")
            if spec.config.characters == "cnn":
                self._readers["characters"] = layers.CharacterCNN(character_weights)
            else:
                self._readers["characters"] = layers.CharacterLSTM(character_weights)

        sizes = spec.embedded() | {name: reader.size for name, reader in self._readers.items()}
        self._contextual = [name for name in self._tables if name not in OF_TOKEN]
        flags = [name in self._contextual or name in self._word_sets for name in sizes]
        self.is_contextual = np.repeat(flags, list(sizes.values()))
        """For each feature, whether it depends on more than the token."""

    def __call__(self, attributes: _Attributes, parts: Mapping[str, Ragged]) -> Float32Array:
        """Return the input features [item, feature] that these give, in the model's order."""
        embedded = [
            table.take(attributes[name], 0)
            for name, table in self._tables.items()
            if name in attributes
        ]
        read = [reader(parts[name]) for name, reader in self._readers.items() if name in parts]
        return np.concatenate([*embedded, *read], 1)

    def common_contexts(self) -> Float32Array:
        """Return the contextual features of the commonest values."""
        rows = {
            name: np.arange(_SAMPLE_SIZE) % len(self._tables[name]) for name in self._contextual
        }
        return self(
            rows, {name: sets.sample(_SAMPLE_SIZE) for name, sets in self._word_sets.items()}
        )


class _Network:
    """The runtime's `model.bilstm_crf.BiLSTMEmitter`, without its window."""

    def __init__(self, spec: ModelSpec, weights: Arrays, int8: bool) -> None:
        self.inputs = _Inputs(spec, weights)
        coding = Coding.of(spec.tuning.int8_bits)
        self._encoder = Int8Encoder(weights, coding) if int8 else Float32Encoder(weights)
        of_form = np.flatnonzero(~self.inputs.is_contextual)
        of_context = np.flatnonzero(self.inputs.is_contextual)
        # Only a run that has not finished lacks them.
        rms = np.array(spec.tuning.input_rms or [1] * len(of_form), np.float32)
        self.from_form = self._encoder.projection(of_form, rms, biased=True)
        """What each form adds to the first layer's gates."""
        self._from_context = None
        if len(of_context):
            rms = _rms(self.inputs.common_contexts())
            self._from_context = self._encoder.projection(of_context, rms, biased=False)

    def __call__(
        self,
        projected: Sequence[np.ndarray],
        rows: Integers,
        context: _Attributes,
        parts: Mapping[str, Ragged],
        lengths: Integers,
    ) -> Float32Array:
        if self._from_context:
            of_context = self._from_context.empty(len(rows))
            self._from_context.fill(self.inputs(context, parts), of_context)
            projected = [
                self._encoder.add(per_token, per_form[rows])
                for per_token, per_form in zip(of_context, projected, strict=True)
            ]
            rows = np.arange(len(rows))
        return self._encoder(projected, rows, lengths)


class _Window:
    """The runtime's `model.feature_crf.WindowFeatures`. It returns [item, offset * tag]."""

    def __init__(self, spec: ModelSpec, table: Float32Array) -> None:
        sizes = [len(spec.featurizer.vocabularies[name]) for name in spec.windowed()]
        self._firsts = dict(zip(spec.windowed(), np.cumsum([0, *sizes]), strict=False))
        self._table = table
        self.size = table.shape[1]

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
        self.size = self._words.shape[1]

    def __call__(self, attributes: _Attributes) -> Float32Array:
        words = attributes["token"]
        shapes = attributes["shape"]
        return np.where((words != UNKNOWN)[:, None], self._words[words], self._shapes[shapes])


class _FormCache:
    """A thread-safe cache of rows by word form.

    When it is full it starts empty again, and frequent forms soon return to it.
    """

    def __init__(self, empty_tables: Sequence[np.ndarray]) -> None:
        self._empty_tables = empty_tables
        self._size = _MOST_BYTES // sum(table.shape[1] * table.itemsize for table in empty_tables)
        self._stores: WeakKeyDictionary[Forms, _Store] = WeakKeyDictionary()

    def look_up(
        self, forms: Forms, form_ids: Integers, fill: _Fill
    ) -> tuple[Sequence[np.ndarray], Integers]:
        """Return the tables, and each token's row in them. Those rows will never change.

        `fill` writes the rows of new forms, each of which depends on its form alone.
        """
        store = self._stores.get(forms) or self._new_store(forms, len(form_ids))
        rows = store.rows[form_ids]
        if np.count_nonzero(rows) == len(rows):
            return store.tables, rows
        # Two threads may compute one form at once, which costs less than waiting would.
        new = _distinct(form_ids[rows == 0])
        while (first := store.reserve(len(new))) is None:
            latest = self._stores[forms]  # Other threads may still be reading the full one.
            store = self._new_store(forms, len(form_ids)) if latest is store else latest
            new = _distinct(form_ids[store.rows[form_ids] == 0])
        if len(new):
            fill(forms.take(new), [table[first : first + len(new)] for table in store.tables])
            store.rows[new] = np.arange(first, first + len(new))
        return store.tables, store.rows[form_ids]

    def _new_store(self, forms: Forms, tokens: int) -> "_Store":
        size = 1 + max(min(self._size, forms.capacity), tokens)
        tables = [np.empty((size, table.shape[1]), table.dtype) for table in self._empty_tables]
        store = self._stores[forms] = _Store(tables, forms.capacity)
        return store


class _Store:
    def __init__(self, tables: Sequence[np.ndarray], forms: int) -> None:
        self.tables = tables
        self.rows = np.zeros(forms, np.int64)
        """Each form's row, or 0 if it has none yet."""
        self._used = 1
        self._lock = Lock()

    def reserve(self, count: int) -> int | None:
        """Return the first of so many free rows, or None if there are too few."""
        with self._lock:
            if self._used + count > len(self.tables[0]):
                return None
            self._used += count
            return self._used - count


def _distinct(ids: Integers) -> Integers:
    """Return them sorted, each once. `np.unique` takes several times as long."""
    ids = np.sort(ids)
    return np.concatenate([ids[:1], ids[1:][ids[1:] != ids[:-1]]])
