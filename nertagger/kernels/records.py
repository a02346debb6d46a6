"""Writing texts and their entities as JSON lines, straight from arrays.

The bytes are those of `corpus.serialising`, after `safe_json`.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from nertagger.kernels.arrays import (
    Codes,
    Float64Array,
    Integers,
    require,
    require_indices,
    require_slices,
)
from nertagger.kernels.compiling import compiled, helper
from nertagger.kernels.strings import check_slices

_LITERALS = (
    '{"text": "',
    '", "entities": ',
    '{"start": ',
    ', "end": ',
    '", "confidence": ',
    ", ",
    "e-0",
)
_TEXT, _ENTITIES, _START, _END, _CONFIDENCE, _COMMA, _EXPONENT = range(len(_LITERALS))
_OPEN_LIST, _CLOSE_LIST, _CLOSE, _NEW_LINE, _BACKSLASH, _U, _ZERO, _POINT, _A = b"[]}\n\\u0.a"
# The letter after the backslash, for each ASCII character that has a short escape.
_ESCAPES = np.zeros(128, np.uint8)
_ESCAPES[list(b'"\\\b\f\n\r\t')] = list(b'"\\bfnrt')
_MOST_PER_CHARACTER = 6
_MOST_PER_NUMBER = 20


def json_lines(
    codes: Codes,
    text_edges: Integers,
    text_ids: Integers,
    starts: Integers,
    ends: Integers,
    label_ids: Integers,
    confidences: Float64Array,
    rule_ids: Integers,
    labels: Sequence[str],
    rules: Sequence[str],
    with_texts: bool,
) -> memoryview:
    """Return a line for each text: its record, or without `with_texts` its list of entities.

    The texts lie one after another in `codes`, and the entities come in their order. `labels` are
    JSON strings, and `rules` the JSON of an entity's further fields.
    """
    require_slices(codes, starts, ends)
    require(text_edges, np.int64, None)
    require_indices(text_ids, len(text_edges) - 1, len(starts))
    require_indices(label_ids, len(labels), len(text_ids))
    require_indices(rule_ids, len(rules), len(text_ids))
    require(confidences, np.float64, len(text_ids))

    labelled = [f', "label": {label}, "text": "' for label in labels]
    literals = [literal.encode() for literal in (*_LITERALS, *labelled, *rules)]
    edges = np.fromiter(accumulate(map(len, literals), initial=0), np.int64)
    per_text = edges[len(_LITERALS)]
    per_entity = per_text + 3 * _MOST_PER_NUMBER + 2 * max(map(len, literals))
    characters = len(codes) + (ends - starts).sum()
    size = _MOST_PER_CHARACTER * characters + per_text * len(text_edges) + per_entity * len(ends)
    out = np.empty(size, np.uint8)
    size = _json_lines(
        codes,
        text_edges,
        text_ids,
        starts,
        ends,
        label_ids + len(_LITERALS),
        confidences,
        rule_ids + len(_LITERALS) + len(labels),
        np.frombuffer(b"".join(literals), np.uint8),
        edges,
        with_texts,
        out,
    )
    return out[:size].data


@compiled
def _json_lines(
    codes: Codes,
    text_edges: Integers,
    text_ids: Integers,
    starts: Integers,
    ends: Integers,
    label_literals: Integers,
    confidences: Float64Array,
    rule_literals: Integers,
    literals: np.ndarray,
    edges: Integers,
    with_texts: bool,
    out: np.ndarray,
) -> int:
    """Return the size written. Each step takes the size so far, and returns the new one."""
    check_slices(codes, text_edges[:-1], text_edges[1:])
    check_slices(codes, starts, ends)
    size = entity = 0
    for text in range(len(text_edges) - 1):
        offset = text_edges[text]
        if with_texts:
            size = _literal(out, size, literals, edges, _TEXT)
            size = _escaped(out, size, codes, offset, text_edges[text + 1])
            size = _literal(out, size, literals, edges, _ENTITIES)
        size = _byte(out, size, _OPEN_LIST)
        first = entity
        while entity < len(text_ids) and text_ids[entity] == text:
            if offset + ends[entity] > text_edges[text + 1]:
                raise IndexError("expected entities that lie within their texts")
            if entity > first:
                size = _literal(out, size, literals, edges, _COMMA)
            size = _literal(out, size, literals, edges, _START)
            size = _number(out, size, starts[entity], 1)
            size = _literal(out, size, literals, edges, _END)
            size = _number(out, size, ends[entity], 1)
            size = _literal(out, size, literals, edges, label_literals[entity])
            size = _escaped(out, size, codes, offset + starts[entity], offset + ends[entity])
            size = _literal(out, size, literals, edges, _CONFIDENCE)
            size = _probability(out, size, confidences[entity], literals, edges)
            size = _literal(out, size, literals, edges, rule_literals[entity])
            size = _byte(out, size, _CLOSE)
            entity += 1
        size = _byte(out, size, _CLOSE_LIST)
        if with_texts:
            size = _byte(out, size, _CLOSE)
        size = _byte(out, size, _NEW_LINE)
    return size


@helper
def _byte(out: np.ndarray, size: int, byte: int) -> int:
    out[size] = byte
    return size + 1


@helper
def _literal(out: np.ndarray, size: int, literals: np.ndarray, edges: Integers, which: int) -> int:
    for index in range(edges[which], edges[which + 1]):
        out[size] = literals[index]
        size += 1
    return size


@helper
def _number(out: np.ndarray, size: int, number: int, digits: int) -> int:
    """Write a number that is not negative, with zeros before it up to so many digits."""
    while number >= 10**digits:
        digits += 1
    for index in range(size + digits - 1, size - 1, -1):
        out[index] = _ZERO + number % 10
        number //= 10
    return size + digits


@helper
def _probability(
    out: np.ndarray, size: int, probability: float, literals: np.ndarray, edges: Integers
) -> int:
    """Write it to six places, as Python's `repr` would."""
    millionths = int(min(probability, 1.0) * 1e6 + 0.5) if probability > 0 else 0
    if 0 < millionths < 100:
        size = _byte(out, size, _ZERO + (millionths // 10 if millionths >= 10 else millionths))
        if millionths > 10 and millionths % 10:
            size = _byte(out, size, _POINT)
            size = _byte(out, size, _ZERO + millionths % 10)
        size = _literal(out, size, literals, edges, _EXPONENT)
        return _byte(out, size, _ZERO + (5 if millionths >= 10 else 6))
    size = _byte(out, size, _ZERO + millionths // 10**6)
    size = _byte(out, size, _POINT)
    size = _number(out, size, millionths % 10**6, 6)
    while out[size - 1] == _ZERO and out[size - 2] != _POINT:
        size -= 1
    return size


@helper
def _escaped(out: np.ndarray, size: int, codes: Codes, start: int, end: int) -> int:
    """Write a slice as the inside of a JSON string, in UTF-8."""
    for index in range(start, end):
        code = np.int64(codes[index])
        if code < 0x80 and _ESCAPES[code]:
            out[size] = _BACKSLASH
            out[size + 1] = _ESCAPES[code]
            size += 2
        elif 0x20 <= code < 0x7F:
            out[size] = code
            size += 1
        elif code < 0xA0 or 0x2028 <= code <= 0x2029 or 0xD800 <= code <= 0xDFFF:
            out[size] = _BACKSLASH
            out[size + 1] = _U
            for place in range(4):
                digit = code >> (12 - 4 * place) & 15
                out[size + 2 + place] = _ZERO + digit if digit < 10 else _A + digit - 10
            size += 6
        else:
            following = 1 if code < 0x800 else 2 if code < 0x10000 else 3
            out[size] = 0xFF80 >> following & 0xFF | code >> 6 * following
            for place in range(1, following + 1):
                out[size + place] = 0x80 | code >> 6 * (following - place) & 0x3F
            size += following + 1
    return size
