"""Finding strings among a saved model's hashes. Each is a slice of an array of code points."""

from typing import NamedTuple

import numpy as np

from nertagger.kernels.arrays import Codes, Integers, Keys, require, require_lengths, require_slices
from nertagger.kernels.compiling import compiled, helper
from nertagger.kernels.hashing import FIRST_FACTOR, SECOND_FACTOR
from nertagger.kernels.strings import check_slices

ROLES = "BEIS"
"""The bits of `gazetteer_roles`, from the lowest."""
_BEGIN, _END, _INSIDE, _SINGLE = 1, 2, 4, 8


class KeyTable(NamedTuple):
    """A hash table from keys to their numbers, counted from 1."""

    keys: Keys
    slots: np.ndarray  # of int32: a number, or 0 where the slot is free
    salt: np.uint64

    @classmethod
    def of(cls, keys: Keys, salt: int) -> "KeyTable":
        require(keys, np.uint64, None)
        slots = np.zeros(2 << len(keys).bit_length(), np.int32)
        _fill(keys, slots)
        return cls(keys, slots, np.uint64(salt))


def hashes(codes: Codes, starts: Integers, ends: Integers, salt: int) -> Keys:
    """Return the `salted_hash` of each slice."""
    require_slices(codes, starts, ends)
    return _hashes(codes, starts, ends, np.uint64(salt))


def find(
    table: KeyTable, codes: Codes, starts: Integers, ends: Integers, size: int = 0
) -> Integers:
    """Return each slice's number, or 0. `size` takes its first codes, or if negative its last."""
    require_slices(codes, starts, ends)
    return _find(*table, codes, starts, ends, size)


def gazetteer_roles(
    names: KeyTable,
    prefixes: KeyTable,
    codes: Codes,
    starts: Integers,
    ends: Integers,
    lengths: Integers,
) -> Integers:
    """Return the `ROLES` of each word, as bits. The words are slices, a space after one another."""
    require_slices(codes, starts, ends)
    require_lengths(lengths, len(starts))
    return _roles(*names, prefixes.keys, prefixes.slots, codes, starts, ends, lengths)


@helper
def _extended(state: np.uint64, codes: Codes, start: int, end: int) -> np.uint64:
    """Return the hash of a string that goes on with this slice, given its hash so far."""
    half = np.uint64(32)
    for index in range(start, end):
        mixed = (state ^ np.uint64(codes[index])) * np.uint64(FIRST_FACTOR)
        mixed = (mixed ^ mixed >> half) * np.uint64(SECOND_FACTOR)
        state += mixed ^ mixed >> half
    return state


@helper
def _slot(keys: Keys, slots: np.ndarray, key: np.uint64) -> int:
    """Return the slot that has this key, or the free one where it belongs."""
    mask = len(slots) - 1
    slot = int(np.int64(key)) & mask
    while slots[slot] and keys[slots[slot] - 1] != key:
        slot = (slot + 1) & mask
    return slot


@compiled
def _fill(keys: Keys, slots: np.ndarray) -> None:
    for index in range(len(keys)):
        slots[_slot(keys, slots, keys[index])] = index + 1


@compiled
def _hashes(codes: Codes, starts: Integers, ends: Integers, salt: np.uint64) -> Keys:
    check_slices(codes, starts, ends)
    keys = np.empty(len(starts), np.uint64)
    for item in range(len(starts)):
        keys[item] = _extended(salt, codes, starts[item], ends[item])
    return keys


@compiled
def _find(
    keys: Keys,
    slots: np.ndarray,
    salt: np.uint64,
    codes: Codes,
    starts: Integers,
    ends: Integers,
    size: int,
) -> Integers:
    check_slices(codes, starts, ends)
    numbers = np.empty(len(starts), np.int64)
    for item in range(len(starts)):
        start = max(starts[item], ends[item] + size) if size < 0 else starts[item]
        end = min(ends[item], start + size) if size > 0 else ends[item]
        numbers[item] = slots[_slot(keys, slots, _extended(salt, codes, start, end))]
    return numbers


@compiled
def _roles(
    keys: Keys,
    slots: np.ndarray,
    salt: np.uint64,
    prefix_keys: Keys,
    prefix_slots: np.ndarray,
    codes: Codes,
    starts: Integers,
    ends: Integers,
    lengths: Integers,
) -> Integers:
    check_slices(codes, starts, ends)
    roles = np.zeros(len(starts), np.int64)
    stop = 0
    for length in lengths:
        stop += length
        for first in range(stop - length, stop):
            key = salt
            done = starts[first]
            for last in range(first, stop):
                key = _extended(key, codes, done, ends[last])
                done = ends[last]
                if slots[_slot(keys, slots, key)]:
                    roles[first] |= _SINGLE if first == last else _BEGIN
                    roles[last] |= _SINGLE if first == last else _END
                    for inner in range(first + 1, last):
                        roles[inner] |= _INSIDE
                if not prefix_slots[_slot(prefix_keys, prefix_slots, key)]:
                    break
    return roles
