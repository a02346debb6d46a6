"""The words of a lexicon that cover each character: SoftLexicon (Ma et al. 2020).

A character has four sets of words: itself, those that begin at it, those that run through it, and
those that end at it. So the model sees every way to cut the sentence, and needs no segmenter.
"""

from collections.abc import Sequence
from operator import add

import numpy as np

from nertagger.features.batch import Integers, Ragged, positions
from nertagger.features.lexicon import Lexicon

SETS = 4
_BEGINS, _RUNS_THROUGH, _ENDS = range(1, SETS)
_LONGEST_WORD = 8


def word_sets(lexicon: Lexicon, characters: Sequence[str], lengths: Integers) -> Ragged:
    """For each character, `set * len(lexicon) + row` of each word in each of its sets."""
    left = lengths.repeat(lengths) - positions(lengths)
    owners, values = [np.arange(len(characters))], [lexicon.loose_rows(characters)]
    runs = characters
    for length in range(2, min(_LONGEST_WORD, lengths.max()) + 1):
        runs = list(map(add, runs, characters[length - 1 :]))
        rows = lexicon.exact_rows(runs)
        starts = np.flatnonzero((rows > 0) & (left[: len(rows)] >= length))
        for offset, role in enumerate([_BEGINS, *[_RUNS_THROUGH] * (length - 2), _ENDS]):
            owners.append(starts + offset)
            values.append(role * len(lexicon) + rows[starts])
    owner = np.concatenate(owners)
    return Ragged(np.bincount(owner), np.concatenate(values)[owner.argsort(kind="stable")])


def members(words: Ragged, table_rows: int) -> tuple[Integers, Integers]:
    """For each of `word_sets`' values: its row, and its set's number among all characters' sets."""
    sets, rows = np.divmod(words.values, table_rows)
    return rows, SETS * np.arange(len(words.lengths)).repeat(words.lengths) + sets
