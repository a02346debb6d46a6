"""The model's layers, each with its weights packed once.

Each takes its inputs already projected to the first layer's gates, a row for each distinct one.
"""

from collections.abc import Callable, Sequence

import numpy as np

from nertagger.bundle.storage import Arrays
from nertagger.features.batch import Ragged
from nertagger.features.lexicon import SETS, members
from nertagger.kernels import int8, recurrent
from nertagger.kernels.arrays import Float32Array, Integers
from nertagger.kernels.embeddings import char_cnn, mean_rows
from nertagger.kernels.int8 import STEP, to_gate_layout
from nertagger.kernels.products import pack, product

# From inputs [item, feature] to some tables [item, ...] of what they add to the gates.
Projection = Callable[[Float32Array], Sequence[np.ndarray]]


def under(weights: Arrays, prefix: str) -> Arrays:
    """The weights of one part of the model, by their names within it."""
    prefix += "."
    return {n.removeprefix(prefix): w for n, w in weights.items() if n.startswith(prefix)}


def numbered(weights: Arrays) -> list[Arrays]:
    """The weights of each module in a list."""
    count = len({name.partition(".")[0] for name in weights})
    return [under(weights, str(number)) for number in range(count)]


class Linear:
    def __init__(self, weight: Float32Array, bias: Float32Array | None = None) -> None:
        self._weight, self._bias = pack(weight.T), bias

    def __call__(self, inputs: Float32Array) -> Float32Array:
        outputs = product(inputs, self._weight)
        if self._bias is not None:
            outputs += self._bias
        return outputs


class Recurrent:
    """Its inputs are projected apart from its recurrence, so that equal ones need it only once."""

    def __init__(self, weights: Arrays) -> None:
        self._cells = numbered(under(weights, "directions"))
        self._recurrences = [(pack(c["weight_hh_l0"].T), c["bias_hh_l0"]) for c in self._cells]
        self.gates, self.size = self._cells[0]["weight_hh_l0"].shape

    def projections(self, features: Integers | slice, biased: bool = True) -> list[Linear]:
        """For each direction, what those features of an input add to the gates."""
        return [
            Linear(cell["weight_ih_l0"][:, features], cell["bias_ih_l0"] if biased else None)
            for cell in self._cells
        ]

    def __call__(
        self, projected: Sequence[Float32Array], forms: Integers, lengths: Integers
    ) -> Float32Array:
        """[token, direction * unit], from each direction's `projected` [form, gate * unit]."""
        states = np.empty((len(forms), len(self._cells), self.size), np.float32)
        for given, walk, (weight, bias) in zip(
            projected, recurrent.directions(lengths), self._recurrences, strict=False
        ):
            recurrent.forward(given, forms, walk, weight, bias, states)
        return states.reshape(len(forms), -1)


class WholeRecurrent:
    """A layer with its projection, for inputs [token, feature]."""

    def __init__(self, layer: Recurrent) -> None:
        self._layer, self._projections = layer, layer.projections(slice(None))

    def __call__(self, inputs: Float32Array, lengths: Integers) -> Float32Array:
        projected = [project(inputs) for project in self._projections]
        return self._layer(projected, np.arange(len(inputs)), lengths)


class CharacterCNN:
    def __init__(self, weights: Arrays) -> None:
        embedding, self._bias = weights["embedding.weight"], weights["filters.bias"]
        filters = weights["filters.weight"].reshape(len(self._bias), -1, embedding.shape[1])
        by_offset = filters.transpose(2, 1, 0).reshape(embedding.shape[1], -1)
        self._table = product(embedding, pack(by_offset)).reshape(len(embedding), -1, len(filters))
        self.size = len(filters)

    def __call__(self, words: Ragged) -> Float32Array:
        return char_cnn(self._table, words.values + 1, words.lengths)[0] + self._bias


class CharacterLSTM:
    def __init__(self, weights: Arrays) -> None:
        self._layer = layer = Recurrent(under(weights, "recurrent"))
        embedding = weights["embedding.weight"]
        self._projected = [project(embedding) for project in layer.projections(slice(None))]
        self.size = 2 * layer.size

    def __call__(self, words: Ragged) -> Float32Array:
        forwards, backwards = np.hsplit(
            self._layer(self._projected, words.values, words.lengths), 2
        )
        return np.hstack([forwards[words.starts + words.lengths - 1], backwards[words.starts]])


class StaticVectors:
    def __init__(self, weights: Arrays) -> None:
        self._table = weights["table"]
        self.size = self._table.shape[1]

    def __call__(self, words: Ragged) -> Float32Array:
        sums: Float32Array = np.add.reduceat(
            self._table[words.values].astype(np.float32), words.starts
        )
        return np.divide(sums, words.lengths[:, None], dtype=np.float32)


class WordSets:
    def __init__(self, weights: Arrays) -> None:
        self._table = weights["table"]
        self.size = SETS * self._table.shape[1]

    def __call__(self, words: Ragged) -> Float32Array:
        rows, groups = members(words, len(self._table))
        distinct, rows = np.unique(rows, return_inverse=True)
        vectors = self._table[distinct].astype(np.float32)
        return mean_rows(vectors, rows, groups, SETS * len(words.lengths)).reshape(-1, self.size)

    def sample(self, count: int) -> Ragged:
        """Characters that have a common word in each of their sets."""
        rows = np.arange(1, count + 1)[:, None] % len(self._table)
        return Ragged(np.full(count, SETS), (rows + len(self._table) * np.arange(SETS)).ravel())


class Float32Encoder:
    def __init__(self, weights: Arrays) -> None:
        self._first, *upper = map(Recurrent, numbered(under(weights, "layers")))
        self._upper = list(map(WholeRecurrent, upper))
        self._output = Linear(weights["output.weight"], weights["output.bias"])

    def projection(
        self, features: Integers, biased: bool, sample: Callable[[], Float32Array]
    ) -> Projection:
        """For those features of the input. `sample` gives some typical values of them."""
        directions = self._first.projections(features, biased)
        return lambda inputs: [project(inputs) for project in directions]

    @staticmethod
    def add(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first + second

    def __call__(
        self, projected: Sequence[Float32Array], forms: Integers, lengths: Integers
    ) -> Float32Array:
        """The emissions [token, tag]."""
        states = self._first(projected, forms, lengths)
        for layer in self._upper:
            states = layer(states, lengths)
        return self._output(states)


class Int8Encoder:
    """`Float32Encoder` for LSTMs. The states stay codes from one layer to the next."""

    def __init__(self, weights: Arrays) -> None:
        layers = [numbered(under(own, "directions")) for own in numbered(under(weights, "layers"))]
        self._size = layers[0][0]["weight_hh_l0"].shape[1]
        self._recurrences = [
            int8.pack([cell["weight_hh_l0"] for cell in cells]) for cells in layers
        ]
        (self._weight, self._bias), *upper = map(_input_weights, layers)
        self._upper = [(self._over_states(weight), bias) for weight, bias in upper]
        self._output = self._over_states(weights["output.weight"]), weights["output.bias"]

    def projection(
        self, features: Integers, biased: bool, sample: Callable[[], Float32Array]
    ) -> Projection:
        # A row's features share one scale, so they are first brought to one spread.
        spread = np.sqrt(np.square(sample()).mean(0))
        spread = np.maximum(spread, max(0.1 * spread.mean(), 1e-6))
        weight = int8.quantise((self._weight[:, features] * spread).T)
        bias = self._bias if biased else np.zeros_like(self._bias)
        return lambda inputs: [int8.product(*int8.encode(inputs / spread), weight, bias, np.int16)]

    @staticmethod
    def add(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Halves of the range cannot overflow, and a gate is shut or open long before them."""
        half = 2**14 - 1
        return first.clip(-half, half, first) + second.clip(-half, half, second)

    def __call__(
        self, projected: Sequence[np.ndarray], forms: Integers, lengths: Integers
    ) -> Float32Array:
        codes = int8.lstm(projected[0], forms, lengths, self._recurrences[0])
        scales = np.empty(len(forms), np.float32)
        scales.fill(1 / int8.MAX_CODE)
        for weights, recurrence in zip(self._upper, self._recurrences[1:], strict=True):
            given = int8.product(codes, scales, *weights, np.int16)
            codes = int8.lstm(given, np.arange(len(forms)), lengths, recurrence)
        return int8.product(codes, scales, *self._output)

    def _over_states(self, weight: Float32Array) -> int8.Quantised:
        """A weight [output, direction * unit], with zeros for the units that were added."""
        missing = int8.padded_size(self._size) - self._size
        padded = np.pad(weight.reshape(len(weight), -1, self._size), [(0, 0), (0, 0), (0, missing)])
        return int8.quantise(padded.reshape(len(weight), -1).T)


def _input_weights(cells: Sequence[Arrays]) -> tuple[Float32Array, Float32Array]:
    """The weights [direction * gate * unit, feature] and both biases of a layer, in steps."""
    weight = np.concatenate([to_gate_layout(cell["weight_ih_l0"]) for cell in cells])
    bias = np.concatenate(
        [to_gate_layout(cell["bias_ih_l0"] + cell["bias_hh_l0"]) for cell in cells]
    )
    return weight / STEP, bias[:, 0] / STEP
