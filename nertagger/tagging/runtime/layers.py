"""The runtime's versions of the layers in `nertagger.model`, with their weights packed once.

An encoder takes inputs that are already projected to its first layer's gates, with one row for each
distinct form.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nertagger.bundle.storage import Arrays
from nertagger.features.batch import Ragged
from nertagger.features.lexicon import SETS, members
from nertagger.kernels import int8, recurrent
from nertagger.kernels.arrays import Float32Array, Integers
from nertagger.kernels.embeddings import char_cnn, mean_rows
from nertagger.kernels.int8 import STEP, to_gate_layout
from nertagger.kernels.products import pack, product


class Projection(NamedTuple):
    """From inputs [item, feature] to some tables [item, gate] of what they add to the gates."""

    empty: Callable[[int], list[np.ndarray]]
    fill: Callable[[Float32Array, Sequence[np.ndarray]], None]


def with_prefix(weights: Arrays, prefix: str) -> Arrays:
    """Return the weights of one submodule, by their names within it."""
    prefix += "."
    return {
        name.removeprefix(prefix): weight
        for name, weight in weights.items()
        if name.startswith(prefix)
    }


def _module_list(weights: Arrays) -> list[Arrays]:
    """Return the weights of each module in an `nn.ModuleList`."""
    count = len({name.partition(".")[0] for name in weights})
    return [with_prefix(weights, str(number)) for number in range(count)]


class _Linear:
    def __init__(self, weight: Float32Array, bias: Float32Array | None = None) -> None:
        self._weight = pack(weight.T)
        self._bias = bias

    def __call__(self, inputs: Float32Array) -> Float32Array:
        outputs = product(inputs, self._weight)
        if self._bias is not None:
            outputs += self._bias
        return outputs


class _Recurrent:
    """A recurrent layer without its input projection, so that equal inputs can share one."""

    def __init__(self, weights: Arrays) -> None:
        self._cells = _module_list(with_prefix(weights, "directions"))
        self._recurrences = [(pack(c["weight_hh_l0"].T), c["bias_hh_l0"]) for c in self._cells]
        self.gates, self.size = self._cells[0]["weight_hh_l0"].shape

    def projections(self, features: Integers | slice, biased: bool = True) -> list[_Linear]:
        """Return, for each direction, the projection from those input features to the gates."""
        return [
            _Linear(cell["weight_ih_l0"][:, features], cell["bias_ih_l0"] if biased else None)
            for cell in self._cells
        ]

    def __call__(
        self, projected: Sequence[Float32Array], forms: Integers, lengths: Integers
    ) -> Float32Array:
        """Return the states [token, direction * unit], from each direction's projected forms."""
        states = np.empty((len(forms), len(self._cells), self.size), np.float32)
        directions = recurrent.directions(lengths)
        for index, (weight, bias) in enumerate(self._recurrences):
            recurrent.forward(projected[index], forms, directions[index], weight, bias, states)
        return states.reshape(len(forms), -1)


class _ProjectedRecurrent:
    """A recurrent layer with its input projection, for inputs [token, feature]."""

    def __init__(self, layer: _Recurrent) -> None:
        self._layer = layer
        self._projections = layer.projections(slice(None))

    def __call__(self, inputs: Float32Array, lengths: Integers) -> Float32Array:
        projected = [project(inputs) for project in self._projections]
        return self._layer(projected, np.arange(len(inputs)), lengths)


class CharacterCNN:
    def __init__(self, weights: Arrays) -> None:
        embedding = weights["embedding.weight"]
        self._bias = weights["filters.bias"]
        filters = weights["filters.weight"].reshape(len(self._bias), -1, embedding.shape[1])
        matrix = filters.transpose(2, 1, 0).reshape(embedding.shape[1], -1)
        self._table = product(embedding, pack(matrix)).reshape(len(embedding), -1, len(filters))
        self.size = len(filters)

    def __call__(self, words: Ragged) -> Float32Array:
        pooled, _ = char_cnn(self._table, words.values + 1, words.lengths)
        pooled += self._bias
        return pooled


class CharacterLSTM:
    def __init__(self, weights: Arrays) -> None:
        self._layer = _Recurrent(with_prefix(weights, "recurrent"))
        embedding = weights["embedding.weight"]
        self._projected = [project(embedding) for project in self._layer.projections(slice(None))]
        self.size = 2 * self._layer.size

    def __call__(self, words: Ragged) -> Float32Array:
        states = self._layer(self._projected, words.values, words.lengths)
        forwards, backwards = np.hsplit(states, 2)
        return np.hstack([forwards[words.starts + words.lengths - 1], backwards[words.starts]])


class StaticVectors:
    def __init__(self, weights: Arrays) -> None:
        self._table = weights["table"]
        self.size = self._table.shape[1]

    def __call__(self, words: Ragged) -> Float32Array:
        vectors = self._table[words.values].astype(np.float32)
        sums: Float32Array = np.add.reduceat(vectors, words.starts)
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
        """Return characters that have a common word in each set, for calibrating int8."""
        rows = np.arange(1, count + 1)[:, None] % len(self._table)
        return Ragged(np.full(count, SETS), (rows + len(self._table) * np.arange(SETS)).ravel())


class Float32Encoder:
    def __init__(self, weights: Arrays) -> None:
        self._first, *upper = map(_Recurrent, _module_list(with_prefix(weights, "layers")))
        self._upper = list(map(_ProjectedRecurrent, upper))
        self._output = _Linear(weights["output.weight"], weights["output.bias"])

    def projection(self, features: Integers, rms: Float32Array, biased: bool) -> Projection:
        """Return the projection of those input features. Only int8 needs their typical size."""
        directions = self._first.projections(features, biased)

        def empty(count: int) -> list[np.ndarray]:
            return [np.empty((count, self._first.gates), np.float32) for _ in directions]

        def fill(inputs: Float32Array, tables: Sequence[np.ndarray]) -> None:
            for project, table in zip(directions, tables, strict=True):
                table[:] = project(inputs)

        return Projection(empty, fill)

    @staticmethod
    def add(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first + second

    def __call__(
        self, projected: Sequence[Float32Array], forms: Integers, lengths: Integers
    ) -> Float32Array:
        """Return the emissions [token, tag]."""
        states = self._first(projected, forms, lengths)
        for layer in self._upper:
            states = layer(states, lengths)
        return self._output(states)


class Int8Encoder:
    """`Float32Encoder` in int8, for LSTMs only. The states stay quantised between layers."""

    def __init__(self, weights: Arrays, coding: int8.Coding) -> None:
        self._coding = coding
        layers = [
            _module_list(with_prefix(layer, "directions"))
            for layer in _module_list(with_prefix(weights, "layers"))
        ]
        self._size = layers[0][0]["weight_hh_l0"].shape[1]
        self._recurrences = [
            int8.pack([cell["weight_hh_l0"] for cell in cells], coding) for cells in layers
        ]
        (self._weight, self._bias), *upper = map(_input_weights, layers)
        self._upper = [(self._quantise_padded(weight), bias) for weight, bias in upper]
        self._output = self._quantise_padded(weights["output.weight"]), weights["output.bias"]

    def projection(self, features: Integers, rms: Float32Array, biased: bool) -> Projection:
        # A row's features share one scale, so each is first divided by its typical size.
        rms = np.maximum(rms, max(0.1 * rms.mean(), 1e-6))
        weight = int8.quantise((self._weight[:, features] * rms).T, self._coding)
        bias = self._bias if biased else np.zeros_like(self._bias)

        def fill(inputs: Float32Array, tables: Sequence[np.ndarray]) -> None:
            inputs /= rms
            int8.product(*int8.encode(inputs, self._coding), weight, bias, tables[0])

        return Projection(lambda count: [np.empty((count, len(bias)), np.int16)], fill)

    @staticmethod
    def add(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the int16 sum, each side clipped to half the range. Gates saturate far below."""
        half = 2**14 - 1
        return first.clip(-half, half, first) + second.clip(-half, half, second)

    def __call__(
        self, projected: Sequence[np.ndarray], forms: Integers, lengths: Integers
    ) -> Float32Array:
        codes = int8.lstm(projected[0], forms, lengths, self._recurrences[0])
        scales = np.empty(len(forms), np.float32)
        scales.fill(1 / self._coding.max_code)
        for (weight, bias), recurrence in zip(self._upper, self._recurrences[1:], strict=True):
            from_input = np.empty((len(forms), len(bias)), np.int16)
            int8.product(codes, scales, weight, bias, from_input)
            codes = int8.lstm(from_input, np.arange(len(forms)), lengths, recurrence)
        return int8.product(codes, scales, *self._output)

    def _quantise_padded(self, weight: Float32Array) -> int8.Quantised:
        """Return a weight [output, direction * unit] in int8, with zeros for padded units."""
        extra_units = int8.padded_size(self._size) - self._size
        by_direction = weight.reshape(len(weight), -1, self._size)
        padded = np.pad(by_direction, [(0, 0), (0, 0), (0, extra_units)])
        return int8.quantise(padded.reshape(len(weight), -1).T, self._coding)


def _input_weights(cells: Sequence[Arrays]) -> tuple[Float32Array, Float32Array]:
    """Return a layer's `weight_ih` for all directions and its summed biases, in `STEP`s."""
    weight = np.concatenate([to_gate_layout(cell["weight_ih_l0"]) for cell in cells])
    biases = [cell["bias_ih_l0"] + cell["bias_hh_l0"] for cell in cells]
    bias = np.concatenate(list(map(to_gate_layout, biases)))
    return weight / STEP, bias[:, 0] / STEP
