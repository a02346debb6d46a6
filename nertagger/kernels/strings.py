"""Many strings as one array of code points, and a hash table that numbers the distinct ones."""

import secrets
from typing import NamedTuple

import numpy as np

from nertagger.kernels.arrays import Codes, Integers, require, require_slices
from nertagger.kernels.compiling import compiled, helper
from nertagger.kernels.hashing import FIRST_FACTOR

_NO_MARKS = np.empty(0, np.uint32)


class Strings(NamedTuple):
    codes: Codes
    edges: Integers  # [string + 1]: where each one starts, and where the last ends


def gather(codes: Codes, starts: Integers, ends: Integers, marks: Codes = _NO_MARKS) -> Strings:
    """Return the slices one after another, each after its code in `marks` unless that is 0."""
    require_slices(codes, starts, ends)
    require(marks, np.uint32, len(marks) and len(starts))
    return Strings(*_gather(codes, starts, ends, marks))


class StringTable:
    """Numbers strings from 0, up to a fixed capacity. It compares strings, and not only hashes.

    Any number of threads may `find` while one thread at a time may `add`: nothing ever moves, and
    `find` believes only in the strings that were whole when it began.
    """

    def __init__(self, capacity: int, characters: int) -> None:
        self.codes = np.empty(characters, np.uint32)
        self.edges = np.zeros(capacity + 1, np.int64)
        self._slots = np.zeros(2 << (capacity - 1).bit_length(), np.int32)  # A number plus 1.
        # So that no text can be made whose words all collide.
        self._seed = np.uint64(secrets.randbits(64))

    def find(self, strings: Strings, count: int) -> tuple[Integers, int]:
        """Return each string's number if it is below `count` or else -1, and how many are -1."""
        _require_strings(strings)
        return _find(self.codes, self.edges, self._slots, self._seed, count, *strings)

    def add(self, strings: Strings, count: int, numbers: Integers) -> tuple[int, bool]:
        """Number the strings that have -1. Return the new count, and whether all had room."""
        _require_strings(strings)
        require(numbers, np.int64, len(strings.edges) - 1)
        return _add(self.codes, self.edges, self._slots, self._seed, count, *strings, numbers)


def _require_strings(strings: Strings) -> None:
    codes, edges = strings
    require(codes, np.uint32, codes.size)
    require(edges, np.int64, edges.size)


@helper
def check_slices(codes: Codes, starts: Integers, ends: Integers) -> None:
    """Raise unless each is a slice of the codes. In compiled code, that takes next to no time."""
    is_wrong = False
    for item in range(len(starts)):
        is_wrong |= (starts[item] < 0) | (starts[item] > ends[item]) | (ends[item] > len(codes))
    if is_wrong:
        raise IndexError("expected slices that lie within the codes")


@compiled
def _gather(codes: Codes, starts: Integers, ends: Integers, marks: Codes) -> tuple[Codes, Integers]:
    check_slices(codes, starts, ends)
    size = len(marks)
    for item in range(len(starts)):
        size += ends[item] - starts[item]
    gathered = np.empty(size, np.uint32)
    edges = np.zeros(len(starts) + 1, np.int64)
    size = 0
    for item in range(len(starts)):
        if len(marks) and marks[item]:
            gathered[size] = marks[item]
            size += 1
        for index in range(starts[item], ends[item]):
            gathered[size] = codes[index]
            size += 1
        edges[item + 1] = size
    return gathered[:size], edges


@helper
def _slot(
    known: Codes,
    known_edges: Integers,
    slots: np.ndarray,
    seed: np.uint64,
    count: int,
    codes: Codes,
    start: int,
    end: int,
) -> tuple[int, int]:
    """Return the slot of `codes[start:end]`, and its number or -1."""
    state = seed
    for index in range(start, end):
        state = (state ^ np.uint64(codes[index])) * np.uint64(FIRST_FACTOR)
        state ^= state >> np.uint64(29)
    mask = len(slots) - 1
    slot = int(np.int64(state)) & mask
    while True:
        number = slots[slot] - 1
        if not 0 <= number < count:
            return slot, -1
        first = known_edges[number]
        if known_edges[number + 1] - first == end - start:
            same = 0
            while same < end - start and known[first + same] == codes[start + same]:
                same += 1
            if same == end - start:
                return slot, number
        slot = (slot + 1) & mask


@compiled
def _find(
    known: Codes,
    known_edges: Integers,
    slots: np.ndarray,
    seed: np.uint64,
    count: int,
    codes: Codes,
    edges: Integers,
) -> tuple[Integers, int]:
    check_slices(codes, edges[:-1], edges[1:])
    numbers = np.empty(len(edges) - 1, np.int64)
    misses = 0
    for item in range(len(numbers)):
        _, number = _slot(
            known, known_edges, slots, seed, count, codes, edges[item], edges[item + 1]
        )
        numbers[item] = number
        misses += number < 0
    return numbers, misses


@compiled
def _add(
    known: Codes,
    known_edges: Integers,
    slots: np.ndarray,
    seed: np.uint64,
    count: int,
    codes: Codes,
    edges: Integers,
    numbers: Integers,
) -> tuple[int, bool]:
    check_slices(codes, edges[:-1], edges[1:])
    for item in range(len(numbers)):
        if numbers[item] >= 0:
            continue
        start, end = edges[item], edges[item + 1]
        slot, number = _slot(known, known_edges, slots, seed, count, codes, start, end)
        if number < 0:
            used = known_edges[count]
            if count + 1 == len(known_edges) or used + end - start > len(known):
                return count, False
            for offset in range(end - start):
                known[used + offset] = codes[start + offset]
            number = count
            count += 1
            known_edges[count] = used + end - start
            slots[slot] = count
        numbers[item] = number
    return count, True
