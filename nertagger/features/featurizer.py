"""The featurizer: it holds a model's vocabularies, and turns tokens into a `Batch` of ids."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise

import numpy as np

from nertagger.features.attributes import OF_SENTENCE, OF_TOKEN, SPACING, Vocabulary, folded, words
from nertagger.features.batch import Batch, Ragged
from nertagger.features.gazetteer import Gazetteer
from nertagger.features.lexicon import Lexicon, word_sets
from nertagger.features.subwords import Subwords
from nertagger.kernels.arrays import Integers
from nertagger.text.batch import by_sentence
from nertagger.text.spacing import JOINED, NEW_LINE, unmarked

# The character encoder sees at most this many characters from each end of a token.
_EDGE_CHARACTERS = 12

Sentences = Sequence[Sequence[str]]
# [column, token], for the tokens of all sentences, one after another.
Columns = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Featurizer:
    vocabularies: dict[str, Vocabulary] = field(default_factory=dict)
    """For each attribute, in the order of a batch's rows. Beside those of `attributes.py`, there
    may be `column0`, `column1`, ... and each of the `gazetteers`."""
    alphabet: Vocabulary | None = None
    gazetteers: dict[str, Gazetteer] = field(default_factory=dict)
    lexicons: dict[str, Lexicon] = field(default_factory=dict)
    subwords: Subwords | None = None
    folds: bool = False
    """Whether a token is put in NFKC before anything is read from it."""

    @classmethod
    def empty(
        cls, attributes: Iterable[str], spells: bool, columns: int, gazetteers: Sequence[Gazetteer]
    ) -> "Featurizer":
        """Return a featurizer with empty vocabularies. With `spells`, it also has an alphabet."""
        named = {f"gazetteer{number}": gazetteer for number, gazetteer in enumerate(gazetteers)}
        names = [*attributes, *(f"column{number}" for number in range(columns)), *named]
        return cls(
            vocabularies={name: Vocabulary([]) for name in names},
            alphabet=Vocabulary([]) if spells else None,
            gazetteers=named,
        )

    @property
    def extras(self) -> list[str]:
        """The attributes that no config names: spacing, and those of columns and gazetteers."""
        configured = {*OF_TOKEN, *OF_SENTENCE} - {SPACING}
        return [name for name in self.vocabularies if name not in configured]

    def rows(self, attributes: Iterable[str]) -> list[int]:
        """Return the row of each of these attributes in `Batch.attributes`."""
        return list(map(list(self.vocabularies).index, attributes))

    def learn(self, sentences: Sentences, columns: Columns = ()) -> "Featurizer":
        """Return a featurizer that also knows these sentences' values. Old ids do not change."""
        tokens, lengths = flat(sentences)
        text = _Tokens(self, tokens, lengths, columns)
        contextual = {
            name: self.vocabularies[name].plus(text.values(name)) for name in self.contextual
        }
        learned = replace(self, vocabularies=self.vocabularies | contextual)
        return learned.learn_forms(text.distinct)

    def learn_common(self, sentences: Sentences, most: int) -> "Featurizer":
        """Return `learn` of a large text, with only the `most` commonest values that recur."""
        tokens, lengths = flat(sentences)
        text = _Tokens(self, tokens, lengths, ())
        contextual = {
            name: self.vocabularies[name].plus(_most_common(text.values(name), most))
            for name in self.contextual
        }
        learned = replace(self, vocabularies=self.vocabularies | contextual)
        return learned.learn_forms(_most_common(tokens, most))

    def learn_forms(self, forms: Sequence[str]) -> "Featurizer":
        """Return a featurizer that also knows these tokens, without any context."""
        normalised = self.fold(forms)
        learned = {
            name: vocabulary.plus(self.values_of(name, forms, normalised))
            for name, vocabulary in self.vocabularies.items()
            if name in OF_TOKEN
        }
        alphabet = self.alphabet and self.alphabet.plus("".join(_truncated(normalised)))
        return replace(self, vocabularies=self.vocabularies | learned, alphabet=alphabet)

    def fold(self, tokens: Sequence[str]) -> Sequence[str]:
        """Return the tokens without their marks of spacing, and in NFKC if it `folds`."""
        joined = "".join(tokens)
        if JOINED in joined or NEW_LINE in joined:
            tokens = unmarked(tokens)
        return folded(tokens) if self.folds else tokens

    def encode(self, sentences: Sentences, columns: Columns = ()) -> Batch:
        return self.encode_flat(*flat(sentences), columns)

    def encode_flat(self, tokens: Sequence[str], lengths: Integers, columns: Columns) -> Batch:
        """Return a batch from the tokens of all sentences, and each sentence's length."""
        text = _Tokens(self, tokens, lengths, columns)
        of_forms, parts = self.of_forms(text.distinct)
        attributes = np.empty((len(self.vocabularies), len(text.forms)), np.int64)
        for row, (name, vocabulary) in zip(attributes, self.vocabularies.items(), strict=True):
            if name in of_forms:
                row[:] = of_forms[name][text.forms]
            else:
                row[:] = vocabulary.number(text.values(name))
        if contextual_parts := self.parts_in_context(tokens, lengths):
            # These differ between equal tokens, so every token becomes a form of its own.
            parts = {name: part.take(text.forms) for name, part in parts.items()} | contextual_parts
            return Batch(lengths, attributes, np.arange(len(tokens)), parts)
        return Batch(lengths, attributes, text.forms, parts)

    def of_forms(self, tokens: Sequence[str]) -> tuple[dict[str, Integers], dict[str, Ragged]]:
        """Return the attributes and the parts of each token that do not depend on its context."""
        forms = self.fold(tokens)
        attributes = self.attributes_of(tokens, forms)
        parts = {
            name: lexicon.rows(forms)
            for name, lexicon in self.lexicons.items()
            if not lexicon.covers
        }
        if self.alphabet is not None:
            truncated = _truncated(forms)
            lengths = np.fromiter(map(len, truncated), np.int64, len(forms))
            ids = self.alphabet.number_characters("".join(truncated))
            parts["characters"] = Ragged(lengths, ids)
        if self.subwords is not None and self.subwords.spaces != "sentence":
            joined = (token.startswith(JOINED) for token in tokens)
            parts["subwords"] = Ragged.of(map(self.subwords.pieces, forms, joined))
            if self.subwords.spaces == "between":
                firsts = (self.subwords.pieces(form, first=True) for form in forms)
                parts["first_subwords"] = Ragged.of(firsts)
        return attributes, parts

    def parts_in_context(self, tokens: Sequence[str], lengths: Integers) -> dict[str, Ragged]:
        """Return the parts, a list for each token, that depend on the context."""
        parts = {
            name: word_sets(lexicon, self.fold(tokens), lengths)
            for name, lexicon in self.lexicons.items()
            if lexicon.covers
        }
        if self.subwords is not None and self.subwords.spaces == "sentence":
            forms = self.fold(tokens)
            knows_spaces = SPACING in self.vocabularies
            spaced = [knows_spaces and not token.startswith(JOINED) for token in tokens]
            pieces: list[list[int]] = []
            for start, stop in pairwise([0, *lengths.cumsum().tolist()]):
                pieces += self.subwords.pieces_in_sentence(forms[start:stop], spaced[start:stop])
            parts["subwords"] = Ragged.of(pieces)
        return parts

    def attributes_of(self, tokens: Sequence[str], forms: Sequence[str]) -> dict[str, Integers]:
        """Return the ids of each context-free attribute. `forms` is `fold(tokens)`."""
        return {
            name: vocabulary.number(self.values_of(name, tokens, forms))
            for name, vocabulary in self.vocabularies.items()
            if name in OF_TOKEN
        }

    @staticmethod
    def values_of(name: str, tokens: Sequence[str], forms: Sequence[str]) -> Iterable[str]:
        return OF_TOKEN[name](tokens if name == SPACING else forms)

    @cached_property
    def contextual(self) -> list[str]:
        """The attributes that depend on more than the token."""
        return [name for name in self.vocabularies if name not in OF_TOKEN]

    def hashed(self, salt: int) -> "Featurizer":
        """Return the same featurizer without any word in clear."""
        return replace(
            self,
            vocabularies={name: known.hashed(salt) for name, known in self.vocabularies.items()},
            gazetteers={name: known.hashed(salt) for name, known in self.gazetteers.items()},
            lexicons={name: known.hashed(salt) for name, known in self.lexicons.items()},
        )


def flat(sentences: Sentences) -> tuple[list[str], Integers]:
    """Return the tokens of all sentences in one list, and each sentence's length."""
    return list(chain.from_iterable(sentences)), np.fromiter(map(len, sentences), np.int64)


class _Tokens:
    """Sentences, as their distinct tokens and each token's index among those."""

    def __init__(
        self, featurizer: Featurizer, tokens: Sequence[str], lengths: Integers, columns: Columns
    ) -> None:
        self._featurizer = featurizer
        self._lengths = lengths
        self.distinct = list(dict.fromkeys(tokens))
        self.forms = Vocabulary(self.distinct).number(tokens) - 1
        self._columns = {f"column{number}": cells for number, cells in enumerate(columns)}

    def values(self, attribute: str) -> Iterable[str]:
        """Return each token's value of an attribute that depends on the context."""
        if attribute in self._columns:
            return self._columns[attribute]
        of_sentence = OF_SENTENCE.get(attribute) or self._featurizer.gazetteers[attribute].roles
        return chain.from_iterable(map(of_sentence, self._words))

    @cached_property
    def _words(self) -> Sentences:
        distinct = np.array(words(self._featurizer.fold(self.distinct)), object)
        return by_sentence(distinct[self.forms].tolist(), self._lengths)


def _most_common(values: Iterable[str], most: int) -> list[str]:
    return [value for value, count in Counter(values).most_common(most) if count > 1]


def _truncated(tokens: Sequence[str]) -> Sequence[str]:
    """Return the tokens with the middle of a long one cut out, and a space for an empty one."""
    end = _EDGE_CHARACTERS
    if all(tokens) and max(map(len, tokens), default=0) <= 2 * end:
        return tokens
    return [(t or " ") if len(t) <= 2 * end else t[:end] + t[-end:] for t in tokens]
