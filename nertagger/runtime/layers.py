"""The model's layers, each with its weights packed once."""

from collections.abc import Sequence

import numpy as np

from nertagger.bundle.tensors import Arrays
from nertagger.features.batch import Ragged
from nertagger.features.word_sets import SETS, members
from nertagger.kernels import recurrent
from nertagger.kernels.arrays import Integers, Singles
from nertagger.kernels.convolution import maxima
from nertagger.kernels.products import pack, product
from nertagger.kernels.windows import mean_rows


def under(weights: Arrays, prefix: str) -> Arrays:
    """The weights of one part of the model, by their names within it."""
    prefix += "."
    return {n.removeprefix(prefix): w for n, w in weights.items() if n.startswith(prefix)}


def numbered(weights: Arrays) -> list[Arrays]:
    """The weights of each module in a list."""
    count = len({name.partition(".")[0] for name in weights})
    return [under(weights, str(number)) for number in range(count)]


class Linear:
    def __init__(self, weight: Singles, bias: Singles | None = None) -> None:
        self._weight, self._bias = pack(weight.T), bias

    def __call__(self, inputs: Singles) -> Singles:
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

    def __call__(self, projected: Sequence[Singles], forms: Integers, lengths: Integers) -> Singles:
        """[token, direction * unit], from each direction's `projected` [form, gate * unit]."""
        states = np.empty((len(forms), len(self._cells), self.size), np.float32)
        for given, walk, (weight, bias) in zip(
            projected, recurrent.walks(lengths), self._recurrences, strict=False
        ):
            recurrent.forward(given, forms, walk, weight, bias, states)
        return states.reshape(len(forms), -1)


class WholeRecurrent:
    """A layer with its projection, for inputs [token, feature]."""

    def __init__(self, layer: Recurrent) -> None:
        self._layer, self._projections = layer, layer.projections(slice(None))

    def __call__(self, inputs: Singles, lengths: Integers) -> Singles:
        projected = [project(inputs) for project in self._projections]
        return self._layer(projected, np.arange(len(inputs)), lengths)


class CharacterCNN:
    def __init__(self, weights: Arrays) -> None:
        embedding, self._bias = weights["embedding.weight"], weights["filters.bias"]
        filters = weights["filters.weight"].reshape(len(self._bias), -1, embedding.shape[1])
        by_offset = filters.transpose(2, 1, 0).reshape(embedding.shape[1], -1)
        self._table = product(embedding, pack(by_offset)).reshape(len(embedding), -1, len(filters))
        self.size = len(filters)

    def __call__(self, words: Ragged) -> Singles:
        return maxima(self._table, words.values + 1, words.lengths)[0] + self._bias


class CharacterLSTM:
    def __init__(self, weights: Arrays) -> None:
        self._layer = layer = Recurrent(under(weights, "recurrent"))
        embedding = weights["embedding.weight"]
        self._projected = [project(embedding) for project in layer.projections(slice(None))]
        self.size = 2 * layer.size

    def __call__(self, words: Ragged) -> Singles:
        forwards, backwards = np.hsplit(
            self._layer(self._projected, words.values, words.lengths), 2
        )
        return np.hstack([forwards[words.starts + words.lengths - 1], backwards[words.starts]])


class StaticVectors:
    def __init__(self, weights: Arrays) -> None:
        self._table = weights["table"]
        self.size = self._table.shape[1]

    def __call__(self, words: Ragged) -> Singles:
        sums: Singles = np.add.reduceat(self._table[words.values].astype(np.float32), words.starts)
        return np.divide(sums, words.lengths[:, None], dtype=np.float32)


class WordSets:
    def __init__(self, weights: Arrays) -> None:
        self._table = weights["table"]
        self.size = SETS * self._table.shape[1]

    def __call__(self, words: Ragged) -> Singles:
        rows, groups = members(words, len(self._table))
        distinct, rows = np.unique(rows, return_inverse=True)
        vectors = self._table[distinct].astype(np.float32)
        return mean_rows(vectors, rows, groups, SETS * len(words.lengths)).reshape(-1, self.size)

    def sample(self, count: int) -> Ragged:
        """Characters that have a common word in each of their sets."""
        rows = np.arange(1, count + 1)[:, None] % len(self._table)
        return Ragged(np.full(count, SETS), (rows + len(self._table) * np.arange(SETS)).ravel())
