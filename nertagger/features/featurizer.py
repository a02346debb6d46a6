"""From tokens to a `Batch`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise

import numpy as np

from nertagger.features.attributes import OF_SENTENCE, OF_TOKEN, word
from nertagger.features.batch import Batch
from nertagger.features.vocabulary import Vocabulary

# A longer token is spelt by this many characters from each of its ends.
SPELT_FROM_EACH_END = 12


@dataclass(frozen=True)
class Featurizer:
    vocabularies: dict[str, Vocabulary]
    """For each attribute, in the order of a batch's rows."""
    alphabet: Vocabulary | None
    """None for a model that reads no spellings."""

    @classmethod
    def fit(
        cls, sentences: Sequence[Sequence[str]], attributes: Iterable[str], spells: bool
    ) -> "Featurizer":
        text = _Text(sentences)
        vocabularies = {name: Vocabulary.of(text.values(name)) for name in attributes}
        alphabet = Vocabulary.of("".join(map(_spelling, text.distinct))) if spells else None
        return cls(vocabularies, alphabet)

    def encode(self, sentences: Sequence[Sequence[str]]) -> Batch:
        text = _Text(sentences)
        attributes = np.empty((len(self.vocabularies), len(text.forms)), np.int64)
        for row, (name, vocabulary) in zip(attributes, self.vocabularies.items(), strict=True):
            numbers = vocabulary.number(text.values(name))
            row[:] = numbers[text.forms] if name in OF_TOKEN else numbers
        lengths = np.array(text.lengths, np.int64)
        if self.alphabet is None:
            one = np.ones(1, np.int64)
            return Batch(lengths, attributes, np.zeros_like(text.forms), one, one)
        spellings = list(map(_spelling, text.distinct))
        form_lengths = np.fromiter(map(len, spellings), np.int64)
        characters = self.alphabet.number("".join(spellings))
        return Batch(lengths, attributes, text.forms, form_lengths, characters)


class _Text:
    """Sentences, as their distinct tokens and each token's number among those."""

    def __init__(self, sentences: Sequence[Sequence[str]]) -> None:
        tokens = list(chain.from_iterable(sentences))
        self.lengths = list(map(len, sentences))
        self.distinct = list(dict.fromkeys(tokens))
        self.forms = Vocabulary(self.distinct).number(tokens) - 1

    def values(self, attribute: str) -> Iterator[str]:
        """One for each distinct token, or for each token if the attribute needs its sentence."""
        if attribute in OF_TOKEN:
            return map(OF_TOKEN[attribute], self.distinct)
        words = np.array(list(map(word, self.distinct)), object)[self.forms].tolist()
        bounds = pairwise(accumulate(self.lengths, initial=0))
        return chain.from_iterable(OF_SENTENCE[attribute](words[a:b]) for a, b in bounds)


def _spelling(token: str) -> str:
    if len(token) > 2 * SPELT_FROM_EACH_END:
        return token[:SPELT_FROM_EACH_END] + token[-SPELT_FROM_EACH_END:]
    return token or " "
