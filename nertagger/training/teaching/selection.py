"""Choosing the sentences that are worth a teacher's time: those that are rich in new names.

A word is worth more the likelier it is to lie in an entity, the commoner it is in the text, and the
less often train and the sentences chosen so far have it.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from nertagger.config.models import Unit
from nertagger.corpus.sentence import Sentence
from nertagger.features.attributes import shapes, words
from nertagger.features.featurizer import flat
from nertagger.features.vocabulary import Vocabulary
from nertagger.training.teaching.labels import Tokens

_ROUNDS = 30
# Added to each sentence's length, or lists of bare names would win over names in their context.
_OVERHEAD = 12
# Any new word teaches a little, if only that it is no name.
_LEAST_WORTH = 0.03


def most_instructive(
    pool: list[Tokens], train: Sequence[Sentence], unit: Unit, tokens: int
) -> list[Tokens]:
    """Sentences of at most that many tokens in all, the best first."""
    if sum(map(len, pool)) <= tokens:
        return pool
    text, lengths = flat([*pool, *(sentence.tokens for sentence in train)])
    forms = Vocabulary([]).plus(text)  # The commonest first.
    known = Vocabulary(dict.fromkeys(lowered := words(forms.entries)))
    items = known.number(lowered)[forms.number(text) - 1]
    usual = dict(zip(reversed(lowered), reversed(forms.entries), strict=True))
    worth = _entity_rates([usual[word] for word in known.entries], train)[items - 1] + _LEAST_WORTH
    if unit == "character":  # Characters soon run out, and it is their pairs that are new.
        worth = np.sqrt(worth * np.roll(worth, 1))
        items = np.unique(items * len(known) + np.roll(items, 1), return_inverse=True)[1]
    worth *= np.bincount(items)[items] ** 0.25

    starts, taken = lengths.cumsum() - lengths, np.arange(len(lengths)) >= len(pool)
    chosen, room = [], tokens
    for rounds_left in range(_ROUNDS, 0, -1):
        seen = np.bincount(items, taken.repeat(lengths))
        gains = np.add.reduceat(worth / (1 + seen[items]), starts) / (lengths + _OVERHEAD)
        order = (-gains).argsort(kind="stable")
        order = order[~taken[order] & (lengths[order] <= room)]
        best = order[: max(lengths[order].cumsum().searchsorted(room // rounds_left, "right"), 1)]
        taken[best], room = True, room - int(lengths[best].sum())
        chosen += best.tolist()
    return [pool[number] for number in chosen]


def _entity_rates(forms: Sequence[str], train: Sequence[Sentence]) -> np.ndarray:
    """How often each lies in an entity, smoothed towards train's rare words of its shape."""
    tokens = [token for sentence in train for token in sentence.tokens]
    inside = [t for s in train for start, end, _ in s.spans for t in s.tokens[start:end]]
    uses, named = Counter(words(tokens)), Counter(words(inside))
    rare, rare_named = (
        Counter(s for s, word in zip(shapes(side), words(side), strict=True) if uses[word] <= 2)
        for side in (tokens, inside)
    )
    return np.array(
        [
            (named[word] + rare_named[shape] / (rare[shape] + 1)) / (uses[word] + 1)
            for word, shape in zip(words(forms), shapes(forms), strict=True)
        ]
    )
