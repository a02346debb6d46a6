"""The recurrent layers and the output layer above them, in float32 and in int8.

Each takes its inputs already projected to the first layer's gates, a row for each distinct one.
"""

from collections.abc import Callable, Sequence

import numpy as np

from nertagger.bundle.tensors import Arrays
from nertagger.kernels import integer_lstm, integers
from nertagger.kernels.arrays import Integers, Singles
from nertagger.kernels.integer_lstm import STEP, by_gate
from nertagger.runtime.layers import Linear, Recurrent, WholeRecurrent, numbered, under

# From inputs [item, feature] to some tables [item, ...] of what they add to the gates.
Projection = Callable[[Singles], Sequence[np.ndarray]]


class Float32Encoder:
    def __init__(self, weights: Arrays) -> None:
        self._first, *upper = map(Recurrent, numbered(under(weights, "layers")))
        self._upper = list(map(WholeRecurrent, upper))
        self._output = Linear(weights["output.weight"], weights["output.bias"])

    def projection(
        self, features: Integers, biased: bool, sample: Callable[[], Singles]
    ) -> Projection:
        """For those features of the input. `sample` gives some typical values of them."""
        directions = self._first.projections(features, biased)
        return lambda inputs: [project(inputs) for project in directions]

    @staticmethod
    def add(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first + second

    def __call__(self, projected: Sequence[Singles], forms: Integers, lengths: Integers) -> Singles:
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
            integer_lstm.pack([cell["weight_hh_l0"] for cell in cells]) for cells in layers
        ]
        (self._weight, self._bias), *upper = map(_input_weights, layers)
        self._upper = [(self._over_states(weight), bias) for weight, bias in upper]
        self._output = self._over_states(weights["output.weight"]), weights["output.bias"]

    def projection(
        self, features: Integers, biased: bool, sample: Callable[[], Singles]
    ) -> Projection:
        # A row's features share one scale, so they are first brought to one spread.
        spread = np.sqrt(np.square(sample()).mean(0))
        spread = np.maximum(spread, max(0.1 * spread.mean(), 1e-6))
        weight = integers.quantise((self._weight[:, features] * spread).T)
        bias = self._bias if biased else np.zeros_like(self._bias)
        return lambda inputs: [
            integers.product(*integers.encode(inputs / spread), weight, bias, np.int16)
        ]

    @staticmethod
    def add(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Halves of the range cannot overflow, and a gate is shut or open long before them."""
        half = 2**14 - 1
        return first.clip(-half, half, first) + second.clip(-half, half, second)

    def __call__(
        self, projected: Sequence[np.ndarray], forms: Integers, lengths: Integers
    ) -> Singles:
        codes = integer_lstm.states(projected[0], forms, lengths, self._recurrences[0])
        scales = np.empty(len(forms), np.float32)
        scales.fill(1 / integers.LARGEST)
        for weights, recurrence in zip(self._upper, self._recurrences[1:], strict=True):
            given = integers.product(codes, scales, *weights, np.int16)
            codes = integer_lstm.states(given, np.arange(len(forms)), lengths, recurrence)
        return integers.product(codes, scales, *self._output)

    def _over_states(self, weight: Singles) -> integers.Quantised:
        """A weight [output, direction * unit], with zeros for the units that were added."""
        missing = integer_lstm.padded_size(self._size) - self._size
        padded = np.pad(weight.reshape(len(weight), -1, self._size), [(0, 0), (0, 0), (0, missing)])
        return integers.quantise(padded.reshape(len(weight), -1).T)


def _input_weights(cells: Sequence[Arrays]) -> tuple[Singles, Singles]:
    """The weights [direction * gate * unit, feature] and both biases of a layer, in steps."""
    weight = np.concatenate([by_gate(cell["weight_ih_l0"]) for cell in cells])
    bias = np.concatenate([by_gate(cell["bias_ih_l0"] + cell["bias_hh_l0"]) for cell in cells])
    return weight / STEP, bias[:, 0] / STEP
