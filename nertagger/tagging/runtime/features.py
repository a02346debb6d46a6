"""The compiled `Featurizer`: it hashes words, affixes and phrases as slices of code points."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from nertagger.features.attributes import SLICES, Vocabulary, word
from nertagger.features.batch import Ragged
from nertagger.features.featurizer import Columns, Featurizer
from nertagger.features.lexicon import Lexicon, sets_of
from nertagger.kernels import keys
from nertagger.kernels.arrays import Integers
from nertagger.kernels.strings import Strings, gather
from nertagger.text.batch import TokenBatch, edges_of
from nertagger.text.characters import code_points

_ROLES = [
    "".join(role for bit, role in enumerate(keys.ROLES) if bits >> bit & 1)
    for bits in range(2 ** len(keys.ROLES))
]


class CompiledVocabulary(Vocabulary):
    def __init__(self, plain: Vocabulary) -> None:
        hashed = plain.hashed_like(plain)
        assert hashed.salt is not None
        super().__init__(keys=hashed.keys, salt=hashed.salt)
        self.table = keys.KeyTable.of(hashed.keys, hashed.salt)

    def number(self, values: Iterable[str]) -> Integers:
        codes, edges = _strings(list(values))
        return keys.find(self.table, codes, edges[:-1], edges[1:])


class CompiledFeaturizer(Featurizer):
    vocabularies: dict[str, CompiledVocabulary]  # type: ignore[assignment]

    @classmethod
    def of(cls, plain: Featurizer) -> "CompiledFeaturizer":
        known = plain.vocabularies.items()
        return cls(
            vocabularies={name: CompiledVocabulary(vocabulary) for name, vocabulary in known},
            alphabet=plain.alphabet,
            gazetteers=plain.gazetteers,
            lexicons={
                name: replace(lexicon, words=CompiledVocabulary(lexicon.words))
                for name, lexicon in plain.lexicons.items()
            },
            folds=plain.folds,
        )

    def attributes_of(self, tokens: Sequence[str], forms: Sequence[str]) -> dict[str, Integers]:
        sliced = self._sliced_words(forms)
        if sliced is None:
            return super().attributes_of(tokens, forms)
        codes, edges = sliced
        starts, ends = edges[:-1], edges[1:]
        return {
            name: keys.find(vocabulary.table, codes, starts, ends, SLICES[name])
            if name in SLICES
            else vocabulary.number(self.values_of(name, tokens, forms))
            for name, vocabulary in self.vocabularies.items()
            if name not in self.contextual
        }

    def in_context(
        self, batch: TokenBatch, columns: Columns
    ) -> tuple[dict[str, Integers], dict[str, Ragged]]:
        """Return the attributes and the parts of each token that depend on its context."""
        covering = {name: lexicon for name, lexicon in self.lexicons.items() if lexicon.covers}
        distinct, inverse = np.unique(batch.form_ids, return_inverse=True)
        forms = self.fold(batch.forms.take(distinct))
        attributes = self._attributes_in_context(forms, inverse, batch.lengths, columns)
        parts = {
            name: _word_sets(lexicon, forms, inverse, batch.lengths)
            for name, lexicon in covering.items()
        }
        return attributes, parts

    def _attributes_in_context(
        self, forms: Sequence[str], inverse: Integers, lengths: Integers, columns: Columns
    ) -> dict[str, Integers]:
        # All the tokens' words, with a space before each and after the last.
        codes, edges = self._sliced_words(forms) or _strings(list(map(word, forms)))
        spaces = np.full(len(inverse), ord(" "), np.uint32)
        codes, edges = gather(codes, edges[inverse], edges[inverse + 1], spaces)
        codes = np.append(codes, spaces[:1])
        starts, ends = edges[:-1] + 1, edges[1:]
        lasts = lengths.cumsum() - 1

        attributes = {}
        for name in self.contextual:
            vocabulary = self.vocabularies[name]
            if name == "bigram":
                next_ends = np.roll(ends, -1)
                next_ends[lasts] = ends[lasts] + 1
                attributes[name] = keys.find(vocabulary.table, codes, starts, next_ends)
            elif name == "previous-bigram":
                firsts = lasts + 1 - lengths
                previous_starts = np.roll(starts, 1)
                previous_starts[firsts] = starts[firsts] - 1
                attributes[name] = keys.find(vocabulary.table, codes, previous_starts, ends)
            elif name in self.gazetteers:
                names, prefixes, role_ids = self._gazetteer_tables[name]
                roles = keys.gazetteer_roles(names, prefixes, codes, starts, ends, lengths)
                attributes[name] = role_ids[roles]
            else:
                attributes[name] = vocabulary.number(columns[int(name.removeprefix("column"))])
        return attributes

    @staticmethod
    def _sliced_words(forms: Sequence[str]) -> Strings | None:
        """Return each form's `word`, or None if lowering a letter takes more than that letter."""
        text = "".join(forms)
        if not text.isascii() and ("İ" in text or "Σ" in text):
            return None
        return Strings(code_points(word(text)), edges_of(forms))

    @cached_property
    def _gazetteer_tables(self) -> dict[str, tuple[keys.KeyTable, keys.KeyTable, Integers]]:
        return {
            name: (
                CompiledVocabulary(gazetteer.names).table,
                CompiledVocabulary(gazetteer.prefixes).table,
                self.vocabularies[name].number(_ROLES),
            )
            for name, gazetteer in self.gazetteers.items()
        }


def _strings(strings: Sequence[str]) -> Strings:
    return Strings(code_points("".join(strings)), edges_of(strings))


def _word_sets(
    lexicon: Lexicon, forms: Sequence[str], inverse: Integers, lengths: Integers
) -> Ragged:
    """Return `lexicon.word_sets` of the characters that `inverse` picks from the forms."""
    assert isinstance(lexicon.words, CompiledVocabulary)
    table = lexicon.words.table
    form_codes, form_edges = _strings(forms)
    codes, edges = gather(form_codes, form_edges[inverse], form_edges[inverse + 1])

    def rows_of_runs(length: int) -> Integers:
        return lexicon.row_of_word[keys.find(table, codes, edges[:-length], edges[length:])]

    return sets_of(lexicon, lexicon.loose_rows(forms)[inverse], rows_of_runs, lengths)
