"""Compiled code checks no index, so a wrong array has to stop at the kernel's entry."""

import numpy as np
import pytest

from nertagger.kernels import adam, embeddings, int8, keys, products, recurrent, scanning, strings
from nertagger.kernels.crf import Lattice


def zeros(*shape):
    return np.zeros(shape, np.float32)


def calls():
    """For each entry, arguments that it takes."""
    lengths, rows = np.array([1, 3]), np.array([0, 1, 1, 0])
    walk, _ = recurrent.directions(lengths)
    square, wide, tall = (products.pack(zeros(*shape)) for shape in ((2, 2), (2, 8), (8, 2)))
    places = np.zeros((2, 5), np.int32)
    coding = int8.Coding.of(7)
    codes, starts, ends = np.full(4, 97, np.uint32), np.array([0, 2]), np.array([1, 4])
    flags = np.full(4, scanning.KNOWN, np.uint32)
    table = keys.KeyTable.of(np.ones(1, np.uint64), 1)
    return {
        keys.hashes: [codes, starts, ends, 1],
        keys.find: [table, codes, starts, ends],
        keys.gazetteer_roles: [table, table, codes, starts, ends, np.array([1, 1])],
        strings.gather: [codes, starts, ends],
        scanning.words: [flags, True],
        scanning.patterns: [codes, flags, starts, ends],
        scanning.context_starts: [codes, flags, starts],
        adam.update_rows: [rows, zeros(4, 3), *(zeros(2, 3) for _ in range(3)), zeros(5) + 1],
        embeddings.char_cnn: [zeros(2, 3, 5), rows, lengths],
        embeddings.char_cnn_backward: [zeros(2, 5), places, rows, lengths, zeros(2, 3, 5)],
        products.product: [zeros(3, 2), square],
        recurrent.forward: [zeros(2, 8), rows, walk, wide, zeros(8), zeros(4, 2, 2)],
        recurrent.lstm_backward: [zeros(4, 2, 2), zeros(4, 14), walk, tall],
        int8.encode: [zeros(3, 2), coding],
        int8.product: [
            *int8.encode(zeros(3, 2), coding),
            int8.quantise(zeros(2, 5), coding),
            zeros(5),
        ],
        int8.lstm: [
            np.zeros((2, 64), np.int16),
            rows,
            lengths,
            int8.pack([zeros(8, 2)], coding),
        ],
        embeddings.sum_rows: [zeros(2, 3), np.array([rows, rows])],
        embeddings.add_windows: [zeros(2, 6), rows, lengths, zeros(4, 2)],
    }


FAULTS = {
    "type": lambda array: array.astype(np.float64 if array.dtype.kind == "f" else np.int8),
    "shape": lambda array: array[None],
    "layout": lambda array: array.repeat(2, -1)[..., ::2],
    "index": lambda array: array + 9 if array.dtype == np.int64 else None,
    "negative": lambda array: array - 9 if array.dtype == np.int64 else None,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_every_array_is_checked(fault):
    for entry, arguments in calls().items():
        entry(*arguments)
        for place, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray) and (wrong := FAULTS[fault](argument)) is not None:
                with pytest.raises((TypeError, ValueError, IndexError), match="expected"):
                    entry(*arguments[:place], wrong, *arguments[place + 1 :])


@pytest.mark.parametrize(
    ("lengths", "transitions", "tags"),
    [
        ([5], np.zeros((4, 4)), [0] * 4),
        ([4, 0], np.zeros((4, 4)), [0] * 4),
        ([4], np.zeros((3, 3)), [0] * 4),
        ([4], zeros(4, 4), [0] * 4),
        ([4], np.zeros((4, 4)), [0, 0, 0, 2]),
    ],
)
def test_a_lattice_checks_its_arrays(lengths, transitions, tags):
    with pytest.raises((TypeError, ValueError, IndexError), match="expected"):
        Lattice(np.zeros((4, 2)), np.array(lengths), transitions).forward(np.array(tags))
